"""From perplexity by month to the month in which a model's data ends."""

from collections.abc import Iterator
from functools import partial
from typing import TYPE_CHECKING

import polars as pl

from whatyear.core.probes.change_point import find_change_point
from whatyear.core.probes.dating import month_number
from whatyear.reports import charts
from whatyear.reports.cells import MODEL, Row, cell
from whatyear.reports.section import ResultTable, Section
from whatyear.reports.sections.cutoff_curves import mark_months
from whatyear.reports.sections.known_cutoffs import KNOWN_CUTOFF, KNOWN_NOTE, known_cutoffs

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_TITLE = "Perplexity over dated text"
_TRIMMED_AT_EACH_END = 0.025
_ESTIMATE = ("estimate", "estimate_low", "estimate_high")
_CELLS = {
    **MODEL,
    "Texts a month": cell("articles"),
    "Estimate": lambda row: (
        "{estimate} (95% interval: {estimate_low} to {estimate_high})".format(**row)
        if row["estimate_low"]
        else cell("estimate")(row)
    ),
    **KNOWN_CUTOFF,
    "Error in years": cell("error"),
}
_NOTE = (
    "Estimate: for versions of the same articles, the month of lowest perplexity. For other "
    "records, the last month before it rises, with a 95% interval; none if chance explains the "
    f"rise. A model is listed once all its text is scored. {KNOWN_NOTE}"
)


def year_of(month: str) -> pl.Expr:
    return pl.col(month).str.head(4).cast(pl.Int64)


def dated_by_perplexity(section: Section) -> tuple[pl.DataFrame, pl.DataFrame]:
    """The perplexity of each model and month, and each model's estimated training cutoff."""
    value, is_complete = pl.col("perplexity"), pl.col("model").is_in(list(section.complete))
    if is_paired := not len(section.tables["records"]):
        rank, cut = value.rank("ordinal"), (pl.len() * _TRIMMED_AT_EACH_END).floor()
        texts = section.tables["documents"].filter(~value.is_null().any().over("model", "title"))
        mean = value.filter((rank > cut) & (rank <= pl.len() - cut)).mean()
    else:
        texts, mean = section.tables["records"].drop_nulls("perplexity"), value.log().mean().exp()
    relative = (value - value.min()) / (value.max() - value.min())
    months = (
        texts.filter(is_complete)
        .group_by("model", "month", maintain_order=True)
        .agg(mean, articles=pl.len())
        .with_columns(relative=relative.over("model").fill_nan(None))
    )
    rows = [
        {"model": model, "articles": own["articles"].median()}
        | (_lowest_month(own) if is_paired else _change_point(own))
        for (model,), own in months.group_by("model", maintain_order=True)
    ]
    # Synthetic text has no real dates, so its estimate is not compared with the known cutoff.
    cutoffs = known_cutoffs(section).select(
        "model",
        pl.when(not section.uses_generated_data()).then(
            pl.col("cutoff", "cutoff_inferred", "known_cutoff")
        ),
    )
    estimates = (
        pl.DataFrame(rows, {"model": str, "articles": int, **dict.fromkeys(_ESTIMATE, str)})
        .join(cutoffs, "model", maintain_order="left")
        .with_columns(error=(year_of("estimate") - year_of("cutoff")).abs())
    )
    return months, estimates


def _lowest_month(months: pl.DataFrame) -> dict[str, object]:
    return {"estimate": months.filter(relative=0)["month"].min()}


def _change_point(months: pl.DataFrame) -> dict[str, object]:
    named = {month_number(month): month for month in months["month"]}
    losses, records = months["perplexity"].log().to_list(), months["articles"].to_list()
    found = find_change_point(list(named), losses, records)
    return {column: named[month] for column, month in zip(_ESTIMATE, found or (), strict=False)}


def perplexity_table(estimates: pl.DataFrame) -> ResultTable:
    return ResultTable.of(
        _TITLE, _NOTE, estimates, _CELLS, key=["Model", "Estimate", *KNOWN_CUTOFF]
    )


def perplexity_plots(months: pl.DataFrame, estimates: pl.DataFrame) -> Iterator[charts.Plot]:
    for row in estimates.to_dicts():
        draw = partial(_draw, months.filter(model=row["model"]), row)
        yield charts.Plot(_TITLE, row["model"], "Month of the text", "Perplexity", draw)


def _draw(months: pl.DataFrame, row: Row, axes: "Axes") -> None:
    times = [month_number(month) / 12 for month in months["month"]]
    axes.plot(times, months["perplexity"], "o-", color=charts.BLUE, markersize=2, linewidth=0.5)
    if times[-1] - times[0] < 3:
        axes.set_xticks([times[0], times[-1]], [months["month"][0], months["month"][-1]])
    mark_months(axes, row, _ESTIMATE, "95% interval", "estimate")
