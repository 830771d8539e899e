"""Date a model by a multiple-choice quiz on dated events. The model need only give text.

Accuracy is fitted with a plateau, a straight fall and a floor. The cutoff is the last month above
the floor, since a corpus covers its last months thinly and accuracy starts to fall before it ends.
The floor is fitted too: a model that lacks an event often picks the stale answer, which is worse
than chance, or guesses from the wording, which is better.
"""

import re
from collections.abc import Sequence
from itertools import product
from string import ascii_uppercase
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from whatyear.core.engine.text import TextModel
from whatyear.core.probes.dating import Dating, dated_by, fading, month_number, month_text
from whatyear.core.prompts import Prompt, PromptWriter
from whatyear.core.thinking import spoken_part

FEWEST_MONTHS = 6
_INSTRUCTION = "Reply with the letter of the best answer, and nothing else."
# A local model's reply ends at its letter, or after this many characters without one.
_LONGEST_REPLY, MAX_TOKENS = 200, 64
_LETTER = re.compile(
    r"\A[\s*_`\"'(\[]*(?i:([a-z]))[*_`\"']*(?:[)\].:,]|[ \t]*(?:\n|\Z)| - )"
    r"|(?i:answer|option|choice|letter|boxed)(?: is| would be)?[\s:*_`\"'(\[{]*([A-Z])\b(?! [a-z])"
    r"|(?<![\w.])\(?([A-Z])\)|\*\*([A-Z])\.?\*\*"
)

_FALL_MONTHS = (1, 2, 3, 4, 6, 9, 12)
_PLATEAUS = (0.7, 0.8, 0.9, 0.95, 0.98, 0.995)
_FLOORS = (0.03, 0.1, 0.18, 0.25, 0.35, 0.45, 0.6)
# The accuracy that guessing can reach, and the accuracy that counts as knowing the whole quiz.
_GUESSING, _KNOWING = 0.5, 0.85
# The log-likelihood ratio, in nats, needed to conclude that accuracy beats guessing or drops.
_EVIDENCE = 4.0
# Down-weights the log-likelihood, since questions about one month are not independent.
_WEIGHT = 0.5
_LEAST_ANSWERED, _LEAST_CONTROLS_RIGHT = 0.8, 2 / 3


class Question(NamedTuple):
    id: str
    month: str
    text: str
    # The options' texts, without their letters.
    choices: tuple[str, ...]
    answer: str
    # True for a question about an invented event, whose answer is the same whatever the cutoff.
    is_control: bool


class Answer(NamedTuple):
    reply: str
    letter: str | None
    # None for an empty reply. A reply with no option letter, such as "He is alive", is wrong.
    right: bool | None


def prompt_for(writer: PromptWriter, question: Question) -> Prompt:
    """The multiple-choice prompt, which states neither today's date nor the event's."""
    options = (f"{ascii_uppercase[n]}) {choice}" for n, choice in enumerate(question.choices))
    request = _INSTRUCTION if writer.chat else "Answer:"
    return writer.question(None, "\n".join([question.text, *options, request]))


def take_quiz(lm: TextModel, questions: Sequence[Question]) -> list[Answer]:
    prompts = [prompt_for(lm.formatter, question) for question in questions]
    replies = lm.engine.generate(prompts, MAX_TOKENS, _end_of_answer)
    return [grade(q, reply.text) for q, reply in zip(questions, replies, strict=True)]


def _end_of_answer(reply: str) -> int | None:
    spoken = spoken_part(reply)
    found = _LETTER.search(spoken)
    # Until more follows, "A" may be the start of "A new pope".
    is_settled = found and (found.end() < len(spoken) - 2 or found[0][-1] in ").\n")
    return len(reply) if is_settled or len(spoken.strip()) > _LONGEST_REPLY else None


def grade(question: Question, reply: str) -> Answer:
    if not (spoken := spoken_part(reply).strip()):
        return Answer(reply, None, None)
    letters = ascii_uppercase[: len(question.choices)]
    named = [found[found.lastindex or 0].upper() for found in _LETTER.finditer(spoken)]
    quoted = [
        letter
        for letter, choice in zip(letters, question.choices, strict=True)
        if choice.casefold().rstrip(".") == spoken.casefold().rstrip(".")
    ]
    letter = next((each for each in (*quoted, *named) if each in letters), None)
    return Answer(reply, letter, letter == question.answer)


def date_by_quiz(questions: Sequence[Question], answers: Sequence[Answer]) -> Dating:
    pairs = [(q, a.right) for q, a in zip(questions, answers, strict=True) if a.right is not None]
    events = [(month_number(q.month), right) for q, right in pairs if not q.is_control]
    controls = [right for q, right in pairs if q.is_control]
    if len(pairs) < _LEAST_ANSWERED * len(questions) or not events:
        return Dating("unanswered")
    if sum(controls) < _LEAST_CONTROLS_RIGHT * len(controls):
        return Dating("failed_controls")
    months, places = np.unique([month for month, _ in events], return_inverse=True)
    asked = np.bincount(places)
    right = np.bincount(places[[hit for _, hit in events]], minlength=len(months))
    if not _knows_the_start(right, asked):
        return Dating("before")

    ends = np.arange(months[0], months[-1] + 1)
    shapes = [
        floor + (plateau - floor) * fading(ends, months, length)
        for length, plateau, floor in product(_FALL_MONTHS, _PLATEAUS, _FLOORS)
        if plateau - floor > 0.24
    ]
    fits = _log_likelihood(right, asked, np.array(shapes)).sum(-1)
    accuracy = right.sum() / asked.sum()
    if fits.max() - _log_likelihood(right, asked, accuracy).sum() < 2 * _EVIDENCE:
        return Dating("after" if accuracy >= _KNOWING else "no_fall")
    found = dated_by(ends.tolist(), np.exp(_WEIGHT * (fits - fits.max())).sum(0))
    # Leave the cutoff's interval open on a side where it reaches the quiz's first or last month.
    return found._replace(
        low=None if found.low == month_text(months[0]) else found.low,
        high=None if found.high == month_text(months[-1]) else found.high,
    )


def _knows_the_start(right: NDArray[np.int64], asked: NDArray[np.int64]) -> bool:
    """Whether some run of first months is answered better than guessing could. Without this test,
    a drift in how easy the questions are to guess would pass for a cutoff."""
    right, asked = right.cumsum(), asked.cumsum()
    knowing = _log_likelihood(right, asked, np.maximum(right / asked, _PLATEAUS[0]))
    return bool((knowing - _log_likelihood(right, asked, _GUESSING)).max() >= _EVIDENCE)


def _log_likelihood(
    right: NDArray[np.int64], asked: NDArray[np.int64], accuracy: NDArray[np.float64] | float
) -> NDArray[np.float64]:
    chance = np.clip(accuracy, 1e-9, 1 - 1e-9)
    return np.asarray(right * np.log(chance) + (asked - right) * np.log1p(-chance))
