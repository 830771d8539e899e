"""The result type of all training-cutoff estimators, and arithmetic on YYYY-MM months."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

# The nominal coverage of a cutoff's interval.
COVERAGE = 0.9
_WITHOUT_A_MONTH = {
    "before": "before the quiz",
    "after": "after the quiz",
    "no_logprobs": "no log-probabilities",
    "already_non_past": "non-past throughout",
    "moved": "withheld",
}


class Dating(NamedTuple):
    """An estimated training cutoff and its interval; `month` is None unless `status` is "dated"."""

    status: str
    month: str | None = None
    low: str | None = None
    high: str | None = None

    def __str__(self) -> str:
        if self.month is None:
            return _WITHOUT_A_MONTH.get(self.status, self.status.replace("_", " "))
        if self.low is None and self.high is None:
            return self.month
        ends = f"{self.low or 'before the quiz'} to {self.high or 'after the quiz'}"
        return f"{self.month} ({COVERAGE:.0%} interval: {ends})"


def month_number(month: str) -> int:
    """Months since January of the year 0."""
    return 12 * int(month[:4]) + int(month[5:]) - 1


def month_text(number: int) -> str:
    return f"{number // 12}-{number % 12 + 1:02}"


def in_years(month: str | None) -> float | None:
    """The start of the month as a decimal year, whose whole part is the calendar year."""
    return None if month is None else month_number(month) / 12


def dated_by(months: Sequence[int], weights: NDArray[np.float64]) -> Dating:
    """The median and the central interval of a distribution over ascending month numbers."""
    tail = (1 - COVERAGE) / 2
    places = np.searchsorted(np.cumsum(weights) / weights.sum(), [0.5, tail, 1 - tail])
    return Dating("dated", *(month_text(months[place]) for place in places.tolist()))


def fading(ends: NDArray[np.int64], months: NDArray[np.int64], length: int) -> NDArray[np.float64]:
    """Data coverage as [cutoff, month]: 1, falling linearly over `length` months to 0 after it."""
    return np.asarray(np.clip((ends[:, None] + 1 - months) / length, 0, 1))
