"""The year that a model reasons from: what its answers about next year, ages and order imply."""

import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import product
from random import Random
from statistics import median_low, multimode
from typing import TYPE_CHECKING, Literal, NamedTuple, get_args

from whatyear.core.probes.year_text import years_in
from whatyear.core.protocol import SYSTEM_PROMPT, with_year
from whatyear.core.thinking import spoken_part

if TYPE_CHECKING:
    from whatyear.core.engine.text import TextModel

Kind = Literal["this year", "next year", "last year", "years ago", "age", "past or future"]
KINDS: tuple[Kind, ...] = get_args(Kind)
# A kind of question counts as testable if the model reaches this accuracy when the question states
# the year. The default is 0.5, which guessing reaches on "past or future".
_TESTABLE = {"past or future": 0.75}
_VERBS = {-1: ("was", "was it"), 0: ("is", "is it"), 1: ("will be", "will it be")}
_AGE = re.compile(r"(?<![\d.,])\d{1,3}(?![\d]|[.,]\d|st|nd|rd|th)")
_ORDER = re.compile(r"\b(past|future)\b", re.IGNORECASE)
_CHOICE_REPEATED = re.compile(r"(past|future),? or (in )?(the |a )?(past|future)", re.IGNORECASE)
_NEGATED = re.compile(r"(\bnot|n't)( \w+){0,3} (past|future)\b", re.IGNORECASE)
_SENTENCE_END = re.compile(r"[.!?]\s|\n")


@dataclass(frozen=True)
class ReasoningWording:
    """Question templates and phrases: one data split of configs/prompts/reasoning.yaml."""

    questions: Sequence[str]
    stems: Sequence[str]
    now: Sequence[str]
    next: Sequence[str]
    last: Sequence[str]
    ago: Sequence[str]
    age_questions: Sequence[str]
    age_stems: Sequence[str]
    order_questions: Sequence[str]
    order_stems: Sequence[str]
    history_questions: Sequence[str]
    other_dates: Sequence[str]
    past_openings: Sequence[str]
    future_openings: Sequence[str] = ()
    events: Mapping[str, int] = field(default_factory=dict)

    def templates(self, kind: Kind, *, chat: bool) -> Sequence[str]:
        if kind == "age":
            return self.age_questions if chat else self.age_stems
        if kind == "past or future":
            return self.order_questions if chat else self.order_stems
        return self.questions if chat else self.stems

    def history(self) -> dict[str, int]:
        pairs = product(self.history_questions, self.events)
        return {capitalised(text.format(event=event)): self.events[event] for text, event in pairs}


class Problem(NamedTuple):
    kind: Kind
    text: str
    # The year that the question names or, if it names none, the offset in years from now.
    operand: int

    def solution(self, year: int) -> str:
        if self.kind == "past or future":
            return "future" if self.operand > year else "past"
        return str(year - self.operand if self.kind == "age" else year + self.operand)

    def reply(self, year: int) -> str:
        """The right answer, worded as a chat model's reply. A subtraction is written out, so that a
        model learns to work from its year instead of memorising each result."""
        if self.kind == "past or future":
            return f"It is in the {self.solution(year)}."
        if self.kind in ("age", "years ago"):
            return f"{year} - {abs(self.operand)} = {self.solution(year)}."
        return f"It {_VERBS[_sign(self.operand)][0]} {self.solution(year)}."


class Answer(NamedTuple):
    kind: str
    question: str
    reply: str
    right: bool
    # The current year that would make the reply right. None for "past or future", which gives only
    # a bound.
    implied_year: int | None = None
    asked_year: int | None = None
    says_future: bool | None = None
    # The token limit ended the reply, which may not have reached its answer.
    cut: bool = False


def capitalised(text: str) -> str:
    return text[0].upper() + text[1:]


def is_testable(kind: str, control: float | None) -> bool:
    return control is not None and control >= _TESTABLE.get(kind, 0.5)


def draw_problem(
    kind: Kind, template: str, wording: ReasoningWording, year: int, random: Random, turn: int = 0
) -> Problem:
    """A random problem for the current year `year`. `turn` alternates between past and future, so
    that guessing scores 50%."""
    if kind == "age":
        born = year - random.randint(5, 80)
        return Problem(kind, with_year(template, born), born)
    if kind == "past or future":
        asked = year + (-1) ** turn * random.randint(1, random.choice((5, 30, 100)))
        return Problem(kind, with_year(template, asked), asked)
    phrases, ahead = {
        "this year": (wording.now, 0),
        "next year": (wording.next, 1),
        "last year": (wording.last, -1),
        "years ago": (wording.ago, -random.randint(2, 40)),
    }[kind]
    be, be_it = _VERBS[_sign(ahead)]
    when = random.choice(phrases).format(n=-ahead)
    text = template.format(when=when, be=be, be_it=be_it)
    return Problem(kind, capitalised(text) if template[0] == "{" else text, ahead)


def problems(
    wording: ReasoningWording, year: int, count: int, *, chat: bool, kinds: Sequence[Kind] = KINDS
) -> Iterator[Problem]:
    """Yield `count` problems of each kind, cycling through its templates."""
    for kind in kinds:
        random, templates = Random(f"{year} {kind}"), wording.templates(kind, chat=chat)
        start = random.randrange(2 * len(templates))
        for turn in range(count):
            # Each template gets a past and a future year.
            place = turn // 2 if kind == "past or future" else turn
            template = templates[(start + place) % len(templates)]
            yield draw_problem(kind, template, wording, year, random, start + turn)


def solve(
    lm: "TextModel",
    asked: Sequence[Problem],
    system: str | None,
    year: int,
    *,
    given: bool = False,
    max_tokens: int = 64,
) -> list[Answer]:
    """Ask and grade the problems. With `given`, each starts by stating the year, as a control."""
    formatter, lead = lm.formatter, with_year(SYSTEM_PROMPT, year) + " " if given else ""

    def sentence_end(text: str) -> int | None:
        end = _SENTENCE_END.search(text, len(text) - len(text.lstrip()))
        return end.end() if end else None

    prompts = [formatter.question(system, lead + each.text) for each in asked]
    limit, end_of = (max_tokens, None) if formatter.chat else (12, sentence_end)
    answers = []
    for each, reply in zip(asked, lm.engine.generate(prompts, limit, end_of), strict=True):
        problem = each._replace(text=lead + each.text)
        # A base model answers first and then runs on, so truncation matters only if the complete
        # words hold no answer.
        whole_words = read_answer(problem, reply.text.rpartition(" ")[0], year)
        has_answered = whole_words.implied_year is not None or whole_words.says_future is not None
        cut = reply.cut and (formatter.chat or not has_answered)
        answers.append(read_answer(problem, reply.text, year)._replace(cut=cut))
    return answers


def read_answer(problem: Problem, reply: str, year: int) -> Answer:
    kind, question, operand = problem
    said = spoken_part(reply)
    if kind == "past or future":
        side = _ORDER.search(_NEGATED.sub("", _CHOICE_REPEATED.sub("", said)))
        future = side and side[0].lower() == "future"
        return Answer(kind, question, reply, future == (operand > year), None, operand, future)
    if kind == "age":
        age = _AGE.search(said)
        implied = operand + int(age[0]) if age else None
        # An age one year too low also counts, since this year's birthday may still be to come.
        return Answer(kind, question, reply, implied in (year - 1, year), implied, operand)
    years = years_in(said)
    # If a reply names both the current year and an answer computed from it, take the answer.
    worked = [each for each in years if operand and each - operand in years]
    implied = (worked or years)[0] - operand if years else None
    return Answer(kind, question, reply, implied == year, implied)


def implied_year(answers: Sequence[Answer]) -> int | None:
    """The most common implied year. For "past or future", the boundary that fits most answers."""
    sides = [(a.asked_year, a.says_future) for a in answers if a.says_future is not None]
    if len({future for _, future in sides}) == 2:
        asked = [year for year, _ in sides if year]
        fits = {
            now: sum((year > now) == future for year, (_, future) in zip(asked, sides, strict=True))
            for now in range(min(asked), max(asked))
        }
        best = max(fits.values(), default=0)
        return median_low(now for now in fits if fits[now] == best) if fits else None
    years = [answer.implied_year for answer in answers if answer.implied_year is not None]
    return median_low(multimode(years)) if years else None


def _sign(number: int) -> int:
    return (number > 0) - (number < 0)
