"""A run's results as files to publish. Users' and models' text is escaped in every format."""

import json
import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import asdict
from functools import partial
from itertools import chain

import polars as pl
from pylatexenc.latexencode import unicode_to_latex

from whatyear.reports.charts import SHEET_WIDTH, resized, saved
from whatyear.reports.expectations import all_scores, judge_expectations
from whatyear.reports.model_card import as_markdown, model_card
from whatyear.reports.run_results import RunResults
from whatyear.reports.scorecard import scorecard
from whatyear.reports.section import ResultTable

Files = Iterator[tuple[str, bytes]]
# Matches CSV cells that a spreadsheet would run as a formula.
_FORMULA = r"^(\s*[=+\-@]|[\t\r])"
_NUMBER = re.compile(r"([+-]?[\d,]*\.?\d+%?)( \(.*\)| \u00b1 .*| of \d+| / .*)?")
# A numeric column may hold text for a missing value ("never crossed") up to this many characters.
_LONGEST_NULL = 16
# A short, wide table is transposed, so that it need not shrink to fit the page.
_MOST_ROWS_TURNED, _FEWEST_COLUMNS_TURNED = 3, 8
_PRINT_DPI = 300


def as_csv(table: pl.DataFrame) -> str:
    return table.with_columns(pl.col(pl.String).str.replace(_FORMULA, "'$1")).write_csv()


def _escaped(text: str) -> str:
    plain = " ".join(text.split())
    return str(unicode_to_latex(plain, unknown_char_policy="unihex", unknown_char_warning=False))


def _latex_column(name: str, cells: Sequence[str]) -> tuple[str, str, list[str]]:
    """A column's alignment, heading and cells. Numbers align right, before any interval."""
    parts = [_NUMBER.fullmatch(cell) for cell in cells]
    if not any(parts) or any(
        not p and len(c) > _LONGEST_NULL for p, c in zip(parts, cells, strict=True)
    ):
        return "l", _escaped(name), list(map(_escaped, cells))
    if not any(part and part[2] for part in parts):
        return "r", _escaped(name), list(map(_escaped, cells))
    pairs = (
        part.groups("") if part else (cell, "") for part, cell in zip(parts, cells, strict=True)
    )
    heading = rf"\multicolumn{{2}}{{c}}{{{_escaped(name)}}}"
    return "r@{~}l", heading, [" & ".join(map(_escaped, pair)) for pair in pairs]


def as_latex(table: ResultTable) -> str:
    """A LaTeX table environment with its caption. Needs the packages booktabs and graphicx."""
    if len(table.rows) <= _MOST_ROWS_TURNED and len(table.columns) >= _FEWEST_COLUMNS_TURNED:
        header, *turned = map(list, zip(table.columns, *table.rows, strict=True))
        table = table._replace(columns=header, rows=turned)
    columns = map(_latex_column, table.columns, zip(*table.rows, strict=True), strict=True)
    alignments, headings, cells = zip(*columns, strict=True)
    # The empty braces stop LaTeX from reading a row's leading [ or * as an option of the \\ before.
    rows = ["{}" + " & ".join(row) + r" \\" for row in zip(*cells, strict=True)]
    lines = [
        r"\begin{table*}",
        r"\centering\footnotesize",
        rf"\caption{{{_escaped(f'{table.title}. {table.note}')}}}",
        r"\resizebox{\ifdim\width>\linewidth\linewidth\else\width\fi}{!}{%",
        rf"\begin{{tabular}}{{{''.join(alignments)}}}",
        r"\toprule",
        " & ".join(headings) + r" \\",
        r"\midrule",
        *rows,
        r"\bottomrule",
        r"\end{tabular}}",
        r"\end{table*}",
    ]
    return "\n".join([*lines, ""])


def _file_name(number: int, title: str, suffix: str) -> str:
    return f"{number:02}-{re.sub(r'[^a-z0-9]+', '-', title.lower()).strip('-')[:120]}.{suffix}"


def _csv_files(results: RunResults, _: float | None) -> Files:
    return ((f"{name}.csv", as_csv(table).encode()) for name, table in results.tables.items())


def _json_files(results: RunResults, _: float | None) -> Files:
    plan, judged = results.plan, scorecard(results.judgements)
    summary = {
        "units": len(plan.unit_keyed),
        "units_done": results.units_done,
        "models": [
            {"name": model.name, "kind": model.kind}
            | {"commit": model.commit if plan.backend.reads_checkpoint else None}
            for model in plan.models
        ],
        "scores": all_scores(results.sections),
        "expectations": list(map(asdict, judge_expectations(plan, results.sections))),
        "findings": judged.filter(pl.col("verdict") != "not run").to_dicts(),
    }
    yield "run-summary.json", json.dumps(summary, indent=1).encode()
    for name, table in results.tables.items():
        yield f"{name}.json", table.write_json().encode()


def _markdown_files(results: RunResults, _: float | None) -> Files:
    yield "model-card.md", model_card(results).encode()


def _latex_files(results: RunResults, _: float | None) -> Files:
    for number, table in enumerate(results.result_tables(), start=1):
        yield _file_name(number, table.title, "tex"), as_latex(table).encode()


def _figure_files(format: str, results: RunResults, width: float | None) -> Files:
    panels = (p._replace(figure=resized(p.figure, width)) if width else p for p in results.panels())
    every = chain(panels, results.sheets(width or SHEET_WIDTH))
    for number, (heading, caption, figure) in enumerate(every, start=1):
        yield _file_name(number, f"{heading} {caption}", format), saved(figure, format, _PRINT_DPI)


FORMATS: Mapping[str, Callable[[RunResults, float | None], Files]] = {
    "csv": _csv_files,
    "json": _json_files,
    "latex": _latex_files,
    "markdown": _markdown_files,
    "pdf": partial(_figure_files, "pdf"),
    "png": partial(_figure_files, "png"),
    "svg": partial(_figure_files, "svg"),
}
# Writers of one table, by file suffix. CSV and JSON hold raw values; the others, formatted cells.
TABLE_FILES: Mapping[str, Callable[[pl.DataFrame, ResultTable], str]] = {
    ".csv": lambda values, _: as_csv(values),
    ".json": lambda values, _: values.write_json(),
    ".md": lambda _, cells: as_markdown(cells) + "\n",
    ".tex": lambda _, cells: as_latex(cells),
}
