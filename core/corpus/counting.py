"""Count years, and the tenses that go with them, in one pass and constant memory."""

import re
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import polars as pl

from whatyear.core.batches import in_batches
from whatyear.core.corpus.records import Bad, texts_of
from whatyear.core.corpus.sentences import Splitter
from whatyear.core.protocol import YEAR, AcyProbe

SENTENCE_WORDS = 20
LOCATED_RECORDS = 100
_SCANNED_CHARACTERS, _QUERIED_BYTES = 2**20, 2**22
_BOUNDARY = r"(?-u:\b)"
_YEAR = f"{_BOUNDARY}[12][0-9]{{3}}{_BOUNDARY}"
# Up to 20 words, split as `str.split` does, which also treats \x1c-\x1f as white space.
_PIECE = rf"(?:[^\s\x1c-\x1f]+[\s\x1c-\x1f]*){{1,{SENTENCE_WORDS}}}"


@dataclass
class Counts:
    # Counts by (measure, year), such as ("mentions", 1987).
    tallies: Counter[tuple[str, int]] = field(default_factory=Counter)
    lines: int = 0
    records: int = 0
    bad: int = 0
    # Line and cause of the first bad records.
    located: list[tuple[int, str]] = field(default_factory=list)


def count_records(records: Iterable[Any], probe: AcyProbe | None, splitter: Splitter) -> Counts:
    """Count mentions of each year and, if `probe` is given, the verb tenses that go with them."""
    counts = Counts()
    # Scan in small batches, for the CPU cache; query in large ones, as each compiles its regexes.
    found = map(splitter.stretches, in_batches(_texts(records, counts), _SCANNED_CHARACTERS, len))
    for tables in in_batches(found, _QUERIED_BYTES, lambda table: table.estimated_size() + 1024):
        counts.tallies.update(_tally(pl.concat(tables), probe, splitter))
    return counts


def _texts(records: Iterable[Any], counts: Counts) -> Iterator[str]:
    for record in records:
        counts.lines += 1
        if record is None:
            continue
        if isinstance(texts := texts_of(record), Bad):
            counts.bad += 1
            if counts.bad <= LOCATED_RECORDS:
                counts.located.append((counts.lines, texts.cause))
        else:
            counts.records += 1
            yield from filter(None, texts)


def _tally(
    stretches: pl.DataFrame, probe: AcyProbe | None, splitter: Splitter
) -> Counter[tuple[str, int]]:
    text = pl.col("text")
    found = {
        "mentions": stretches["text"]
        .str.extract_all(_YEAR)
        .explode()
        .to_frame("year")
        .with_columns(count=1)
    }
    if probe:
        sides = {"past": probe.past, "non_past": probe.non_past}
        stretches = stretches.filter(text.str.contains("|".join(map(_any_of, sides.values()))))
        pieces = splitter.sentences(stretches).str.extract_all(_PIECE).explode().to_frame("text")
        pieces = pieces.filter(text.str.contains(_YEAR))
        before, after = map(pl.escape_regex, probe.frame.split(YEAR, 1))
        frame = f"{_boundary(probe.frame[0])}(?i:{before}[12][0-9]{{3}}{after}) "
        framed = stretches.filter(text.str.contains(frame))["text"]
        for tense, verbs in sides.items():
            verb, others = _any_of(verbs), {*probe.past, *probe.non_past} - {*verbs}
            matches, count = framed.str.extract_all(frame + verb), text.str.count_matches(verb)
            # Do not count `has been` as `has`, if `has been` is a verb of the other tense.
            if longer := [other for other in others if re.match(_any_of(verbs, r"\b"), other)]:
                either = _any_of(sorted([*verbs, *longer], key=len, reverse=True))
                matches = _full_matches(framed.str.extract_all(frame + either), frame + verb)
                count = _full_matches(text.str.extract_all(either), verb).list.len()
            named = matches.explode().str.slice(probe.frame.index(YEAR), 4)
            found[f"ngram_{tense}"] = named.to_frame("year").with_columns(count=1)
            found[f"cooccurrence_{tense}"] = pieces.select(
                year=text.str.extract_all(_YEAR).list.unique(), count=count
            ).explode("year")
    counts = Counter[tuple[str, int]]()
    for measure, table in found.items():
        years, weights = (column.cast(pl.Int32).to_numpy() for column in table.drop_nulls())
        totals = np.bincount(years, weights)
        counts.update({(measure, year): int(totals[year]) for year in totals.nonzero()[0].tolist()})
    return counts


def _boundary(character: str) -> str:
    return _BOUNDARY if re.fullmatch(r"[\w{]", character, re.ASCII) else ""


def _any_of(words: Sequence[str], edge: str = _BOUNDARY) -> str:
    return f"{edge}(?i:{'|'.join(map(pl.escape_regex, words))}){edge}"


def _full_matches[Lists: (pl.Series, pl.Expr)](matches: Lists, pattern: str) -> Lists:
    return matches.list.filter(pl.element().str.contains(f"^{pattern}$"))
