"""Test whether a deployed model acts on today's date, and find the best way to state the date."""

import json
from collections.abc import Iterator, Mapping, Sequence
from datetime import date
from functools import cached_property
from itertools import islice
from typing import TYPE_CHECKING, Annotated, ClassVar, Literal, Self

from pydantic import Field, model_validator

from whatyear.core.audit.asking import Answer, Auditor, BegunAnswer
from whatyear.core.audit.deployment import (
    AS_DEPLOYED,
    PLAIN_LINE,
    SIDE_CONDITIONS,
    WITH_FIX,
    Condition,
    Deployment,
    Placement,
)
from whatyear.core.audit.fixing import PLACEMENTS, WORDINGS, search
from whatyear.core.audit.tasks import AuditTask, first_of_each_kind
from whatyear.core.errors import InputError
from whatyear.core.models.shape import Shape
from whatyear.core.tokens import TYPICAL_CHARACTERS_PER_TOKEN
from whatyear.jobs.config.audit_inputs import read_deployment, read_tasks, shipped_tasks
from whatyear.jobs.config.prompt_sets import sets_digest
from whatyear.jobs.config.schema import AnyCase, Count, Several, SystemTemplate, Text
from whatyear.jobs.io.documents import Settings, suggestion
from whatyear.jobs.sources.models import ModelFacts
from whatyear.jobs.tasks.context import TaskContext
from whatyear.jobs.tasks.experiment import Experiment
from whatyear.jobs.tasks.task import Columns, Row, Rows, Task

if TYPE_CHECKING:
    from whatyear.core.models.formatter import ChatFormatter

_LINE: Columns = {"line": str, "placement": str}
_TOKENS_PER_REQUEST = 30


class Selection(Settings):
    """A filter over the shipped tasks and the user's own. `shipped` is the shipped set's hash."""

    shipped: str
    own: tuple[AuditTask, ...] = ()
    kinds: tuple[str, ...] | None = None
    split: str | None = None
    per_kind: int | None = None

    def tasks(self) -> list[AuditTask]:
        chosen = (
            task
            for task in (*shipped_tasks(), *self.own)
            if task.kind in (self.kinds or [task.kind]) and self.split in (None, task.split)
        )
        return first_of_each_kind(chosen, self.per_kind)

    def but(self, **changes: object) -> Self:
        return self.model_copy(update=changes)


class _Auditing(Task):
    deployment: Deployment
    selection: Selection
    max_tokens: int
    thinking_tokens: int

    def requests(self) -> int:
        return len(self.selection.tasks())

    def tokens(self, shape: Shape) -> int:
        shared = sum(map(len, self.deployment.texts())) // TYPICAL_CHARACTERS_PER_TOKEN
        reply = (self.max_tokens + self.thinking_tokens) // 2
        return 2 * shared + self.requests() * (2 * _TOKENS_PER_REQUEST + reply)

    def brief(self) -> Self:
        return self.model_copy(update={"selection": self.selection.but(per_kind=1)})

    def auditor(self, context: TaskContext) -> Auditor:
        return Auditor(context.text_model(), self.deployment, self.max_tokens, self.thinking_tokens)


def _answered(auditor: Auditor, asked: Sequence[tuple[str, Condition, Selection]]) -> list[Rows]:
    """Result rows for each way of stating the date. One batch, to share the prefix cache."""
    groups = [auditor.questions(chosen.tasks(), condition) for _, condition, chosen in asked]
    answers = auditor.ask([question for group in groups for question in group])
    begun = auditor.score_begun([answer.question for answer in answers])
    rows = map(_answer_row, answers, begun, strict=True)
    return [
        {
            "answers": [{"condition": name} | row for row in islice(rows, len(group))],
            "conditions": [
                {
                    "condition": name,
                    "line": condition.line,
                    "placement": condition.line and condition.placement,
                    "states_date": auditor.deployment.states_the_date(),
                    "own_tools": len(auditor.deployment.tools),
                    "native_tools": auditor.calls_tools,
                    "example": json.dumps(group[0].prompt.messages, ensure_ascii=False),
                }
            ],
        }
        for (name, condition, _), group in zip(asked, groups, strict=True)
    ]


def _answer_row(answer: Answer, begun: BegunAnswer | None) -> Row:
    task, today, _ = answer.question
    expected = task.expected(today)
    return (
        {"kind": task.kind, "split": task.split, "task": task.name, "today": str(today)}
        | {"request": task.request_on(today), "form": expected.form, "expected": str(expected)}
        | {"reply": answer.reply, "cut": answer.cut, **answer.grade._asdict()}
        | {"begun_current": begun and begun.current, "begun_stale": begun and begun.stale}
    )


class AnswerTasks(_Auditing):
    name: str
    condition: Condition

    @property
    def label(self) -> str:
        return self.name

    def batch_name(self) -> str:
        return self.model_dump_json(exclude={"name", "condition", "selection"})

    def run(self, context: TaskContext) -> Rows:
        return self.run_together([self], context)[0]

    @classmethod
    def run_together(cls, tasks: Sequence[Self], context: TaskContext) -> list[Rows]:
        asked = [(task.name, task.condition, task.selection) for task in tasks]
        return _answered(tasks[0].auditor(context), asked)


class FindFix(_Auditing):
    """Picks the best date line for the prompt on the development split, then tests it."""

    development: Selection
    wordings: tuple[str, ...]
    placements: tuple[Placement, ...]

    @property
    def label(self) -> str:
        return "search for a fix"

    def requests(self) -> int:
        trials = len(self.wordings) + len(self.placements) - 1
        return super().requests() + trials * len(self.development.tasks())

    def brief(self) -> Self:
        return super().brief().model_copy(update={"development": self.development.but(per_kind=1)})

    def run(self, context: TaskContext) -> Rows:
        auditor = self.auditor(context)
        trials = search(auditor, self.development.tasks(), self.wordings, self.placements)
        best = max(trials, key=lambda trial: trial.score)
        fix = Condition(best.line, best.placement)
        [rows] = _answered(auditor, [(WITH_FIX, fix, self.selection)])
        return rows | {"trials": [each._asdict() | {"chosen": each is best} for each in trials]}


class Audit(Experiment):
    version: ClassVar[int] = 1
    runs_on_a_server: ClassVar[bool] = True
    section: ClassVar[str] = "whatyear.reports.sections.audit:Audit"
    tables: ClassVar[Mapping[str, Columns]] = {
        "answers": {
            **dict.fromkeys(("condition", "kind", "split", "task", "today", "request"), str),
            **dict.fromkeys(("form", "expected", "reply", "outcome"), str),
            "year_acted_on": int,
            **dict.fromkeys(("passed", "cut"), bool),
            **dict.fromkeys(("begun_current", "begun_stale"), float),
        },
        "conditions": {
            "condition": str,
            **_LINE,
            **dict.fromkeys(("states_date", "native_tools"), bool),
            "own_tools": int,
            "example": str,
        },
        "trials": {**_LINE, "judged_by": str, "tasks": int, "score": float, "chosen": bool},
    }

    today: date = Field(default_factory=date.today, ge=date(1970, 1, 1), lt=date(2200, 1, 1))
    # Sent verbatim. An empty string audits the model with no system prompt.
    system_prompt: str | None = None
    system_file: Text | None = None
    conversation: Text | None = None
    tools: Text | None = None
    # A date line that the application adds to its prompt, such as one that an audit recommended.
    line: SystemTemplate | None = None
    placement: AnyCase[Placement] = "system end"
    task_file: Text | None = None
    kinds: Several[Text] | None = None
    split: AnyCase[Literal["development", "test"]] | None = None
    # Test requests per category in each control condition, such as no date. None: the defaults.
    control_tasks: Count | None = None
    fix: bool = True
    wordings: Several[SystemTemplate] = WORDINGS
    placements: Several[AnyCase[Placement]] = PLACEMENTS
    max_tokens: Annotated[int, Field(ge=1, le=4096)] = 64
    thinking: bool = False
    thinking_tokens: Count = 1024

    @model_validator(mode="after")
    def _is_usable(self) -> Self:
        known = {task.kind for task in self.selection.but(kinds=None, split=None).tasks()}
        for kind in set(self.kinds or ()) - known:
            raise ValueError(f"kinds: {kind!r} is unknown; {suggestion(kind, known)}")
        if not self.selection.tasks():
            raise ValueError(f"those kinds have no {self.split} tasks")
        if not self.deployed.line and self.placement != "system end":
            raise ValueError("`placement` is where `line` goes, so give a line too")
        return self

    @cached_property
    def deployment(self) -> Deployment:
        sources = self.model_dump(include={"system_prompt", "system_file", "conversation", "tools"})
        return read_deployment(self.today, **sources)

    @property
    def deployed(self) -> Condition:
        """The date line to audit, and its position. With no prompt, a default line is used."""
        is_bare = self.deployment == Deployment(self.today) and self.system_prompt is None
        return Condition(self.line or (PLAIN_LINE if is_bare else None), self.placement)

    @cached_property
    def selection(self) -> Selection:
        user_tasks = tuple(read_tasks(self.task_file)) if self.task_file else ()
        return Selection(
            shipped=sets_digest("audit"), own=user_tasks, kinds=self.kinds, split=self.split
        )

    def tasks(self, model: ModelFacts) -> Iterator[Task]:
        if model.kind != "chat":
            raise InputError("it is a base model, and an audit's tasks are for chat models")
        chosen = self.selection
        shared = {
            "deployment": self.deployment,
            "max_tokens": self.max_tokens,
            "thinking_tokens": self.thinking_tokens if self.thinking else 0,
        }
        yield AnswerTasks(**shared, selection=chosen, name=AS_DEPLOYED, condition=self.deployed)
        tests = chosen.but(split="test")
        if self.fix and self.split != "development" and tests.tasks():
            yield FindFix(
                **shared,
                selection=tests,
                development=chosen.but(kinds=None, split="development"),
                wordings=self.wordings,
                placements=self.placements,
            )
        for name, (condition, per_kind) in SIDE_CONDITIONS.items():
            sample = chosen.but(per_kind=self.control_tasks or per_kind)
            yield AnswerTasks(**shared, selection=sample, name=name, condition=condition)

    def longest_input(self, formatter: "ChatFormatter") -> int:
        """The longest input in tokens. Raises if the chat template rejects the turns or tools."""
        longest = max(self.selection.tasks(), key=lambda task: len(task.request))
        line = max((*self.wordings, self.line or ""), key=len)
        questions = self.deployment.questions(
            [longest], Condition(line, "earlier turn"), takes_tools=bool(self.deployment.tools)
        )
        [tokens] = formatter.encode([questions[0].prompt])
        return len(tokens) + self.max_tokens + self.thinking * self.thinking_tokens
