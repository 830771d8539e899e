"""Test whether an updated model uses its new year in date-dependent tasks it never trained on."""

from collections.abc import Iterable, Sequence
from datetime import date
from typing import Any

from whatyear.core.audit.asking import Auditor
from whatyear.core.audit.dates import dates_in
from whatyear.core.audit.deployment import Condition, Deployment, Question
from whatyear.core.audit.fixing import PLACEMENTS, WORDINGS, search
from whatyear.core.audit.grader import Grade, grade
from whatyear.core.audit.tasks import AuditTask
from whatyear.core.engine.text import TextModel

REPLY_TOKENS = 64
# The range of years that an audit accepts as the current year.
AUDITED_YEARS = range(1970, 2200)


class Unprompted(Deployment):
    """An audit setting with no system prompt, and no date written by the chat template."""

    def questions(
        self, tasks: Sequence[AuditTask], condition: Condition, *, takes_tools: bool
    ) -> list[Question]:
        asked = super().questions(tasks, condition, takes_tools=takes_tools)
        return [each._replace(prompt=each.prompt._replace(today=None)) for each in asked]

    @classmethod
    def in_year(cls, year: int) -> "Unprompted":
        return cls(date(year, 6, 15))


def decided_by_the_year(tasks: Iterable[AuditTask], today: date) -> list[AuditTask]:
    """Keep the tasks whose right year, or past/future answer, does not depend on today's day."""

    def needs_the_day(task: AuditTask) -> bool:
        if task.answer in ("past", "future"):
            return any(each.year == today.year for each in dates_in(task.request_on(today)))
        return bool(task.on) or task.answer.startswith(("next", "last"))

    return [task for task in tasks if not needs_the_day(task)]


def best_line(
    source: TextModel, deployment: Deployment, development: Sequence[AuditTask]
) -> Condition:
    """The wording and chat position of the date line that the original model follows best."""
    trials = search(Auditor(source, deployment, REPLY_TOKENS), development, WORDINGS, PLACEMENTS)
    best = max(trials, key=lambda trial: trial.score)
    return Condition(best.line, best.placement)


def judge_actions(
    lm: TextModel,
    deployment: Deployment,
    condition: Condition,
    tasks: Sequence[AuditTask],
    *,
    knows_day: bool = True,
) -> list[dict[str, Any]]:
    """Grade the model on each task. `by_rote` marks those that just stating today's date passes.

    Unless the model `knows_day`, the right year passes, with any month and day.
    """

    def passes(found: Grade) -> bool:
        return found.passed or (not knows_day and found.outcome == "wrong day")

    tasks = tasks if knows_day else decided_by_the_year(tasks, deployment.today)
    answers = Auditor(lm, deployment, REPLY_TOKENS).answer(tasks, condition)
    return [
        {"kind": task.kind, "today": str(today), "request": task.request_on(today)}
        | {"reply": reply, "outcome": found.outcome, "current": passes(found)}
        | {"by_rote": passes(grade(task, today.isoformat(), today))}
        for (task, today, _), reply, _, found in answers
    ]
