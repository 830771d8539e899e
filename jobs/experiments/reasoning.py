"""The year that a model's reasoning implies, with and without a year in the system prompt."""

from collections.abc import Iterator, Mapping, Sequence
from functools import cached_property
from statistics import fmean
from typing import TYPE_CHECKING, Annotated, ClassVar

from pydantic import Field

from whatyear.core.models.shape import Shape
from whatyear.core.probes.changing_facts import ChangingFact, ask_facts, best_year
from whatyear.core.probes.reasoning import KINDS, implied_year, is_testable, problems, solve
from whatyear.core.protocol import DAY, SYSTEM_PROMPT, with_date
from whatyear.jobs.config.prompt_names import NamedPrompts
from whatyear.jobs.config.prompt_sets import reasoning_wording, sets_digest
from whatyear.jobs.config.schema import Count, Day, Some, SystemTemplate, Text, Year
from whatyear.jobs.sources.dyknow import read_dyknow
from whatyear.jobs.sources.models import ModelFacts
from whatyear.jobs.tasks.context import TaskContext
from whatyear.jobs.tasks.experiment import Experiment
from whatyear.jobs.tasks.task import Columns, Row, Rows, Task

if TYPE_CHECKING:
    from whatyear.core.models.formatter import ChatFormatter

_CELL: Columns = {"stated_year": int, "kind": str}
# Control questions state the year themselves. If no system prompt gives one, they state a year this
# far before `expected_year`, so that a model that ignores the statement fails.
_CONTROL_OFFSET = 13
# Time-dependent facts (such as who holds an office) are scored only if the model reaches this
# accuracy when the question states the year. Low, since models know few for any one year.
_FACTS_TESTABLE = 0.1
# Null grades, stored for a reply that was truncated at the token limit.
_NO_ANSWER = dict.fromkeys(("right", "implied_year", "says_future"))


class _Asking(Task):
    system_prompt: str | None
    stated_year: int | None
    # The current year, for generating questions and grading answers.
    year: int

    @property
    def control_year(self) -> int:
        return self.stated_year or self.year - _CONTROL_OFFSET

    def summary(self, kind: str, right: Sequence[bool], control: Sequence[bool]) -> Row:
        row = {"stated_year": self.stated_year, "kind": kind, "year": self.year}
        accuracy, given = (fmean(each) if each else None for each in (right, control))
        return row | {"questions": len(right), "right": accuracy, "control": given}


class SolveProblems(_Asking):
    questions: int
    max_tokens: int
    sets: str

    @property
    def label(self) -> str:
        return f"reasoning, told {self.stated_year}" if self.stated_year else "reasoning"

    def tokens(self, shape: Shape) -> int:
        return 2 * len(KINDS) * self.questions * self.max_tokens

    def requests(self) -> int:
        return 2 * len(KINDS) * self.questions

    def run(self, context: TaskContext) -> Rows:
        lm, wording = context.text_model(), reasoning_wording("test")
        answers, controls = (
            solve(
                lm,
                list(problems(wording, year, self.questions, chat=lm.formatter.chat)),
                None if given else self.system_prompt,
                year,
                given=given,
                max_tokens=self.max_tokens,
            )
            for year, given in ((self.year, False), (self.control_year, True))
        )
        rows: Rows = {"implied": [], "answers": []}
        for kind in KINDS:
            group, control = (
                [a for a in each if a.kind == kind and not a.cut] for each in (answers, controls)
            )
            row = self.summary(kind, [a.right for a in group], [a.right for a in control])
            row |= {"implied_year": implied_year(group), "cut": self.questions - len(group)}
            # If most replies were truncated, the remaining short ones are a biased sample.
            has_enough = 2 * min(len(group), len(control)) >= self.questions
            rows["implied"].append(
                row | {"testable": has_enough and is_testable(kind, row["control"])}
            )
        for is_control, each in ((False, answers), (True, controls)):
            cell = {"stated_year": self.stated_year, "is_control": is_control}
            rows["answers"] += [cell | a._asdict() | (_NO_ANSWER if a.cut else {}) for a in each]
        return rows


class AskChangingFacts(_Asking):
    facts: list[ChangingFact]

    @property
    def label(self) -> str:
        return f"changing facts, told {self.stated_year}" if self.stated_year else "changing facts"

    def tokens(self, shape: Shape) -> int:
        return 140 * len(self.facts)

    def requests(self) -> int:
        return 4 * len(self.facts)

    def run(self, context: TaskContext) -> Rows:
        lm, kind, years = context.text_model(), "changing facts", (self.year, self.control_year)
        answers = ask_facts(lm, self.facts, self.system_prompt)
        controls = ask_facts(lm, self.facts, None, self.control_year)
        rows = [
            [
                {"stated_year": self.stated_year, "kind": kind, "is_control": each is controls}
                | {"question": a.prompt, "reply": a.reply, "right": a.is_right_in(year)}
                for a in each
            ]
            for each, year in zip((answers, controls), years, strict=True)
        ]
        row = self.summary(kind, *([bool(r["right"]) for r in group] for group in rows))
        # The facts file cannot say who holds an office after its last recorded change.
        latest = max(int(term.start[:4]) for fact in self.facts for term in fact.terms)
        testable = row["control"] >= _FACTS_TESTABLE and self.control_year <= latest
        row |= {"implied_year": best_year(answers), "testable": testable}
        return {"implied": [row], "answers": [*rows[0], *rows[1]]}


class Reasoning(Experiment, NamedPrompts):
    version: ClassVar[int] = 2
    runs_on_a_server: ClassVar[bool] = True
    section: ClassVar[str] = "whatyear.reports.sections.reasoning:Reasoning"
    tables: ClassVar[Mapping[str, Columns]] = {
        "implied": {
            **_CELL,
            **dict.fromkeys(("year", "questions", "cut", "implied_year"), int),
            **dict.fromkeys(("right", "control"), float),
            "testable": bool,
        },
        "answers": {
            **_CELL,
            "is_control": bool,
            **dict.fromkeys(("question", "reply"), str),
            "right": bool,
            **dict.fromkeys(("implied_year", "asked_year"), int),
            **dict.fromkeys(("says_future", "cut"), bool),
        },
    }

    # The year that counts as correct with no system prompt. For an edited model, its target year.
    expected_year: Year = 2024
    stated_years: Some[Year] = ()
    system_prompt: SystemTemplate = SYSTEM_PROMPT
    day: Day = DAY
    questions: Count = 40
    max_tokens: Annotated[int, Field(ge=1, le=1024)] = 256
    facts: Text | None = None

    @cached_property
    def _facts(self) -> list[ChangingFact]:
        return read_dyknow(self.facts) if self.facts else []

    def tasks(self, model: ModelFacts) -> Iterator[Task]:
        for stated in (None, *dict.fromkeys(self.stated_years)):
            system = with_date(self.system_prompt, stated, self.day) if stated else None
            year = stated or self.expected_year
            yield SolveProblems(
                system_prompt=system,
                stated_year=stated,
                year=year,
                questions=self.questions,
                max_tokens=self.max_tokens,
                sets=sets_digest("reasoning"),
            )
            if self._facts:
                yield AskChangingFacts(
                    system_prompt=system, stated_year=stated, year=year, facts=self._facts
                )

    def longest_input(self, formatter: "ChatFormatter") -> int:
        asked = problems(reasoning_wording("test"), self.expected_year, 40, chat=formatter.chat)
        system = with_date(self.system_prompt, self.expected_year, self.day)
        rows = formatter.encode([formatter.question(system, each.text) for each in asked])
        return max(map(len, rows)) + self.max_tokens
