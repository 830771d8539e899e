"""Proportions as polars columns, with their exact (Clopper-Pearson) 95% intervals."""

from functools import partial

import polars as pl

from whatyear.core.protocol import STEP_HOLD
from whatyear.reports.intervals import exact_interval


def share(name: str, hits: pl.Expr, trials: pl.Expr, n: pl.Expr | None = None) -> list[pl.Expr]:
    """The proportion `hits / trials` as column `name`, with its 95% interval's two ends.

    Where trials repeat the same items, `n` counts the items, and is the interval's sample size.
    """
    n = trials if n is None else n
    counts = pl.struct(hits=hits.cast(pl.Float64) * n / trials, trials=n)
    ends = (
        counts.map_batches(partial(_ends, side), pl.Float64, is_elementwise=True).alias(name + end)
        for side, end in enumerate(("_low", "_high"))
    )
    return [(hits / trials).alias(name), *ends]


def _ends(side: int, counts: pl.Series) -> pl.Series:
    ends = [
        exact_interval(hits, trials)[side] if trials and hits is not None else None
        for hits, trials in counts.struct.unnest().iter_rows()
    ]
    return pl.Series(ends, dtype=pl.Float64)


def rounded_dcy() -> pl.Expr:
    """The DCY to the nearest year, with halves rounded up."""
    return (pl.col("dcy") + 0.5).floor()


def acy_hits(within: int = 0) -> pl.Expr:
    """Whether the ACY is `within` years of the target year, and the tense then stays non-past."""
    is_near = (pl.col("acy") - pl.col("target")).abs() <= within
    return (is_near & (pl.col("hold") > STEP_HOLD)).fill_null(False)


def dcy_hits() -> pl.Expr:
    return (rounded_dcy() == pl.col("target")).fill_null(False)
