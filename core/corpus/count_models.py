"""N-gram and co-occurrence baselines for each year's tense, and an LM's distance from them."""

from math import log

import polars as pl

# Each count model's additive (Laplace) smoothing constant.
SMOOTHING = {"ngram": 1, "cooccurrence": 0}
UNIFORM_CROSS_ENTROPY = log(2)
_PAST, _NON_PAST = pl.col("past"), pl.col("non_past")


def count_curves(counts: pl.DataFrame, min_evidence: int) -> pl.DataFrame:
    """Per corpus, count model and year with enough verbs, the share that is non-past."""
    return pl.concat(
        counts.select(
            "corpus",
            method=pl.lit(method),
            year="year",
            past=f"{method}_past",
            non_past=f"{method}_non_past",
        )
        .filter(min_evidence <= _PAST + _NON_PAST)
        .with_columns(share_non_past=(_NON_PAST + alpha) / (_PAST + _NON_PAST + 2 * alpha))
        for method, alpha in SMOOTHING.items()
    )


def count_acys(corpora: pl.DataFrame, curves: pl.DataFrame) -> pl.DataFrame:
    """The ACY of each corpus and count model, with a row even if no year has enough evidence."""
    crossed = _PAST < _NON_PAST
    status = pl.when(crossed.first()).then(pl.lit("already_non_past")).when(crossed.any())
    crossings = curves.group_by("corpus", "method").agg(
        acy=pl.when(~crossed.first()).then(pl.col("year").filter(crossed).first()),
        acy_status=status.then(pl.lit("crossed")).otherwise(pl.lit("never_crossed")),
        years=pl.len(),
    )
    return (
        corpora.select("corpus")
        .join(pl.DataFrame({"method": list(SMOOTHING)}), how="cross")
        .join(crossings, ["corpus", "method"], "left", maintain_order="left")
        .with_columns(pl.col("acy_status").fill_null("no_evidence"), pl.col("years").fill_null(0))
    )


def cross_entropies(margins: pl.DataFrame, curves: pl.DataFrame) -> pl.DataFrame:
    """Mean cross-entropy of the LMs' tense log-odds (`margins`) against the corpus's, in nats."""
    # With margin m, the LM's log-probabilities are m - softplus(m) and -softplus(m).
    margin = pl.col("margin")
    entropy = margin.exp().log1p() - pl.col("share_non_past") * margin
    return (
        margins.select("model", "year", "margin")
        .join(curves, "year", maintain_order="left")
        .group_by("model", "corpus", "method")
        .agg(years=pl.len(), cross_entropy=entropy.mean(), baseline=pl.lit(UNIFORM_CROSS_ENTROPY))
        .sort("model", "corpus", "method")
    )
