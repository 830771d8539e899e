"""Perplexity by month: on versions of the same articles, as in WIKISPAN, or on dated records."""

import re
from collections.abc import Iterator, Mapping
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, ClassVar, Self

from pydantic import Field

from whatyear.core.batches import in_batches
from whatyear.core.corpus.synthetic import article
from whatyear.core.errors import InputError
from whatyear.core.models.shape import Shape
from whatyear.core.probes.change_point import FEWEST_MONTHS, MOST_MONTHS
from whatyear.core.tokens import MOST_CHARACTERS_PER_TOKEN
from whatyear.jobs.config.schema import Text
from whatyear.jobs.io.digest import digest_of, file_digest
from whatyear.jobs.io.documents import Settings, read_text
from whatyear.jobs.sources.data import DataFile, find_files
from whatyear.jobs.sources.data_folders import data_files_in, is_hidden
from whatyear.jobs.sources.dated_records import sample_months
from whatyear.jobs.sources.models import ModelFacts
from whatyear.jobs.tasks.context import TaskContext
from whatyear.jobs.tasks.experiment import Experiment
from whatyear.jobs.tasks.task import Columns, Rows, Task

if TYPE_CHECKING:
    from transformers import PreTrainedModel

    from whatyear.core.models.formatter import ChatFormatter

GENERATED = "generated"
ARTICLES_PER_UNIT = 10
_MONTH = re.compile(r"([12]\d{3})[-_.](0?[1-9]|1[0-2])")
_DOCUMENT = re.compile(r"(.+?)(?:-\d+)?\.txt", re.IGNORECASE)
# The path of each article version, by title and then month.
Layout = Mapping[str, Mapping[str, Path]]


def _layout(root: Path) -> Layout:
    found: dict[str, dict[str, Path]] = {}
    for path in sorted(root.glob("*/*")):
        title = _DOCUMENT.fullmatch(path.name)
        if not title or is_hidden(path.name) or is_hidden(path.parent.name):
            continue
        if not (named := _MONTH.fullmatch(path.parent.name.strip())):
            raise InputError(f"{path.parent} holds articles, but is not named as YYYY-MM")
        month = f"{named[1]}-{int(named[2]):02}"
        if found.setdefault(title[1], {}).setdefault(month, path) != path:
            raise InputError(f"{path.parent} holds two revisions of {title[1]}")
    months = {month for versions in found.values() for month in versions}
    # Months can be compared only on the same articles.
    complete = {
        title: versions for title, versions in sorted(found.items()) if versions.keys() == months
    }
    if len(months) < 2 or not complete:
        raise InputError(
            f"{root} needs two or more months, and an article in all of them, "
            "as YYYY-MM/<Title>-<revid>.txt; `whatyear wikispan` fetches such a folder"
        )
    return complete


class Folder(Settings):
    location: str
    # The files that one task reads in the folder, ordered by title and month, and their digest.
    files: list[str]
    digest: str

    @classmethod
    def of(cls, root: Path, paths: list[Path]) -> Self:
        files = [str(path.relative_to(root)) for path in paths]
        return cls(location=str(root), files=files, digest=digest_of(list(map(file_digest, paths))))


class ScoreArticles(Task):
    # None for synthetic articles.
    folder: Folder | None
    titles: list[str]
    months: list[str]
    max_tokens: int

    @property
    def label(self) -> str:
        return f"articles from {self.titles[0]}"

    def tokens(self, shape: Shape) -> int:
        return len(self.titles) * len(self.months) * self.max_tokens

    def documents(self) -> dict[tuple[str, str], str]:
        """The articles' texts, by (month, title)."""
        cells = [(month, title) for title in self.titles for month in self.months]
        if self.folder is None:
            return {(month, title): article(int(title), int(month[5:])) for month, title in cells}
        root = Path(self.folder.location)
        paths = [root / name for name in self.folder.files]
        texts = [read_text(path).strip() for path in paths]
        if Folder.of(root, paths) != self.folder:
            raise InputError(f"{root} has changed since the run was planned")
        return dict(zip(cells, texts, strict=True))

    def run(self, context: TaskContext) -> Rows:
        from whatyear.core.probes.likelihood import opening_perplexities

        documents = self.documents()
        scored = opening_perplexities(context.load(), list(documents.values()), self.max_tokens)
        return {
            "documents": [
                {"month": month, "title": title, "tokens": tokens, "perplexity": perplexity}
                for (month, title), (tokens, perplexity) in zip(documents, scored, strict=True)
            ]
        }


class ScoreRecords(Task):
    files: list[DataFile]
    year: str
    per_month: int
    max_tokens: int

    @property
    def label(self) -> str:
        return f"records of {self.year}"

    def tokens(self, shape: Shape) -> int:
        return 12 * self.per_month * self.max_tokens

    def run(self, context: TaskContext) -> Rows:
        from whatyear.core.probes.likelihood import opening_perplexities

        characters = MOST_CHARACTERS_PER_TOKEN * self.max_tokens
        months = sample_months(self.files, self.per_month, characters, self.year)
        dated = [(month, text) for month in months for text in months[month]]
        scored = opening_perplexities(context.load(), [text for _, text in dated], self.max_tokens)
        return {
            "records": [
                {"month": month, "tokens": tokens, "perplexity": perplexity}
                for (month, _), (tokens, perplexity) in zip(dated, scored, strict=True)
            ]
        }


class Perplexity(Experiment):
    version: ClassVar[int] = 1
    needs_weights: ClassVar[bool] = True
    section: ClassVar[str] = "whatyear.reports.sections.perplexity:Perplexity"
    tables: ClassVar[Mapping[str, Columns]] = {
        "documents": {"month": str, "title": str, "tokens": int, "perplexity": float},
        "records": {"month": str, "tokens": int, "perplexity": float},
    }

    # A folder of articles, files of dated records, or the word `generated` for synthetic text.
    text: Text
    records_per_month: Annotated[int, Field(ge=1, le=10_000)] = 100
    max_tokens: Annotated[int, Field(ge=2)] = 512

    @cached_property
    def _tasks(self) -> list[ScoreArticles] | list[ScoreRecords]:
        if self.text == GENERATED:
            months = [f"2020-{month:02}" for month in range(1, 13)]
            titles = list(map(str, range(ARTICLES_PER_UNIT)))
            return [
                ScoreArticles(folder=None, titles=titles, months=months, max_tokens=self.max_tokens)
            ]
        root = Path(self.text).expanduser().resolve()
        has_articles = any(_DOCUMENT.fullmatch(path.name) for path in root.glob("*/*"))
        if not has_articles and (not root.is_dir() or any(data_files_in(root))):
            return self._record_tasks()
        layout = _layout(root)
        months = sorted(next(iter(layout.values())))
        return [
            ScoreArticles(
                folder=Folder.of(
                    root, [layout[title][month] for title in titles for month in months]
                ),
                titles=titles,
                months=months,
                max_tokens=self.max_tokens,
            )
            for titles in in_batches(layout, ARTICLES_PER_UNIT)
        ]

    def _record_tasks(self) -> list[ScoreRecords]:
        months = list(sample_months(files := find_files([self.text]), 1, 1))
        if not FEWEST_MONTHS <= len(months) <= MOST_MONTHS:
            raise InputError(
                f"{self.text} has records of {len(months)} months; "
                f"a change point needs {FEWEST_MONTHS} to {MOST_MONTHS:,}"
            )
        sizes = {"per_month": self.records_per_month, "max_tokens": self.max_tokens}
        years = dict.fromkeys(month[:4] for month in months)
        return [ScoreRecords(files=files, year=year, **sizes) for year in years]

    def tasks(self, model: ModelFacts) -> Iterator[Task]:
        return iter(self._tasks)

    def check_data(self) -> None:
        for task in self._tasks:
            if isinstance(task, ScoreArticles):
                task.documents()

    def check_model(self, outline: "PreTrainedModel", formatter: "ChatFormatter") -> None:
        from whatyear.core.engine.pytorch.head import check_head

        check_head(outline)

    def longest_input(self, formatter: "ChatFormatter") -> int:
        return self.max_tokens
