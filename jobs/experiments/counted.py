"""The tasks and tables shared by the experiments that count years in corpora."""

import re
from collections.abc import Collection, Iterator, Mapping
from itertools import islice
from typing import TYPE_CHECKING, Annotated, Any, ClassVar

from pydantic import Discriminator, Field, Tag

from whatyear.core.corpus.records import Bad, read_records, texts_of
from whatyear.core.errors import InputError
from whatyear.core.protocol import AcyProbe, Punkt
from whatyear.jobs.config.schema import AcySettings, Positive, Several, Text
from whatyear.jobs.io.documents import Settings
from whatyear.jobs.sources.data import DataFile, find_files, is_remote, opened
from whatyear.jobs.tasks.context import TaskContext
from whatyear.jobs.tasks.task import Columns, DataTask, Rows

if TYPE_CHECKING:
    from whatyear.core.corpus.counting import Counts

# A corpus is a list of file patterns, or a mixture: each pattern with its weight in training.
Mixture = Annotated[dict[Text, Positive], Field(min_length=1)]
CorpusFiles = Annotated[
    Annotated[Mixture, Tag("mixture")] | Annotated[Several[Text], Tag("files")],
    Discriminator(lambda given: "mixture" if isinstance(given, dict) else "files"),
]
Corpora = Mapping[str, Collection[str]]
SHARD_BYTES = 2**30
_PLAIN = re.compile(r".*\.(nd)?jsonl?", re.IGNORECASE)
_COMPRESSION_RATIO = 3
_TRIED_RECORDS = 100
_MEASURES = (
    "mentions",
    "ngram_past",
    "ngram_non_past",
    "cooccurrence_past",
    "cooccurrence_non_past",
)
COUNTED: Mapping[str, Columns] = {
    "shards": {"file": str, "start": int, "lines": int, "records": int, "bad_records": int},
    "shard_counts": {"source": str, "year": int, **dict.fromkeys(_MEASURES, int)},
    "bad_lines": {"file": str, "start": int, "line_in_shard": int, "cause": str},
}
# Shards' counts are summed as they are read, so that memory does not grow with their number.
SUMMED = {"shard_counts": ("source", "year")}


class CountYears(DataTask):
    """Count one shard: the lines that begin between the bytes `start` and `end`, or all lines."""

    file: DataFile
    start: int
    end: int | None
    # The glob that matched this file; data-mixture weights refer to it. Not in the cache key.
    source: str = Field("", exclude=True)

    @property
    def label(self) -> str:
        return f"{self.file.location} from byte {self.start}" if self.start else self.file.location

    def data_bytes(self) -> int:
        is_plain = _PLAIN.fullmatch(self.file.location)
        return min(self.file.size, SHARD_BYTES) if is_plain else _COMPRESSION_RATIO * self.file.size

    def is_online(self) -> bool:
        return is_remote(self.file)

    def cells(self) -> Mapping[str, str]:
        return {"file": self.file.location, "source": self.source}

    def run(self, context: TaskContext) -> Rows:
        return self.count(None, "untrained")

    def count(self, probe: AcyProbe | None, sentences: Punkt) -> Rows:
        from whatyear.core.corpus.counting import count_records
        from whatyear.core.corpus.sentences import splitter

        name = self.file.location
        with opened(self.file) as stream:
            records = read_records(stream, name, self.start, self.end)
            counts = count_records(records, probe, splitter(sentences))
        if counts.bad > counts.records:
            raise InputError(f"{name} is mostly not records, one to a line: {counts.located[0][1]}")
        return _rows({"file": name, "start": self.start}, counts)


class Words(Settings):
    frame: str
    past: tuple[str, ...]
    non_past: tuple[str, ...]


class CountTenses(CountYears):
    keyed_as: ClassVar[tuple[str, int]] = ("corpus", 2)

    words: Words
    sentences: Punkt

    def run(self, context: TaskContext) -> Rows:
        return self.count(AcyProbe(**dict(self.words)), self.sentences)


def tense_tasks(
    corpora: Corpora, acy: AcySettings, sentences: Punkt
) -> Iterator[tuple[str, DataTask]]:
    words = Words(frame=acy.frame, past=acy.past, non_past=acy.non_past)
    return shard_tasks(corpora, CountTenses, words=words, sentences=sentences)


def shard_tasks(
    corpora: Corpora, kind: type[CountYears] = CountYears, **fields: Any
) -> Iterator[tuple[str, DataTask]]:
    """One task per shard. Uncompressed files are split by bytes; compressed ones cannot be."""
    for name, patterns in corpora.items():
        found = {file.location: (file, p) for p in patterns for file in find_files([p])}
        for file in find_files(list(patterns)):
            fields["source"] = found[file.location][1]
            if _PLAIN.fullmatch(file.location) and file.size > SHARD_BYTES:
                for start in range(0, file.size, SHARD_BYTES):
                    yield name, kind(file=file, start=start, end=start + SHARD_BYTES, **fields)
            else:
                yield name, kind(file=file, start=0, end=None, **fields)


def try_corpora(corpora: Corpora) -> None:
    for patterns in corpora.values():
        for pattern in patterns:
            file = find_files([pattern])[0]
            with opened(file) as stream:
                records = (r for r in read_records(stream, file.location) if r is not None)
                tried = list(map(texts_of, islice(records, _TRIED_RECORDS)))
            if tried and all(isinstance(item, Bad) for item in tried):
                raise InputError(
                    f"{file.location} does not start with usable records: {tried[0][0]}"
                )


def _rows(shard: dict[str, Any], counts: "Counts") -> Rows:
    return {
        "shards": [
            shard | {"lines": counts.lines, "records": counts.records, "bad_records": counts.bad}
        ],
        "shard_counts": [
            {"year": year, **{measure: counts.tallies[measure, year] for measure in _MEASURES}}
            for year in sorted({year for _, year in counts.tallies})
        ],
        "bad_lines": [
            shard | {"line_in_shard": line, "cause": cause} for line, cause in counts.located
        ],
    }
