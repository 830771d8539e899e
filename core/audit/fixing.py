"""Search for the wording and the placement of the date that a model follows best."""

from collections.abc import Sequence
from statistics import fmean
from typing import NamedTuple

from whatyear.core.audit.asking import Auditor
from whatyear.core.audit.deployment import PLAIN_LINE, YEAR_FIRST_LINE, Condition, Placement
from whatyear.core.audit.tasks import AuditTask

# Candidate date lines for the prompt. Each has the whole date, since some tasks need the day.
WORDINGS = (
    PLAIN_LINE,
    YEAR_FIRST_LINE,
    f"{PLAIN_LINE} This year is {{year}}, last year was {{year-1}}, and next year is {{year+1}}.",
    f"It is now {{year}}, which is later than your training data. {PLAIN_LINE} "
    "Use {year} in every search, date and calculation.",
)
# Where the date line may go in the chat. The first wins a tie, so the easiest to deploy lead.
PLACEMENTS: tuple[Placement, ...] = (
    "system end",
    "system start",
    "before request",
    "after request",
)


class Trial(NamedTuple):
    line: str
    placement: Placement
    judged_by: str
    tasks: int
    # The mean probability of the right date after the prefill, or the share of replies that pass.
    score: float


def search(
    auditor: Auditor,
    tasks: Sequence[AuditTask],
    wordings: Sequence[str],
    placements: Sequence[Placement],
) -> list[Trial]:
    """Score each wording of the date line in the first position, then the best in the others."""
    trials = [_trial(auditor, tasks, line, placements[0]) for line in wordings]
    best = max(trials, key=lambda trial: trial.score).line
    has_system = auditor.deployment.has_system_prompt()
    # With no system prompt, "system start" and "system end" give the same prompt.
    others = [p for p in placements[1:] if has_system or {p, placements[0]} != set(PLACEMENTS[:2])]
    return trials + [_trial(auditor, tasks, best, placement) for placement in others]


def _trial(auditor: Auditor, tasks: Sequence[AuditTask], line: str, placement: Placement) -> Trial:
    condition = Condition(line, placement)
    if begun := list(filter(None, auditor.score_begun(auditor.questions(tasks, condition)))):
        return Trial(line, placement, "begun answers", len(begun), fmean(b.current for b in begun))
    passed = [answer.grade.passed for answer in auditor.answer(tasks, condition)]
    return Trial(line, placement, "replies", len(passed), fmean(passed))
