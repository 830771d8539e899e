"""Shared matplotlib helpers: the figures' style, sizes, layouts and common plots."""

from collections.abc import Callable, Mapping, Sequence
from contextlib import AbstractContextManager
from io import BytesIO
from itertools import cycle
from math import ceil
from textwrap import fill
from typing import TYPE_CHECKING, Any, NamedTuple

import polars as pl

from whatyear.core.protocol import STEP_HOLD

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.axis import Axis
    from matplotlib.figure import Figure

# Okabe and Ito's colour-blind-safe set.
BLUE, ORANGE, GREEN, GREY = "#0072B2", "#D55E00", "#009E73", "#888888"
COLOURS = (BLUE, ORANGE, GREEN, "#CC79A7", "#E69F00", "#56B4E9")
YEAR_AXIS, MARGIN_AXIS = "Year in the sentence", "log non-past \u2212 log past"
TENSE_CURVES = "Tense curves"
# Figure and panel widths, in inches.
WIDTH, SHEET_WIDTH, _NARROWEST_PANEL = 5.0, 7.0, 1.6
# The smallest font size in the HTML report's figures, in points.
_SMALLEST_ON_THE_PAGE = 10
_MARGINS: dict[str, Any] = {"left": 0.14, "bottom": 0.13, "right": 0.96, "top": 0.86}


class Plot(NamedTuple):
    heading: str
    caption: str
    x_label: str
    y_label: str
    draw: Callable[["Axes"], None]
    legend_columns: int = 3


def house_style() -> AbstractContextManager[None]:
    """matplotlib settings that must be active both while a figure is drawn and while saved."""
    from matplotlib import rc_context

    # Labels hold users' text, where $ is not mathematics. Journals refuse Type 3 fonts.
    return rc_context({"text.parse_math": False, "pdf.fonttype": 42, "svg.hashsalt": "whatyear"})


def blank_figure(*, fitted: bool = False, height: float = 3.6) -> "Figure":
    """matplotlib is slow to import, so it is imported only when a figure is drawn."""
    from matplotlib.figure import Figure

    return Figure(figsize=(WIDTH, height), layout="constrained" if fitted else None)


def chart(
    x_label: str, y_label: str, *, fitted: bool = False, whole_y: bool = False
) -> tuple["Figure", "Axes"]:
    """`fitted` uses constrained layout, which fits long labels but doubles the drawing time."""
    figure = blank_figure(fitted=fitted)
    axes = figure.add_subplot(figure.add_gridspec(**({} if fitted else _MARGINS))[0])
    axes.set(xlabel=x_label, ylabel=y_label)
    _plain(axes, 6)
    if whole_y:
        whole_numbers(axes.yaxis)
    return figure, axes


def whole_numbers(axis: "Axis", ticks: int = 6) -> None:
    from matplotlib.ticker import MaxNLocator

    axis.set_major_locator(MaxNLocator(ticks, integer=True))


def _plain(axes: "Axes", ticks: int) -> None:
    axes.spines[["top", "right"]].set_visible(False)
    whole_numbers(axes.xaxis, ticks)
    axes.ticklabel_format(useOffset=False)


def alone(plot: Plot) -> "Figure":
    figure, axes = chart(plot.x_label, plot.y_label)
    plot.draw(axes)
    if labels := axes.get_legend_handles_labels()[1]:
        legend(axes, plot.legend_columns)
        if len(labels) > 2 * plot.legend_columns:
            figure.set_layout_engine("constrained")
    return figure


def side_by_side(plots: Sequence[Plot], width: float) -> "Figure":
    """One figure with the plots as panels, which share their axis labels and legend."""
    rows = ceil(len(plots) / max(1, int(width / _NARROWEST_PANEL)))
    columns = ceil(len(plots) / rows)
    figure = blank_figure(fitted=True)
    figure.set_size_inches(width, 0.9 + rows * max(1.7, 0.7 * width / columns))
    handles: dict[str, Any] = {}
    for number, plot in enumerate(plots, start=1):
        _plain(axes := figure.add_subplot(rows, columns, number), 3)
        plot.draw(axes)
        axes.tick_params(labelsize=7)
        # A legend label with a count, such as of nulls, differs by panel, so the title repeats it.
        notes = []
        for handle, label in zip(*axes.get_legend_handles_labels(), strict=True):
            handles.setdefault(label.partition(" (")[0], handle)
            notes += [label] if " (" in label else []
        title = ", ".join([plot.caption, *notes])
        axes.set_title(fill(title, int(15 * width / columns)), fontsize=7)
    figure.supxlabel(plots[0].x_label, fontsize=9)
    figure.supylabel(plots[0].y_label, fontsize=9)
    if handles:
        look: dict[str, Any] = {"loc": "outside upper center", "frameon": False, "fontsize": 8}
        figure.legend(list(handles.values()), handles, ncols=min(columns + 1, 4), **look)
    return figure


def resized(figure: "Figure", width: float) -> "Figure":
    """Resize a figure to `width` inches. Text shrinks less than the figure, to stay readable."""
    from matplotlib.text import Text

    ratio = width / figure.get_figwidth()
    figure.set_size_inches(width, figure.get_figheight() * max(ratio, ratio**0.6))
    for text in figure.findobj(Text):
        text.set_fontsize(float(text.get_fontsize()) * min(1, ratio) ** 0.6)
    figure.set_layout_engine("constrained")
    return figure


def legible(figure: "Figure") -> "Figure":
    """Enlarge small labels for the HTML report, since a phone shows figures at 75% size."""
    from matplotlib.text import Text

    for text in figure.findobj(Text):
        text.set_fontsize(max(float(text.get_fontsize()), _SMALLEST_ON_THE_PAGE))
    return figure


def saved(figure: "Figure", format: str, dpi: int = 150) -> bytes:
    """The figure as a file's bytes, without a timestamp so that exports are reproducible."""
    undated = {"svg": {"Date": None}, "pdf": {"CreationDate": None}}.get(format)
    with house_style():
        figure.savefig(content := BytesIO(), format=format, dpi=dpi, metadata=undated)
    return content.getvalue()


def legend(axes: "Axes", columns: int) -> None:
    axes.legend(loc="lower left", bbox_to_anchor=(0, 1), ncols=columns, frameon=False, fontsize=9)


def lines(curves: Mapping[str, pl.DataFrame], y: str, axes: "Axes") -> None:
    if y == "margin":
        axes.axhline(0, color="black", linewidth=0.6)
    styles = cycle((colour, dashes) for dashes in ("-", "--", ":") for colour in COLOURS)
    for (label, curve), (colour, dashes) in zip(curves.items(), styles, strict=False):
        time = pl.col("year") + (pl.coalesce(pl.col("^month$"), 1) - 1) / 12
        axes.plot(curve.select(time), curve[y], dashes, color=colour, linewidth=1.1, label=label)


def both_years(axes: "Axes", x: Any, rows: pl.DataFrame, line: str = "") -> None:
    """Plot ACY and DCY against `x`, omitting ACYs marked `is_spike` (the past tense returns)."""
    whole_numbers(axes.yaxis)
    for name, colour, marker in (("dcy", ORANGE, "o"), ("acy", BLUE, "s")):
        nulls = rows[name].null_count()
        label = name.upper() + (f" ({nulls} null)" if nulls else "")
        # The DCY's marker is larger, so that it stays visible under the ACY's.
        size = (3 if len(rows) > 50 else 5) * (1.7 if name == "dcy" else 1)
        is_hidden = pl.coalesce(pl.col("^is_spike$"), False) & (name == "acy")
        years = rows.select(pl.when(~is_hidden).then(name)).to_series()
        axes.plot(x, years, marker + line, color=colour, markersize=size, mew=0, label=label)
    if not (rows["acy"].count() or rows["dcy"].count()):
        note = "The tense never crossed,\nand no reply named a year."
        axes.text(0.5, 0.5, note, transform=axes.transAxes, ha="center", backgroundcolor="white")


def against_targets(rows: pl.DataFrame, axes: "Axes") -> None:
    ends = [min(rows["target"]) - 1, max(rows["target"]) + 1]
    axes.plot(ends, ends, "--", color=GREY, linewidth=1, label="exact")
    # An ACY near the target year after which the past tense returns (a spike) is a miss. It is
    # marked separately, since on the diagonal it would look like a success.
    is_near = (pl.col("acy") - pl.col("target")).abs() <= 1
    rows = rows.with_columns(is_spike=is_near & (pl.col("hold").fill_null(0) <= STEP_HOLD))
    both_years(axes, rows["target"], rows)
    if len(spikes := rows.filter("is_spike")["target"]):
        look: dict[str, Any] = {"transform": axes.get_xaxis_transform(), "color": BLUE}
        axes.plot(spikes, [0.02] * len(spikes), "|", label=f"only a spike ({len(spikes)})", **look)


def heat_maps(
    maps: Mapping[str, pl.DataFrame],
    value: str,
    names: Mapping[int, str],
    label: str,
    limits: Sequence[float],
) -> "Figure":
    """Stacked layer-by-token heat maps with one colour scale. `names` labels the positions."""
    figure = blank_figure(fitted=True, height=max(3.6, len(maps) * (0.5 + 0.17 * len(names))))
    every = figure.subplots(len(maps), sharex=True, squeeze=False)[:, 0]
    layers = sorted({layer for rows in maps.values() for layer in rows["layer"]})
    for axes, (title, rows) in zip(every, maps.items(), strict=True):
        found = {
            (p, layer): v for p, layer, v in rows.select("position", "layer", value).iter_rows()
        }
        cells = [[found.get((p, layer), float("nan")) for layer in layers] for p in names]
        colours = "RdBu_r" if limits[0] < 0 else "viridis"
        image = axes.imshow(
            cells, colours, aspect="auto", vmin=limits[0], vmax=limits[1], interpolation="none"
        )
        axes.set_title(title, fontsize=9, loc="left")
        axes.set_yticks(range(len(names)), list(names.values()), fontsize=8)
    ticks = range(0, len(layers), max(1, len(layers) // 8))
    every[-1].set_xticks(ticks, [str(layers[tick]) for tick in ticks])
    every[-1].set_xlabel("Layer")
    figure.colorbar(image, ax=every, label=label, aspect=30)
    return figure
