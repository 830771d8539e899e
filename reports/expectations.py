"""Check a run's scores against the bounds in its config's `expect`.

A score is named `<metric>/<row>`, as in `acy/gpt2`, plus ` in <experiment's name>` if the run has
several experiments. A key of `expect` is a metric, for all its rows, or a glob over score names.
"""

import math
from collections import defaultdict
from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass
from fnmatch import fnmatchcase
from pkgutil import resolve_name

import polars as pl

from whatyear.core.errors import InputError
from whatyear.jobs.config.bounds import Bound
from whatyear.jobs.io.documents import suggestion
from whatyear.jobs.store.plan import Plan
from whatyear.jobs.tasks.experiment import Experiment, Sweep
from whatyear.reports.section import Section


@dataclass(frozen=True)
class Expectation:
    """The result of checking one score against the minimum and maximum that the config expects."""

    # The score's name; if a key of `expect` matches no score, that key.
    score: str
    value: float | None
    min: float | None
    max: float | None
    met: bool

    def __str__(self) -> str:
        ends = (("at least", self.min), ("at most", self.max))
        wanted = " and ".join(f"{words} {end:g}" for words, end in ends if end is not None)
        found = "has no value" if self.value is None else f"is {self.value:.6g}"
        return f"{'met' if self.met else 'missed'}: {self.score} {found}; expected {wanted}"


def all_scores(sections: Mapping[str, Section]) -> dict[str, float | None]:
    """Every score by its full name. An undefined score, such as a missing ACY, is None."""
    return {whole: value for _, whole, value in _scores(sections)}


def judge_expectations(plan: Plan, sections: Mapping[str, Section]) -> list[Expectation]:
    judged = []
    for part, config in {**plan.parts, "": plan.config}.items():
        covered = {name: section for name, section in sections.items() if part in ("", name)}
        for key, limits in config.get("expect", {}).items():
            bound = Bound(**limits)
            matched = {
                whole: value
                for name, whole, value in _scores(covered)
                if key in (_metric(name), name, whole)
                or any(fnmatchcase(each, key) for each in (name, whole))
            }
            for score, value in (matched or {key: None}).items():
                judged.append(Expectation(score, value, bound.min, bound.max, bound.holds(value)))
    return judged


def check_expectations(sweep: Sweep) -> None:
    """Refuse an unknown metric before any work starts."""
    for config in (sweep, *sweep.parts().values()):
        metrics = list(map(_metrics_of, config.parts().values())) if config.expect else []
        if None in metrics:
            continue
        known = {metric for names in metrics for metric in names or ()}
        for metric in map(_metric, config.expect):
            if not any(fnmatchcase(each, metric) for each in known):
                hint = suggestion(metric, known) if known else "it has no scores"
                raise InputError(f"expect: {config.experiment} has no score {metric!r}; {hint}")


def _metrics_of(experiment: Experiment) -> set[str] | None:
    """The metrics' names, found by scoring empty tables. None if the names depend on the rows."""

    class Outline(resolve_name(experiment.section) if experiment.section else Section):  # type: ignore[misc]
        def score_columns(self, table: str, names: tuple[str, ...], *by: str) -> dict[str, None]:
            return dict.fromkeys(names)

    config = experiment.model_dump(mode="json")
    with suppress(pl.exceptions.PolarsError, LookupError, ValueError, ZeroDivisionError):
        names = Outline(defaultdict(pl.DataFrame), config, {}, frozenset()).scores()
        if names or Outline.scores is Section.scores:
            return set(map(_metric, names))
    return None


def _scores(sections: Mapping[str, Section]) -> Iterator[tuple[str, str, float | None]]:
    for part, section in sections.items():
        for name, value in section.scores().items():
            is_defined = value is not None and math.isfinite(value)
            yield name, f"{name} in {part}" if part else name, value if is_defined else None


def _metric(name: str) -> str:
    return name.partition("/")[0]
