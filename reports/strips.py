"""Forest plot rows (strips): an estimate and its interval, against a shaded reference range."""

from collections.abc import Sequence
from math import ceil, copysign, floor, log10
from typing import NamedTuple

from whatyear.reports.intervals import Estimate


class Strip(NamedTuple):
    """One row of a forest plot. Positions are percentages of the axis's length."""

    name: str
    value_text: str
    band_text: str
    axis_ends: list[str]
    band: list[float]
    value: float | None
    interval: list[float]
    # For each group, such as a model: its name, its value as text, and its position.
    groups: list[tuple[str, str, float]]


def draw_strip(
    name: str,
    value_text: str,
    estimate: Estimate | None,
    *,
    band: tuple[float, float],
    band_text: str,
    span: tuple[float, float],
    is_share: bool,
    groups: Sequence[tuple[str, str, float]] = (),
) -> Strip:
    """Lay out a forest plot row. `span`, the axis range, must include 0, and is padded unless the
    values are proportions."""
    low, high = span if is_share else map(_rounded_outwards, span)
    high = high if high > low else low + 1

    def position(value: float) -> float:
        return round(100 * (min(max(value, low), high) - low) / (high - low), 2)

    return Strip(
        name,
        value_text,
        band_text,
        [format(end, ".0%" if is_share else "zg") for end in (low, high)],
        list(map(position, band)),
        position(estimate.value) if estimate else None,
        list(map(position, (estimate and estimate.interval) or ())),
        [(group, text, position(value)) for group, text, value in groups],
    )


def _rounded_outwards(value: float) -> float:
    """Round an axis limit to one significant digit, at least 5% further from zero."""
    size = 1.05 * abs(value)
    unit = 10.0 ** floor(log10(size or 1))
    return copysign(ceil(size / unit) * unit, value)
