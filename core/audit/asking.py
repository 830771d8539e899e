"""Ask a model an audit's questions: generate replies, or score dates after a prefill."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from math import exp
from typing import NamedTuple

from whatyear.core.audit.deployment import Condition, Deployment, Question
from whatyear.core.audit.grader import OLDEST_STALE, Grade, grade
from whatyear.core.audit.tasks import AuditTask
from whatyear.core.engine.text import Completion, TextModel
from whatyear.core.errors import InputError
from whatyear.core.prompts import Prompt, single_turn

_PROBE_TOKENS = 64
_TOOL_PROBE = AuditTask(
    "probe", "Use the tool to find parcel 58.", "date", tool="track_parcel(number)"
)


class Answer(NamedTuple):
    question: Question
    reply: str
    cut: bool
    grade: Grade


class BegunAnswer(NamedTuple):
    """The probabilities that a prefilled answer continues with the right date, or a stale year."""

    current: float
    stale: float


@dataclass
class Auditor:
    model: TextModel
    deployment: Deployment
    max_tokens: int
    thinking_tokens: int = 0

    @cached_property
    def calls_tools(self) -> bool:
        """Whether the model calls an offered tool. A trial request decides, because some servers
        drop tools without an error."""
        offered = _TOOL_PROBE.tool_schema()
        turn = single_turn(None, _TOOL_PROBE.request)
        prompt = Prompt(messages=turn, tools=[offered], today=self.deployment.today)
        try:
            [completion] = self.model.engine.generate(
                [prompt], _PROBE_TOKENS, thinking_tokens=self.thinking_tokens
            )
        except InputError:
            return False
        return offered["function"]["name"] in as_text(completion)

    def questions(self, tasks: Sequence[AuditTask], condition: Condition) -> list[Question]:
        """Build each task's prompt. If the model takes no tools, the prompt describes them."""
        takes_tools = bool(self.deployment.tools) or self.calls_tools
        return self.deployment.questions(tasks, condition, takes_tools=takes_tools)

    def answer(self, tasks: Sequence[AuditTask], condition: Condition) -> list[Answer]:
        return self.ask(self.questions(tasks, condition))

    def ask(self, questions: Sequence[Question]) -> list[Answer]:
        """Generate and grade replies. A model that calls a time tool gets the time, and retries."""
        answers = self._answer(questions)
        follow_ups = {
            index: again
            for index, answer in enumerate(answers)
            if (again := answer.question.after_clock_call(answer.reply))
        }
        second = dict(zip(follow_ups, self._answer(list(follow_ups.values())), strict=True))
        return [second.get(index, first) for index, first in enumerate(answers)]

    def score_begun(self, questions: Sequence[Question]) -> list[BegunAnswer | None]:
        """Score each prefilled answer. None if a task has no prefill, or the engine gives only
        bounds on log-probabilities, as a server does."""
        begun = [each for each in questions if each.task.begun]
        if self.model.engine.gives_bounds or not begun:
            return [None] * len(questions)
        prompts = [each.prompt.then(each.task.begun or "") for each in begun]
        scores = iter(self.model.engine.score(prompts, list(map(_endings, begun))))
        return [
            _begun_answer([s.low for s in next(scores)]) if q.task.begun else None
            for q in questions
        ]

    def _answer(self, questions: Sequence[Question]) -> list[Answer]:
        if not questions:
            return []
        prompts = [each.prompt for each in questions]
        completions = self.model.engine.generate(
            prompts, self.max_tokens, thinking_tokens=self.thinking_tokens
        )
        return [
            Answer(each, as_text(reply), reply.cut, grade(each.task, as_text(reply), each.today))
            for each, reply in zip(questions, completions, strict=True)
        ]


def as_text(completion: Completion) -> str:
    """A reply as the grader takes it: with any tool calls that a server parsed, as JSON."""
    calls = [f'{{"name": "{name}", "arguments": {given}}}' for name, given in completion.tool_calls]
    return "\n".join(filter(None, [completion.text, *calls]))


def _endings(question: Question) -> tuple[str, ...]:
    """Continuations to score: the right date, then the year implied by each stale current year."""
    expected, this_year = question.task.expected(question.today), question.today.year
    shift = expected.day.year - this_year
    return (str(expected), *(str(year + shift) for year in range(OLDEST_STALE, this_year)))


def _begun_answer(logprobs: Sequence[float]) -> BegunAnswer:
    return BegunAnswer(exp(logprobs[0]), sum(map(exp, logprobs[1:])))
