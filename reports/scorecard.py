"""Test each claim of the paper against a run's results, and give a verdict on it."""

import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from pkgutil import resolve_name

import polars as pl

from whatyear.core.protocol import AcyProbe
from whatyear.jobs.tasks.experiment import EXPERIMENTS, find_experiment
from whatyear.reports.findings import Finding, LeftOut, Verdict, sentence
from whatyear.reports.intervals import Estimate
from whatyear.reports.section import Section

REASON = "left_out_because"
_MADE_UP = "the data is made up, so it says nothing about the paper"
_ANALOGUE = "the paper's own models and data were run, and only those are judged"
_COLUMNS = {
    **dict.fromkeys(("finding", "paper", "this_run", "verdict", "rule"), str),
    "analogue": bool,
    "n": int,
    # The experiment, and its result table, from which the verdict was computed.
    "part": str,
    "table": str,
}


@dataclass(frozen=True)
class Judgement:
    finding: Finding
    verdict: Verdict
    # Why there is no verdict.
    reason: str = ""
    part: str | None = None
    is_analogue: bool | None = None
    # An estimate for each of the finding's criteria, computed from `rows` only.
    estimates: Sequence[Estimate | None] = ()
    rows: pl.DataFrame = field(default_factory=pl.DataFrame)
    # The result rows excluded from the verdict, each with the reason for its exclusion.
    left_out: pl.DataFrame = field(default_factory=pl.DataFrame)
    # How many years after the ACY are checked to stay non-past; "5 or 10" if experiments differ.
    hold_years: str = ""

    def this_run(self) -> str:
        pairs = zip(self.finding.criteria, self.estimates, strict=False)
        figures = "; ".join(f"{each.name}: {each.describe(estimate)}" for each, estimate in pairs)
        return " ".join(filter(None, (self.reason, figures)))


def judgements(sections: Mapping[str, Section]) -> list[Judgement]:
    return [
        _judged(
            finding, name, {p: s for p, s in sections.items() if s.config["experiment"] == name}
        )
        for name, finding in _findings(sections)
    ]


def scorecard(judged: Sequence[Judgement]) -> pl.DataFrame:
    rows = [
        {
            "finding": each.finding.name,
            "paper": each.finding.paper,
            "this_run": each.this_run(),
            "verdict": each.verdict,
            "rule": each.finding.rule(),
            "analogue": each.is_analogue,
            "n": min((estimate.n for estimate in each.estimates if estimate), default=None),
            "part": each.part,
            "table": None if each.part is None else each.finding.table,
        }
        for each in judged
    ]
    return pl.DataFrame(rows, _COLUMNS)


def _findings(sections: Mapping[str, Section]) -> Iterator[tuple[str, Finding]]:
    """The paper's claims that each built-in experiment tests, and those of the run's plug-ins."""
    shipped = {name: find_experiment(name).section for name in EXPERIMENTS.shipped}
    kinds = {name: resolve_name(section) for name, section in shipped.items() if section}
    kinds |= {section.config["experiment"]: section for section in sections.values()}
    return ((name, finding) for name, kind in kinds.items() for finding in kind.findings)


def _judged(finding: Finding, experiment: str, sections: Mapping[str, Section]) -> Judgement:
    probes = [section.config.get("acy") or {} for section in sections.values()] or [{}]
    windows = dict.fromkeys(str(each.get("hold_years", AcyProbe.hold_years)) for each in probes)
    finding = finding.with_hold_years(hold_years := " or ".join(windows))
    found = {part: _with_reasons(finding, section) for part, section in sections.items()}
    if not (parts := [part for part, rows in found.items() if len(rows)]):
        needed = f"{finding.needs}, in" if sections else "the experiment"
        return Judgement(finding, "not run", f"It needs {needed} {experiment}.")
    evidence = pl.concat([found[part] for part in parts], how="diagonal_relaxed")
    is_papers_own = bool(evidence["is_papers_own"].any())
    if is_papers_own:
        other = pl.when(~pl.col("is_papers_own")).then(pl.lit(_ANALOGUE))
        evidence = evidence.with_columns(pl.coalesce(REASON, other))
    rows, left_out = evidence.filter(pl.col(REASON).is_null()), evidence.drop_nulls(REASON)
    reason = ""
    if len(rows):
        estimates, verdict = finding.judge(rows, is_papers_own=is_papers_own)
    else:
        # Every row was excluded, so give no verdict, but still show the excluded rows' estimates.
        rows, left_out, verdict = left_out, rows, "no verdict"
        estimates, _ = finding.judge(rows, is_papers_own=False)
        reason = sentence("; ".join(rows[REASON].unique(maintain_order=True)))
    return Judgement(
        finding, verdict, reason, parts[0], not is_papers_own, estimates, rows, left_out, hold_years
    )


def _with_reasons(finding: Finding, section: Section) -> pl.DataFrame:
    """The rows that bear on a paper's claim, each with the first reason to exclude it, if any."""
    rows, rules = section.evidence(finding), [LeftOut(_MADE_UP, section.is_made_up())]
    reasons = (pl.when(r.rows).then(pl.lit(r.reason)) for r in [*rules, *finding.left_out])
    return rows.with_columns(pl.coalesce(reasons).alias(REASON)).with_columns(
        is_papers_own=pl.col(REASON).is_null() & _is_papers_own(finding, section, rows)
    )


def _is_papers_own(finding: Finding, section: Section, rows: pl.DataFrame) -> pl.Expr:
    if finding.papers_models is None or not re.search(finding.papers_data, str(section.config)):
        return pl.lit(False)
    if "model" not in rows.columns:
        return pl.lit(True)
    models = section.models.values()
    names = [m.name for m in models if re.match(finding.papers_models, m.source) and not m.update]
    return pl.col("model").is_in(names)
