"""The rules by which a run agrees with each of the paper's findings, or differs."""

from collections.abc import Callable, Mapping

import numpy as np
import polars as pl

from whatyear.reports.cells import interval
from whatyear.reports.sections.cutoffs import stated_year
from whatyear.reports.shares import rounded_dcy, share

# This run's figure, and whether it agrees.
Outcome = tuple[str, bool]
_FEWEST_TO_RESAMPLE, _RESAMPLES = 5, 2000


def _mean(rows: pl.DataFrame, value: pl.Expr | str, pattern: str = ".1%") -> tuple[str, float]:
    """With its 95% bootstrap interval over the rows or, of too few for one, their range."""
    values = rows.select(value).to_series().cast(pl.Float64).drop_nulls().to_numpy()
    if not len(values):
        return "none", float("nan")
    mean, low, high, kind = float(values.mean()), values.min(), values.max(), "range "
    if len(values) >= _FEWEST_TO_RESAMPLE:
        means = np.random.default_rng(0).choice(values, (_RESAMPLES, len(values))).mean(1)
        (low, high), kind = np.quantile(means, (0.025, 0.975)), ""
    spread = f" ({kind}{low:{pattern}} to {high:{pattern}})" * (len(values) > 1)
    return f"{mean:{pattern}}{spread}", mean


def _bounded(
    value: pl.Expr | str, low: float, high: float, pattern: str = ".1%"
) -> Callable[[pl.DataFrame], Outcome]:
    def judge(rows: pl.DataFrame) -> Outcome:
        text, mean = _mean(rows, value, pattern)
        return text, low <= mean <= high

    return judge


def _shares(**wanted: tuple[pl.Expr, float, float]) -> Callable[[pl.DataFrame], Outcome]:
    """Shares of the rows, each with its Wilson interval and the bounds within which it agrees."""

    def judge(rows: pl.DataFrame) -> Outcome:
        columns = (
            each for name, (hit, *_) in wanted.items() for each in share(name, hit.sum(), pl.len())
        )
        [found] = rows.select(columns).to_dicts()
        text = "; ".join(f"{name.replace('_', ' ')} {interval(name)(found)}" for name in wanted)
        return text, all(low <= found[name] <= high for name, (_, low, high) in wanted.items())

    return judge


def _cutoff_error(rows: pl.DataFrame) -> Outcome:
    text, error = _mean(rows, "acy_error", ".2f")
    return f"{text} years, n = {len(rows)}", abs(error - 0.85) <= 1


def _stages(rows: pl.DataFrame) -> Outcome:
    acy = pl.col("acy")
    right = pl.when(stage="stage1").then(acy <= 2022).otherwise(acy >= 2023).fill_null(False)
    return ", ".join(f"{stage} {year}" for stage, year in rows["stage", "acy"].rows()), rows.select(
        right.all()
    ).item()


def _tense_sites(rows: pl.DataFrame) -> Outcome:
    layer, position = pl.col("layer").cast(pl.Float64), pl.col("position")

    def strongest(where: pl.Expr) -> pl.Expr:
        return layer.filter(where).sort_by(pl.col("shift").filter(where)).last()

    sites = rows.group_by("model", "group").agg(
        early=strongest(position == 0), late=strongest(position == position.max())
    )
    (early, _), (late, _) = _mean(sites, "early", ".0f"), _mean(sites, "late", ".0f")
    return f"layer {early} at the year, {late} at the last token", bool(
        (sites["early"] < sites["late"]).all()
    )


def _year_sites(rows: pl.DataFrame) -> Outcome:
    commonest = pl.struct("layer", "sublayer").unique_counts().max() / pl.len()
    text, mean = _mean(rows.group_by("model").agg(commonest.alias("share")), "share", ".0%")
    return f"the commonest strongest sublayer is that of {text} of prompt kinds", mean <= 0.5


def _no_years(rows: pl.DataFrame) -> Outcome:
    (year, _), (spread, std) = _mean(rows, "dcy", ".1f"), _mean(rows, "dcy_std", ".1f")
    return f"DCY {year}, standard deviation {spread}", std <= 1


_miss = (pl.col("acy") - pl.col("target")).abs()
_acy, _dcy = _miss == 0, rounded_dcy() == pl.col("target")
_all, _verdict = pl.lit(True), pl.col("verdict")


def _method(name: str) -> pl.Expr:
    return (
        (pl.col("method") == name)
        & (pl.col("wording") == "trained")
        & pl.col("target").is_not_null()
    )


def _condition(name: str) -> pl.Expr:
    return pl.col("condition") == name


# By finding: the rows that bear on it, and how they are judged.
RULES: Mapping[str, tuple[pl.Expr, Callable[[pl.DataFrame], Outcome]]] = {
    "verb_mass": (_all, _bounded("verb_mass", 0.9, 1)),
    "cutoff_error": (pl.col("acy_error").is_not_null(), _cutoff_error),
    "perplexity_error": (pl.col("error").is_not_null(), _bounded("error", 1.71, 3.71, ".2f")),
    "acy_in_training": ((pl.col("stage") == "stage1").any().over("series"), _stages),
    "dcy_after_tuning": (
        pl.col("kind") == "chat",
        _bounded((pl.col("dcy") - stated_year().fill_null(pl.col("acy"))).abs(), 0, 1, ".1f"),
    ),
    "count_models": (_all, _bounded("cross_entropy", 0, 0.693, ".2f")),
    "events": (pl.col("stated_margin") > 0, _shares(non_past=(pl.col("margin") > 0, 0, 0.5))),
    "facts_base": (
        pl.col("kind") == "base",
        _shares(
            current=(_verdict == "current", 0, 0.2),
            older=(_verdict == "older", 0.5, 1),
            invented=(_verdict == "invented", 0, 1),
        ),
    ),
    "facts_chat": (
        pl.col("kind") == "chat",
        _shares(refused=(_verdict == "refused", 0.3, 1), invented=(_verdict == "invented", 0, 0.2)),
    ),
    "subspace": (_condition("learned"), _bounded("iia_changing", 0.8, 1)),
    "random_subspace": (_condition("random subspace"), _bounded("iia_changing", 0, 0.1)),
    "random_weights": (
        _condition("random model"),
        _bounded((pl.col("iia_changing") + pl.col("iia_keeping")) / 2, 0, 0.6),
    ),
    "numbers": (_condition("numbers as sources"), _bounded("iia_changing", 0.8, 1)),
    "knockouts_acy": ((pl.col("year") == "acy") & (pl.col("layer") > 0), _tense_sites),
    "knockouts_dcy": (pl.col("year") == "dcy", _year_sites),
    "grid": (pl.col("kind") == "chat", _shares(DCY=(_dcy, 0.9, 1), ACY=(_acy, 0, 0.5))),
    "sft_system": (_method("sft-system"), _shares(DCY=(_dcy, 0.8, 1), ACY=(_acy, 0, 0.25))),
    "sft_control": (_method("sft-control"), _shares(DCY=(_dcy, 0.25, 0.75), ACY=(_acy, 0, 0.25))),
    "sft_no_years": (pl.col("method") == "sft-no-years", _no_years),
    "sft_shifted": (_method("sft-shifted"), _shares(DCY=(_dcy, 0.5, 1), ACY=(_acy, 0, 0.25))),
    "rome": (_method("rome"), _shares(DCY=(_dcy, 0.5, 1), ACY=(_acy, 0, 0.25))),
    "memit": (_method("memit"), _shares(ACY_within_6=(_miss <= 6, 0.75, 1), DCY=(_dcy, 0, 0.25))),
}
