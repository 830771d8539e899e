"""`Section`: an experiment's tables, figures and findings, for the terminal, page and wandb."""

from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, ClassVar, NamedTuple, Self

import polars as pl

from whatyear.jobs.sources.models import PinnedModel
from whatyear.jobs.store.tables import Tables
from whatyear.reports import charts
from whatyear.reports.cells import Cell, Row
from whatyear.reports.findings import Finding

if TYPE_CHECKING:
    from matplotlib.figure import Figure

Cells = Mapping[str, Cell]


class KeyColumn(str):
    """The heading of a column that a narrow screen shows. Other columns are shown on request."""


class WithDetails(str):
    """A row's first cell which, in the HTML report, expands to a table of the underlying rows."""

    details: "ResultTable | None"

    def __new__(cls, text: str, details: "ResultTable | None" = None) -> Self:
        cell = super().__new__(cls, text)
        cell.details = details
        return cell


class ResultTable(NamedTuple):
    title: str
    note: str
    columns: list[str]
    rows: list[list[str]]

    @classmethod
    def of(
        cls,
        title: str,
        note: str,
        table: pl.DataFrame,
        cells: Cells,
        *,
        key: Collection[str] = (),
        details: "Callable[[Row], ResultTable | None] | None" = None,
    ) -> "ResultTable":
        """Write a frame's rows as text.

        Args:
            title: The table's heading.
            note: What its columns mean.
            table: The rows.
            cells: For each column's heading, a function from a row to its text.
            key: The three or four headings that matter most, for a narrow screen. By default,
                the leading columns of names and the first two of numbers.
            details: From a row to the table that it expands to in HTML, such as failing replies.
        """
        rows = []
        for row in table.to_dicts():
            first, *others = (cell(row) for cell in cells.values())
            rows.append([WithDetails(first, details(row)) if details else first, *others])
        return cls(title, note, [KeyColumn(c) if c in key else c for c in cells], rows)


class Paired(NamedTuple):
    """A score that `compare` pairs item by item between two runs."""

    name: str
    table: str
    # The score of each row: a number, or a boolean for success (null counts as failure).
    value: pl.Expr
    # The columns that match a row of one run with a row of the other, such as the target year.
    # Empty if a run has one score per model.
    items: Sequence[str]
    # Each model, and each group of these columns, is compared separately.
    by: Sequence[str] = ()
    rows: pl.Expr = pl.lit(True)


class Panel(NamedTuple):
    heading: str
    caption: str
    figure: "Figure"


@dataclass
class Section:
    """How one experiment is reported. It is built from partial results, so tables may be empty."""

    # The heading in the HTML report; by default, the experiment's name.
    title: ClassVar[str] = ""
    # What the experiment does, for a reader who has not seen the code.
    about: ClassVar[str] = ""
    # Names of the tables of ACYs and DCYs to show in the HTML report's interactive curve viewer.
    explored: ClassVar[Sequence[str]] = ()
    # The paper's findings that the experiment tests.
    findings: ClassVar[Sequence[Finding]] = ()
    paired: ClassVar[Sequence[Paired]] = ()
    # Titles of tables that read no data set, and so never get the label "with generated data".
    tables_without_data: ClassVar[Collection[str]] = ()
    # How the report's Methods text words each config key: {"sft.rate": "learning rate {}"}.
    phrases: ClassVar[Mapping[str, str]] = {}

    tables: Tables
    config: Mapping[str, Any]
    models: Mapping[str, PinnedModel]
    # The models and corpora whose work units are all done.
    complete: frozenset[str]
    # The report sections of all experiments in the same run, by their names in the config.
    study: Mapping[str, "Section"] = field(default_factory=dict, repr=False, compare=False)

    def derive(self) -> Tables:
        """Summary tables, computed from the raw result tables that the workers stored."""
        return {}

    def takeaway(self) -> str:
        """What this run found, in one or two plain sentences for the top of the page."""
        return ""

    def result_tables(self) -> Iterator[ResultTable]:
        yield from ()

    def plots(self) -> Iterator[charts.Plot]:
        """Single-axes plots, which can be shown alone or combined into a multi-panel figure."""
        yield from ()

    def panels(self) -> Iterator[Panel]:
        for plot in self.plots():
            yield Panel(plot.heading, plot.caption, charts.alone(plot))

    def settings(self) -> Mapping[str, Any]:
        """The config for the report's Methods text, without the keys that this run did not use."""
        return self.config

    def recorded(self) -> Iterator[str]:
        """Sentences for the report's Methods text on facts logged at run time, like step counts."""
        yield from ()

    def sources(self) -> Sequence[str]:
        """The data sets and files that the experiment read."""
        return ()

    def uses_generated_data(self) -> bool:
        return any(source.startswith("generated") for source in self.sources())

    def scores(self) -> Mapping[str, float | None]:
        """The headline numbers, named `<metric>/<row>`, for wandb, `expect` and `--json`."""
        return {}

    def evidence(self, finding: Finding) -> pl.DataFrame:
        """The result rows that test a claim of the paper, from fully measured models only."""
        table = self.tables[finding.table]
        if "model" in table.columns:
            table = table.filter(pl.col("model").is_in(list(self.complete)))
        return finding.rows(table)

    def is_made_up(self) -> pl.Expr:
        """Which result rows come from synthetic text, and so cannot test the paper's claims."""
        return pl.lit(False)

    def groups(self, table: str, *columns: str) -> Iterator[tuple[tuple[Any, ...], pl.DataFrame]]:
        return iter(self.tables[table].group_by(*columns, maintain_order=True))

    def facts(self) -> pl.DataFrame:
        """Each model's family, checkpoint series, training stage and known cutoff, as a table."""
        rows = [
            (
                m.name,
                m.family,
                m.series,
                m.stage,
                m.cutoff and m.cutoff.date,
                m.cutoff and m.cutoff.source,
            )
            for m in self.models.values()
        ]
        columns = ("model", "family", "series", "stage", "cutoff", "cutoff_source")
        return pl.DataFrame(rows, dict.fromkeys(columns, pl.String), orient="row")

    def score_columns(
        self, table: str, names: tuple[str, ...], *by: str
    ) -> dict[str, float | None]:
        return {
            f"{name}/{': '.join(str(row[key]) for key in by)}": row[name]
            for row in self.tables[table].to_dicts()
            for name in names
        }
