"""The paper's findings, and the rules that decide whether a run agrees with them."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from math import inf
from typing import Literal, NamedTuple

import polars as pl

from whatyear.reports.charts import Plot
from whatyear.reports.intervals import FEWEST_VALUES, Estimate, exact_interval, mean_estimate
from whatyear.reports.shares import acy_hits, dcy_hits

Verdict = Literal["agrees", "differs", "inconclusive", "no verdict", "not run"]


@dataclass(frozen=True)
class Share:
    """A success rate with its Clopper-Pearson interval. A null outcome counts as a failure."""

    # Whether a row is a hit; if `trials` is given, the row's number of hits.
    value: pl.Expr
    trials: pl.Expr | None = None
    # Rows equal in these columns are repeats, and count once towards the interval's sample size.
    per: tuple[str, ...] = ()

    def counts(self, rows: pl.DataFrame) -> tuple[float, int]:
        trials = pl.len() if self.trials is None else self.trials.sum()
        hits, total = rows.select(hits=self.value.sum(), trials=trials).row(0)
        return hits, total

    def estimate(self, rows: pl.DataFrame, *, is_census: bool = False) -> Estimate | None:
        hits, trials = self.counts(rows)
        if not trials:
            return None
        n = rows.n_unique(self.per) if self.per else trials
        return Estimate(hits / trials, exact_interval(hits * n / trials, n), n)


@dataclass(frozen=True)
class Mean:
    """The mean over groups of rows, such as models, of each group's mean."""

    value: pl.Expr
    per: tuple[str, ...] = ("model",)

    def estimate(self, rows: pl.DataFrame, *, is_census: bool = False) -> Estimate | None:
        """The mean and its interval, of zero width if `is_census` (the paper's own models ran)."""
        valued = rows.select(*self.per, value=self.value)
        groups = valued.group_by(self.per, maintain_order=True).agg(pl.mean("value"))
        if not (values := groups["value"].drop_nulls().to_list()):
            return None
        mean, interval, n = mean_estimate(values)
        if is_census:
            interval = (mean, mean)
        elif valued["value"].dtype == pl.Boolean and n >= FEWEST_VALUES:
            interval = exact_interval(sum(values), n)
        return Estimate(mean, interval, n)


def share_of(hits: pl.Expr, trials: pl.Expr | None = None, *, per: Sequence[str] = ()) -> Share:
    return Share(hits, trials, tuple(per))


def mean_of(value: pl.Expr | str, *per: str) -> Mean:
    """The mean of `value` over models, or over the groups given by the columns in `per`."""
    return Mean(pl.col(value) if isinstance(value, str) else value, per or ("model",))


@dataclass(frozen=True)
class Criterion:
    """One measure, and the bounds within which it agrees with the paper."""

    # The measure's column heading. `{hold_years}` is replaced by the run's `acy.hold_years`: the
    # number of years after the ACY in which the tense is checked to stay non-past.
    name: str
    measure: Share | Mean
    at_least: float = -inf
    at_most: float = inf
    is_share: bool = True

    def band(self) -> str:
        pattern = ".0%" if self.is_share else ".3g"
        low, high = format(self.at_least, pattern), format(self.at_most, pattern)
        if self.at_least == -inf:
            return f"at most {high}"
        return f"at least {low}" if self.at_most == inf else f"{low} to {high}"

    def rule(self) -> str:
        return f"{self.name}: {self.band()}"

    def verdict(self, estimate: Estimate | None) -> Verdict:
        if estimate is None or estimate.interval is None:
            return "inconclusive"
        low, high = estimate.interval
        if self.at_least <= low and high <= self.at_most:
            return "agrees"
        return "differs" if high < self.at_least or self.at_most < low else "inconclusive"

    def describe(self, estimate: Estimate | None) -> str:
        """The value with its interval and n."""
        if estimate is None:
            return "none"
        value, interval, n = estimate
        if interval is None:
            spread = "no interval, "
        elif interval[0] == interval[1]:
            spread = "the paper's own, "
        else:
            spread = "{} to {}, ".format(*map(self.number, interval))
        return f"{self.number(value)} ({spread}n = {n})"

    def number(self, value: float) -> str:
        """Format a value with enough digits that it does not round to one of the bounds."""
        bounds = [bound for bound in (self.at_least, self.at_most) if bound != value]
        texts = ((self._text(value, n), [self._text(b, n) for b in bounds]) for n in range(1, 9))
        return next((text for text, others in texts if text not in others), str(value))

    def _text(self, value: float, digits: int) -> str:
        return f"{value:z.{digits}%}" if self.is_share else f"{value:z.{digits + 1}f}"


class LeftOut(NamedTuple):
    """Rows to show but exclude when testing a paper's claim. If all are, there is no verdict."""

    # Why the rows are excluded, as a phrase to follow "Left out:", such as "the model has no ACY".
    reason: str
    rows: pl.Expr


@dataclass(frozen=True)
class Finding:
    name: str
    # The paper's result, with a remark if it was measured differently from ours.
    paper: str
    # The name of the experiment's result table on which the paper's claim is tested.
    table: str
    criteria: Sequence[Criterion]
    # Selects the table's rows that are evidence for the finding.
    rows: Callable[[pl.DataFrame], pl.DataFrame] = lambda table: table
    # What a run must include to test this claim; shown as "It needs ..." if no rows qualify.
    needs: str = "a model whose units are all done"
    # Regular expressions for the paper's models and data. A run on others is an "analogue", not a
    # replication. None if the paper's prompts or its full list of models are not known.
    papers_models: str | None = None
    papers_data: str = ""
    # What the paper found, as one plain sentence.
    claim: str = ""
    left_out: Sequence[LeftOut] = ()
    # The report breaks success rates down by these columns. A `Mean` uses its own `per` instead.
    by: Sequence[str] = ("model",)
    # Columns that identify a row in the report, shown beside the columns that the criteria read.
    shows: Sequence[str] = ()
    # Extra figures of the rows that test the claim. Each criterion already gets a forest plot.
    plots: Callable[[pl.DataFrame], Iterable[Plot]] = lambda rows: ()

    def rule(self) -> str:
        return sentence("; ".join(criterion.rule() for criterion in self.criteria))

    def with_hold_years(self, years: str) -> "Finding":
        named = [replace(c, name=c.name.replace("{hold_years}", years)) for c in self.criteria]
        return replace(self, criteria=named)

    def judge(
        self, rows: pl.DataFrame, *, is_papers_own: bool
    ) -> tuple[list[Estimate | None], Verdict]:
        """Each criterion's estimate, and the worst of their verdicts."""
        estimates = [each.measure.estimate(rows, is_census=is_papers_own) for each in self.criteria]
        verdicts = set(map(Criterion.verdict, self.criteria, estimates, strict=True))
        worst: tuple[Verdict, ...] = ("differs", "inconclusive", "agrees")
        return estimates, next(verdict for verdict in worst if verdict in verdicts)


def capitalised(text: str) -> str:
    return text[:1].upper() + text[1:]


def sentence(text: str) -> str:
    return capitalised(text if text.endswith((".", "?")) else f"{text}.")


def where(*conditions: pl.Expr, **equal: object) -> Callable[[pl.DataFrame], pl.DataFrame]:
    return lambda table: table.filter(*conditions, **equal)


# A regular expression for the models on which the paper measured most of its results.
OLMO_2 = "allenai/OLMo-2-(0425-1B|1124-7B)"


def acy_matches(at_least: float = -inf, at_most: float = inf, *, within: int = 0) -> Criterion:
    name = f"is within \u00b1{within}" if within else "matches"
    hits = share_of(acy_hits(within), per=["target"])
    return Criterion(f"targets where the ACY {name} and holds", hits, at_least, at_most)


def dcy_matches(at_least: float = -inf, at_most: float = inf) -> Criterion:
    hits = share_of(dcy_hits(), per=["target"])
    return Criterion("targets where the DCY matches", hits, at_least, at_most)
