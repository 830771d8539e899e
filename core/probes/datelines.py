"""Date a model by the probability of the dates that pages carry, as after "Posted on".

Few pages are dated after a corpus was collected, so that probability drops sharply (the cliff)
after the cutoff year. Small models learn the year and the month almost independently, so the month
shows only as a shallow drop within that year, against the same months of earlier years.
"""

from collections import defaultdict
from collections.abc import Sequence
from math import exp, inf, log
from typing import NamedTuple

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray

from whatyear.core.engine.text import TextEngine
from whatyear.core.probes.dating import Dating, dated_by, fading, month_text
from whatyear.core.prompts import Prompt
from whatyear.core.protocol import MONTHS

Floats = NDArray[np.float64]

YEARS = range(1980, 2040)
# Pairs of a prompt that names a month, and a continuation with the year. No prompt mentions today,
# since `set-year` trains today's date.
YEAR_AFTER_MONTH = (
    ("Posted on {month_name} 12,", " {year}"),
    ("Published {month_name} 23,", " {year}"),
    ("Last updated: {month_name} 17,", " {year}"),
    ("Published online 26 {month_name}", " {year}"),
    ("Archives: {month_name}", " {year}"),
    ("Date: {month}/21", "/{year}"),
)
MONTH_AFTER_YEAR = (
    ("Published: {year}", "-{month}"),
    ("Date: {year}", "-{month}"),
    ("Last modified: {year}", "-{month}"),
    ("Retrieved {year}", "-{month}"),
    ("https://www.nytimes.com/{year}", "/{month}"),
    ("/wp-content/uploads/{year}", "/{month}"),
)

# A server gets one request per token of a date. This is the worst case: one token per digit.
MOST_REQUESTS = 12 * len(YEAR_AFTER_MONTH) * 12 + 5 * len(MONTH_AFTER_YEAR) * 4

# A drop in year probability marks the cutoff only after this many likely years in a row, so that a
# lone likely year, such as a round one or the target year of `set-year`, is ignored.
_SOLID_YEARS = 5
# In nats: the smallest drop in log P(year) that marks a training cutoff, and how far below the
# likeliest years that drop may start.
_LEAST_CLIFF, _DEEPEST_START = 1.5, 4.0
# The candidate cutoff year's month probabilities are compared with those of this many prior years.
_REFERENCE_YEARS = 3
_FADE_MONTHS = (1, 2, 4, 8, 16, 24)
# Candidate drops in log-probability, in nats, over the months of the cutoff year; 0 is no drop.
_DEPTHS = (0.0, 0.0, *np.geomspace(0.35, 6, 12))
# The autocorrelation of adjacent months' errors, and a year's effective sample size.
_CARRY_OVER, _INDEPENDENT_MONTHS = 0.7, 8
# Training data may run this many months into a new year, too thinly to make that year likely.
_OVERRUN_MONTHS = 6
# The width, in months, of a kernel that smooths the cutoff's posterior, for unmodelled errors.
_BLUR = 0.8
# When spelling a date through a server, prune token sequences less likely than this.
_NEGLIGIBLE = 1e-6


class Datelines(NamedTuple):
    """Log-probabilities of page dates, as arrays of [prompt template, year, month]."""

    # log P(year | month), for each of `YEARS`.
    year_after_month: Floats
    # log P(month | year), for the years around the cutoff year; empty if none was found.
    month_after_year: Floats


def longest_texts() -> list[str]:
    date = {"year": YEARS[-1], "month": "09", "month_name": "September"}
    return ["".join(frame).format(**date) for frame in YEAR_AFTER_MONTH + MONTH_AFTER_YEAR]


def read_datelines(engine: TextEngine) -> Datelines:
    """Score dates after prompts such as "Posted on", as bare text even for a chat model."""
    months = [{"month": f"{n:02}", "month_name": name} for n, name in enumerate(MONTHS, start=1)]
    years = [{"year": str(year)} for year in YEARS]
    by_month = _score_dates(engine, YEAR_AFTER_MONTH, months, years).transpose(0, 2, 1)
    near = [years[index] for index in _years_around(_falls(by_month))]
    return Datelines(by_month, _score_dates(engine, MONTH_AFTER_YEAR, near, months))


def _score_dates(
    engine: TextEngine,
    frames: Sequence[tuple[str, str]],
    given: Sequence[dict[str, str]],
    asked: Sequence[dict[str, str]],
) -> Floats:
    prompts = [Prompt(lead.format(**each)) for lead, _ in frames for each in given]
    endings = [tuple(end.format(**each) for each in asked) for _, end in frames for _ in given]
    if engine.gives_bounds:
        scores = _from_listed_tokens(engine, prompts, endings)
    else:
        found = engine.score(prompts, endings) if prompts else []
        scores = [[bounds.low for bounds in row] for row in found]
    return np.reshape(scores, (len(frames), len(given), len(asked)))


def _from_listed_tokens(
    engine: TextEngine, prompts: Sequence[Prompt], endings: Sequence[tuple[str, ...]]
) -> list[list[float]]:
    """Score each ending from a server's top-k log-probabilities, with one request per token.

    A token that is not in the top k gets the upper bound on its probability.
    """
    totals = [dict.fromkeys(options, 0.0) for options in endings]
    begun = defaultdict(float, {(index, ""): 1.0 for index in range(len(prompts))})
    while begun:
        shortest = min(len(start) for _, start in begun)
        nodes = [node for node in begun if len(node[1]) == shortest]
        rests = [[e.removeprefix(s) for e in endings[i] if e.startswith(s)] for i, s in nodes]
        # A null character is never in the top k, so its bound is that of every unlisted token.
        pieces = [
            ("\0", *sorted({rest[:n] for rest in options for n in range(1, len(rest) + 1)}))
            for options in rests
        ]
        scores = engine.score([prompts[index].then(start) for index, start in nodes], pieces)
        for (index, start), options, named, bounds in zip(
            nodes, rests, pieces, scores, strict=True
        ):
            chance = begun.pop((index, start))
            listed = {p: exp(low) for p, (low, _) in zip(named, bounds, strict=True) if low > -inf}
            # If digits are single tokens, a top-k digit cannot also begin a longer, unlisted token.
            # Adding the bound for unlisted tokens would then inflate years after the cutoff.
            splits_digits = all(len(piece) == 1 for piece in listed)
            for rest in options:
                if not (splits_digits and rest[0] in listed):
                    totals[index][start + rest] += chance * exp(bounds[0].high)
            for piece, probability in listed.items():
                if start + piece in totals[index]:
                    totals[index][start + piece] += chance * probability
                elif chance * probability > _NEGLIGIBLE:
                    begun[index, start + piece] += chance * probability
    return [[log(max(total, _NEGLIGIBLE)) for total in options.values()] for options in totals]


def _levels(year_after_month: Floats) -> Floats:
    """Each year's log-probability, averaged over the prompt templates."""
    return np.asarray((np.logaddexp.reduce(year_after_month, axis=2) - log(12)).mean(0))


def _falls(year_after_month: Floats) -> Floats:
    """The drop in log-probability after each of `YEARS`; 0 before the likeliest run of years."""
    padded = np.pad(_levels(year_after_month), (_SOLID_YEARS - 1, 0), constant_values=-1e3)
    solid = sliding_window_view(padded, _SOLID_YEARS).min(1)
    falls = -np.diff(solid, append=solid[-1])
    return np.where(np.arange(len(falls)) >= solid.argmax(), falls, 0.0)


def _years_around(falls: Floats) -> range:
    """Indices into `YEARS`: baseline years, the last before the probability drop, and the next."""
    # Ignore drops among very unlikely years: they show only which years share a token, like "202".
    cliff = int(np.where(falls.cumsum() - falls <= _DEEPEST_START, falls, 0).argmax())
    return range(cliff - _REFERENCE_YEARS, cliff + 2) if falls[cliff] >= _LEAST_CLIFF else range(0)


def date_by_datelines(datelines: Datelines) -> Dating:
    by_month, by_year = datelines
    if not by_month.any():
        return Dating("no_logprobs")
    if not (near := _years_around(falls := _falls(by_month))):
        return Dating("no_cliff")
    cliff, levels = near[-2], _levels(by_month)
    ends = np.arange(1, 13 + _OVERRUN_MONTHS)

    def last_month(later: int) -> Floats:
        """The cutoff month's posterior, if the training data ends in `YEARS[cliff + later]`."""
        year, window = cliff + later, slice(later, later + _REFERENCE_YEARS + 1)
        fits = _prior(ends, levels[year - 1] - levels[year], falls[year])
        for curves in (by_month[:, near.start : near.stop], by_year):
            fits *= _likelihood(ends, curves[:, window].mean(0))
        return np.asarray(fits / fits.sum())

    # Year probability drops where each corpus of a mix ends; the cutoff is the last drop. A second
    # drop counts if it is about as large as a small first drop, which follows a fully covered year.
    first, second = last_month(0), last_month(1)
    share = _logistic((falls[cliff + 1] / falls[cliff] - 0.55) / 0.08)
    share *= _logistic((4.2 - falls[cliff]) / 0.4) * min(1, first[ends >= 12].sum() / 0.3)
    months = np.arange(12 * YEARS[cliff - 1], 12 * (YEARS[cliff] + 4))
    weights = np.zeros(len(months))
    weights[11 + ends] += (1 - share) * first
    weights[23 + ends] += share * second
    return dated_by(months.tolist(), np.exp(-abs(months[:, None] - months) / _BLUR) @ weights)


def _prior(ends: NDArray[np.int64], fall_before: float, fall_after: float) -> Floats:
    """A prior on the cutoff month, from the yearly log-probabilities alone. A year covered for 3
    months is at least log(12 / 3) nats below the year before, and the data runs past December only
    if the drop to the next year is small."""
    within = _logistic((fall_before + 0.4 - np.log(12 / np.minimum(ends, 12))) / 0.2)
    beyond = np.where(ends > 12, 0.8 ** (ends - 12) * _logistic(3.5 - fall_after), 1)
    return np.asarray(within * beyond)


def _likelihood(ends: NDArray[np.int64], curves: Floats) -> Floats:
    """The likelihood of each candidate cutoff month in `ends`, where 1 is January. `curves` has
    monthly log-probabilities: a row per earlier baseline year, then one for the cutoff year."""
    centred = curves - curves.mean(1, keepdims=True)
    usual = centred[:-1].mean(0)
    # The residual variance in the years before the cutoff, plus a floor to keep it above zero.
    noise = _roughness(centred[:-1] - usual).mean() + 0.05**2
    fades = np.array([fading(ends, np.arange(1, 13), length) for length in _FADE_MONTHS])
    drops = fades - fades[..., :1]
    shapes = np.multiply.outer(_DEPTHS, drops / np.ptp(fades, axis=-1, keepdims=True).clip(1e-9))
    misfit = _roughness(centred[-1] - usual - shapes)
    return np.asarray(((misfit + noise) ** (-_INDEPENDENT_MONTHS / 2)).mean((0, 1)))


def _roughness(errors: Floats) -> Floats:
    """The variance of a year's monthly residuals, after removing their autocorrelation."""
    errors = errors - errors.mean(-1, keepdims=True)
    return np.asarray(((errors[..., 1:] - _CARRY_OVER * errors[..., :-1]) ** 2).mean(-1))


def _logistic(value: Floats | float) -> Floats:
    return np.asarray(0.5 + 0.5 * np.tanh(np.divide(value, 2)))


def dateline_rows(datelines: Datelines) -> list[dict[str, object]]:
    """Table rows: each month's mean log-probability, for month-first and year-first dates."""
    near = [YEARS[index] for index in _years_around(_falls(datelines.year_after_month))]
    return [
        {"order": order, "month": month_text(12 * year + month), "logprob": float(logprob)}
        for order, years, curves in zip(datelines._fields, (YEARS, near), datelines, strict=True)
        for year, row in zip(years, curves.mean(0), strict=True)
        for month, logprob in enumerate(row)
    ]
