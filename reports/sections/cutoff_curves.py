"""Figures of the estimated training cutoffs: an overview, and each model's curves by month."""

from collections.abc import Iterator
from functools import partial
from textwrap import fill
from typing import TYPE_CHECKING

import polars as pl

from whatyear.core.probes.dating import in_years
from whatyear.jobs.store.tables import Tables
from whatyear.reports import charts
from whatyear.reports.cells import Row
from whatyear.reports.section import Panel

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_NAME_WIDTH = 16
# Plots of dates' log-probabilities span this many years on each side of the cutoff they imply.
_YEARS_DRAWN = 6
_DATELINE_ORDERS = {
    "year_after_month": ("Datelines", "Log-probability of the year"),
    "month_after_year": ("Months within the last years", "Log-probability of the month"),
}


def overview(cutoffs: pl.DataFrame) -> Panel:
    figure, axes = charts.chart("Year", "", fitted=True)
    figure.set_figheight(max(2.6, 1.5 + 0.4 * len(cutoffs)))
    places = range(len(cutoffs))

    def times(column: str) -> list[float | None]:
        return [in_years(month) for month in cutoffs[column]]

    for place, low, high in zip(places, times("low"), times("high"), strict=True):
        if low and high:
            axes.hlines(place, low, high, charts.ORANGE)
    for values, marker, colour, label in (
        (times("month"), "o", charts.ORANGE, "estimate, 90% interval"),
        (times("tense"), "s", charts.BLUE, "tense by month"),
        (times("cutoff"), "|", "black", "known cutoff"),
    ):
        if any(values):
            size = 14 if marker == "|" else 6
            axes.plot(pl.Series(values), places, marker, color=colour, markersize=size, label=label)
    names = [
        fill(model.rpartition("/")[2], _NAME_WIDTH) + ("\n(inferred cutoff)" if inferred else "")
        for model, inferred in cutoffs.select("model", "cutoff_inferred").iter_rows()
    ]
    axes.set_yticks(places, names)
    axes.set_ylim(len(cutoffs) - 0.5, -0.5)
    if axes.get_legend_handles_labels()[1]:
        figure.legend(loc="outside upper center", ncols=2, frameon=False)
    return Panel("Cutoffs", "Estimated and known", figure)


def signal_plots(tables: Tables) -> Iterator[charts.Plot]:
    models = tables["cutoffs"].to_dicts()
    month = pl.col("month")
    time = month.str.head(4).cast(pl.Int64) + (month.str.tail(2).cast(pl.Int64) - 1) / 12
    dated = tables["datelines"].select("model", "order", x=time, y="logprob")
    tenses = tables["tenses"].select("model", x=pl.col("year") + (month - 1) / 12, y="margin")
    quiz = tables["quiz"].filter(is_control=False).group_by("model", x=time).agg(y=pl.mean("right"))
    for heading, y_label, curves, level in (
        *((*names, dated.filter(order=order), None) for order, names in _DATELINE_ORDERS.items()),
        ("Tense by month", charts.MARGIN_AXIS, tenses, 0),
        ("Quiz", "Share of the events answered rightly", quiz, None),
    ):
        for row in models:
            curve = curves.filter(model=row["model"]).sort("x")
            if row["datelines"] and "order" in curve.columns:
                curve = curve.filter(
                    (pl.col("x") - in_years(row["datelines"])).abs() <= _YEARS_DRAWN
                )
            # A server that gives no log-probabilities leaves a curve of zeros.
            if curve["y"].n_unique() > 1 or (heading == "Quiz" and len(curve)):
                draw = partial(_draw, curve, row, level)
                yield charts.Plot(heading, row["model"], "Month", y_label, draw, legend_columns=2)


def _draw(curve: pl.DataFrame, row: Row, level: float | None, axes: "Axes") -> None:
    axes.plot(curve["x"], curve["y"], ".-", color=charts.BLUE, markersize=3, linewidth=0.8)
    if level is not None:
        axes.axhline(level, color="black", linewidth=0.6)
    mark_months(axes, row, ("month", "low", "high"), "90% interval", f"by the {row['based_on']}")


def mark_months(axes: "Axes", row: Row, columns: tuple[str, ...], interval: str, name: str) -> None:
    """Mark the estimated cutoff and its interval (`columns` of `row`), and the known cutoff."""
    estimate, low, high = (in_years(row[name]) for name in columns)
    if estimate:
        axes.axvline(estimate, color=charts.ORANGE, label=name)
    if low or high:
        first, last = axes.get_xlim()
        look = {"color": charts.ORANGE, "alpha": 0.15, "linewidth": 0, "label": interval}
        axes.axvspan(low or first, high or last, 0, 1, **look)
    if known := in_years(row["cutoff"]):
        label = "inferred cutoff" if row["cutoff_inferred"] else "stated cutoff"
        axes.axvline(known, color="black", linestyle=":", label=label)
