"""Every 95% interval that a report gives: of a share, of a mean, and of a paired difference."""

from collections.abc import Sequence
from functools import cache
from math import sqrt
from statistics import NormalDist, fmean, stdev
from typing import NamedTuple

import numpy as np

# The smallest sample that gets an interval: five values all fall on one side of their median by
# chance more than 5% of the time.
FEWEST_VALUES = 6
_TAIL = 0.025
_GRID_POINTS, _GRID_DEVIATIONS = 8000, 16


class Estimate(NamedTuple):
    value: float
    # The 95% interval, or None if the values are too few or too alike to give one.
    interval: tuple[float, float] | None
    n: int


def exact_interval(hits: float, trials: float) -> tuple[float, float]:
    """The Clopper-Pearson interval of a share, which covers at least 95% at any sample size."""
    misses = trials - hits
    low = _beta_quantile(_TAIL, hits, misses + 1) if hits >= 1 else 0.0
    high = _beta_quantile(1 - _TAIL, hits + 1, misses) if misses >= 1 else 1.0
    return low, high


def mean_estimate(values: Sequence[float]) -> Estimate:
    """A mean with Student's t interval. Equal values show no spread, and so give no interval."""
    mean, count = fmean(values), len(values)
    if count < FEWEST_VALUES or np.allclose(values, mean, rtol=1e-9, atol=1e-12):
        return Estimate(mean, None, count)
    # Student's t is a transformed symmetric beta distribution.
    beta = _beta_quantile(1 - _TAIL, (count - 1) / 2, (count - 1) / 2)
    t = (beta - 0.5) * sqrt((count - 1) / (beta * (1 - beta)))
    reach = t * stdev(values) / sqrt(count)
    return Estimate(mean, (mean - reach, mean + reach), count)


def paired_difference(before: Sequence[float], after: Sequence[float]) -> Estimate:
    """The mean of `after - before`, measured on the same items in the same order.

    Values that are all 0 or 1 (or booleans) get Bonett and Price's interval for paired shares.
    Any others get Student's t interval.
    """
    changes = [float(second) - float(first) for first, second in zip(before, after, strict=True)]
    if len(changes) < FEWEST_VALUES or not {*before, *after} <= {0, 1}:
        return mean_estimate(changes)
    total = len(changes) + 2
    gained, lost = ((changes.count(change) + 1) / total for change in (1, -1))
    centre, mean = gained - lost, fmean(changes)
    reach = NormalDist().inv_cdf(1 - _TAIL) * sqrt((gained + lost - centre**2) / total)
    return Estimate(mean, (max(centre - reach, -1), min(centre + reach, 1)), len(changes))


@cache
def _beta_quantile(share: float, a: float, b: float) -> float:
    """A quantile of the beta distribution, by integrating its density; `a` and `b` are at least 1.

    SciPy has this function, but where SciPy is installed, transformers and nltk import it, which
    slows the start of every worker.
    """
    mean = a / (a + b)
    reach = _GRID_DEVIATIONS * sqrt(mean * (1 - mean) / (a + b + 1))
    edges = np.linspace(max(mean - reach, 0), min(mean + reach, 1), _GRID_POINTS + 1)
    middles = (edges[1:] + edges[:-1]) / 2
    log_density = (a - 1) * np.log(middles) + (b - 1) * np.log1p(-middles)
    mass = np.concatenate([[0], np.exp(log_density - log_density.max()).cumsum()])
    return float(np.interp(share * mass[-1], mass, edges))
