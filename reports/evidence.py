"""The tables and plots that show why a run agrees or disagrees with a claim of the paper."""

from collections.abc import Iterator, Sequence
from math import isfinite
from typing import Any

import polars as pl

from whatyear.core.protocol import STEP_HOLD
from whatyear.reports.cells import Cell, Row, column_heading
from whatyear.reports.findings import Criterion, Finding, Mean, Share, capitalised
from whatyear.reports.layout import COLUMNS_ON_A_PHONE
from whatyear.reports.scorecard import REASON, Judgement
from whatyear.reports.section import KeyColumn, ResultTable, WithDetails
from whatyear.reports.strips import Strip, draw_strip


def criterion_strips(judged: Judgement) -> Iterator[Strip]:
    for criterion, estimate in zip(judged.finding.criteria, judged.estimates, strict=True):
        groups = [
            (", ".join(map(_text, names)), criterion.number(found.value), found.value)
            for names, rows in _groups(judged)
            if (found := criterion.measure.estimate(rows))
        ]
        band = criterion.at_least, criterion.at_most
        shown = [0, *filter(isfinite, band), *((estimate and estimate.interval) or ())]
        shown += [value for *_, value in groups]
        yield draw_strip(
            capitalised(criterion.name),
            criterion.describe(estimate),
            estimate,
            band=band,
            band_text=f"agrees if {criterion.band()}",
            span=(0, 1) if criterion.is_share else (min(shown), max(shown)),
            is_share=criterion.is_share,
            groups=groups,
        )


def evidence_tables(judged: Judgement) -> Iterator[ResultTable]:
    """Tables for a paper's claim: results by group, expandable to rows; then the excluded rows."""
    finding, by = judged.finding, _group_columns(judged)
    lines = []
    for names, rows in _groups(judged):
        first, *others = list(map(_text, names)) or ["Rows"]
        figures = (_group_figure(criterion, rows) for criterion in finding.criteria)
        details = _row_table("", finding, rows, hidden=by)
        lines.append([WithDetails(first, details), *others, *figures])
    totals = map(Criterion.describe, finding.criteria, judged.estimates, strict=True)
    lines.append(["All", *[""] * (len(by) - 1), *totals])
    columns = [(KeyColumn if judged.rows[n].n_unique() > 1 else str)(column_heading(n)) for n in by]
    criteria = [KeyColumn(capitalised(criterion.name)) for criterion in finding.criteria]
    yield ResultTable(finding.name, _note(judged), [*(columns or [""]), *criteria], lines)
    if len(judged.left_out):
        for (reason,), rows in judged.left_out.group_by(REASON, maintain_order=True):
            yield _row_table(f"Left out: {reason}", finding, rows, shown=by)


def _group_columns(judged: Judgement) -> Sequence[str]:
    """The columns to group by: a `Mean`'s own, so that the groups average to it, or else `by`."""
    means = (c.measure.per for c in judged.finding.criteria if isinstance(c.measure, Mean))
    return next(means, [name for name in judged.finding.by if name in judged.rows.columns])


def _groups(judged: Judgement) -> list[tuple[tuple[Any, ...], pl.DataFrame]]:
    by = _group_columns(judged)
    return list(judged.rows.group_by(*by, maintain_order=True)) if by else [((), judged.rows)]


def _group_figure(criterion: Criterion, rows: pl.DataFrame) -> str:
    if isinstance(criterion.measure, Share):
        return "{:g} of {}".format(*criterion.measure.counts(rows))
    estimate = criterion.measure.estimate(rows)
    return criterion.number(estimate.value) if estimate else "none"


def _note(judged: Judgement) -> str:
    notes = []
    for measure in (criterion.measure for criterion in judged.finding.criteria):
        if measure.per:
            notes.append(f"n counts each {' and '.join(measure.per).replace('_', ' ')} once.")
        if isinstance(measure, Mean):
            notes.append("The last row is the mean of the rows above.")
        if "hold" in measure.value.meta.root_names():
            notes.append(
                f"Hold: the share of the {judged.hold_years} years after the ACY that stay "
                f"non-past. An ACY holds if that is over {STEP_HOLD:.0%}; later years do not count."
            )
    return " ".join(dict.fromkeys(notes))


def _row_table(
    title: str,
    finding: Finding,
    rows: pl.DataFrame,
    shown: Sequence[str] = (),
    hidden: Sequence[str] = (),
) -> ResultTable:
    """Tabulate each row's inputs to the tests of a paper's claim, and its value in each test."""
    names = [*shown, *(name for name in finding.shows if rows[name].count())]
    measured, counted = {}, {}
    for criterion in finding.criteria:
        measure, heading = criterion.measure, capitalised(criterion.name)
        is_plain = measure.value.meta.is_column()
        names += [*measure.per, *([] if is_plain else measure.value.meta.root_names())]
        measured[heading] = measure.value
        if isinstance(measure, Share) and measure.trials is not None:
            measured[f"{heading}, trials"] = measure.trials
        counted[heading] = _contribution(criterion, heading)
    # Columns that tell the rows apart come first, so that a narrow screen shows them.
    names.sort(key=lambda name: rows[name].n_unique() == 1)
    inputs = {column_heading(name): _plain(name) for name in names if name not in hidden}
    key = [*list(inputs)[: COLUMNS_ON_A_PHONE - len(counted)], *counted]
    return ResultTable.of(title, "", rows.with_columns(**measured), inputs | counted, key=key)


def _contribution(criterion: Criterion, column: str) -> Cell:
    def text(row: Row) -> str:
        value = row[column]
        if trials := row.get(f"{column}, trials"):
            return f"{value or 0:g} of {trials}"
        if isinstance(criterion.measure, Share):
            return _text(bool(value))
        return _text(value) if value is None or isinstance(value, bool) else criterion.number(value)

    return text


def _plain(column: str) -> Cell:
    return lambda row: _text(row[column])


def _text(value: object) -> str:
    if isinstance(value, bool):
        return "yes" if value else "no"
    return "none" if value is None else f"{value:.5g}" if isinstance(value, float) else str(value)
