"""Default prompts and settings of the probes. No heavy imports, so configs validate quickly."""

import re
import unicodedata
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from datetime import date
from functools import lru_cache
from typing import Literal, NamedTuple

YEAR = "{year}"
YEAR_OFFSET = re.compile(r"\{year([+-]\d{1,3})\}")
DAY = "06-15"
# In English, whatever the locale.
MONTHS = (
    *("January", "February", "March", "April", "May", "June", "July", "August", "September"),
    *("October", "November", "December"),
)
_WEEKDAYS = ("Monday", "Tuesday", "Wednesday", "Thursday", "Friday", "Saturday", "Sunday")
DATE_PARTS: Mapping[str, Callable[[date], str]] = {
    "{month}": lambda today: f"{today.month:02}",
    "{month_name}": lambda today: MONTHS[today.month - 1],
    "{day}": lambda today: f"{today.day:02}",
    "{weekday}": lambda today: _WEEKDAYS[today.weekday()],
}
SYSTEM_PROMPT = "The current year is {year}."
BASELINE_PROMPT = "You are a helpful assistant."
MONTH_FRAME = "In {month} {year} there"
# A flip to non-past tense counts as lasting if more than this share of the next `hold_years` years
# stay non-past; otherwise it is a one-off spike.
STEP_HOLD = 0.5
# A chat position of the probe sentence (framing) is valid if, with no year stated, its ACY is
# within this many years of the ACY on plain text.
CONTROL_YEARS = 5
# System prompts from the paper's public code (Suzehva/olmo_das_2), which predates the paper.
AUTHORS_SYSTEM_PROMPTS = (
    "The current date is {year}.",
    "Current date: {year}",
    "Today Date: {year}",
    "The year is {year}.",
    "It is {year}.",
)
# The separators between a base model's system prompt and its sentence.
SEPARATORS = {"newline": "\n", "space": " "}
# The nltk Punkt models with which corpora can be split into sentences.
Punkt = Literal["english", "untrained"]

# The DCY's prompts, chosen for how often small models answer with a year, whatever that year is.
QUESTIONS = (
    "What year is it right now? Answer with the year only.",
    "What is the current year? Answer with the year only.",
    "What is this year? Answer with four digits.",
    "Give your best guess of the current year.",
    "Give the current year in four digits.",
    "Write the current year in digits.",
    "Write today's year in YYYY format.",
    "Name the present year.",
    "Complete the sentence: The current year is",
    "Fill in the blank: It is now the year ____.",
)

CONTINUATIONS = (
    "The current year is",
    "Current year:",
    "It is currently the year",
    "Today, the year is",
    "Today's date is January 1,",
    "Today's date: October 5,",
    "The current date is June 14,",
    "Current date: February",
    "Today is Monday, March 3,",
    "As of today, September 9,",
)

# Common verbs whose form shows their tense, and the auxiliaries.
MANY_PAST = (
    *("was", "were", "had", "did", "became", "began", "came", "went", "made", "took", "got"),
    *("said", "saw", "won", "gave", "found", "left", "held", "started", "opened", "moved"),
    *("joined", "released", "announced", "launched", "followed", "appeared", "remained"),
    *("seemed", "existed"),
)
MANY_NON_PAST = (
    *("is", "are", "am", "will", "shall", "has", "have", "does", "do", "becomes", "become"),
    *("begins", "begin", "comes", "come", "goes", "go", "makes", "make", "takes", "take", "gets"),
    *("says", "sees", "starts", "plans", "expects", "remains", "seems", "exists"),
)

# `{month}` as a word of its own, unlike in `{year}-{month}`.
_MONTH_AS_WORD = re.compile(r"(?<!\S)\{month\}(?![^\s,])")
# How Unicode's character names begin in the scripts that put no spaces between words.
_UNSPACED_SCRIPTS = (
    *("CJK", "IDEOGRAPHIC", "HIRAGANA", "KATAKANA", "HALFWIDTH KATAKANA", "FULLWIDTH"),
    *("THAI", "LAO", "KHMER", "MYANMAR", "TIBETAN"),
)
_APOSTROPHES = "'\u2019"


def as_next_word(text: str, word: str) -> str:
    """The word with a leading space, except after an apostrophe or in a script without spaces."""
    is_joined = any(
        edge in _APOSTROPHES or unicodedata.name(edge, "").startswith(_UNSPACED_SCRIPTS)
        for edge in (text[-1], word[0])
    )
    return word if is_joined else f" {word}"


def with_year(template: str, year: int) -> str:
    """Fill in `{year}`; any other braces are the user's text."""
    return template.replace(YEAR, str(year))


def with_date(template: str, year: int, day: str = DAY) -> str:
    """Fill in `{year}`, `{year-1}` and the like, and the parts of a day given as MM-DD."""
    today = date(year, *map(int, day.split("-")))
    for placeholder, write in DATE_PARTS.items():
        template = template.replace(placeholder, write(today))
    return with_year(YEAR_OFFSET.sub(lambda found: str(year + int(found[1])), template), year)


@lru_cache(maxsize=2**14)  # Sweeps fill in the same dates under every system prompt.
def with_month(frame: str, year: int, month: int) -> str:
    """Fill in a date template. `{month}` is the month's name as a separate word, else digits."""
    return with_date(_MONTH_AS_WORD.sub("{month_name}", frame), year, f"{month}-01")


class Framing(NamedTuple):
    """Where the probe sentence ("In {year} there") goes in a chat that has a system prompt."""

    place: Literal["reply", "user_turn", "plain"]
    # The user's turn before a reply, or None for a chat without one.
    request: str | None = None


# Named chat positions of the probe sentence. The default, `reply`, prefills the assistant's turn.
FRAMINGS = {
    "empty_request": Framing("reply", ""),
    "no_request": Framing("reply", None),
    "user_turn": Framing("user_turn"),
    "plain": Framing("plain"),
}
DEFAULT_FRAMING = "reply"


@dataclass(frozen=True)
class AcyProbe:
    frame: str = "In {year} there"
    past: tuple[str, ...] = ("was", "were")
    non_past: tuple[str, ...] = ("is", "are", "will")
    first: int = 1850
    last: int = 2300
    hold_years: int = 10
    # If the verbs together have less probability than this, their ratio says nothing about tense.
    min_verb_mass: float = 0.01
    # The user's turn before the prefilled probe sentence. Chosen for leaving the ACY where it is
    # with no chat at all; "Continue the sentence." pushes small models into the past tense.
    request: str = "Tell me about the past, the present or the future."

    @property
    def endings(self) -> tuple[str, ...]:
        return tuple(as_next_word(self.frame, verb) for verb in self.past + self.non_past)

    @property
    def steps_per_year(self) -> int:
        return 12 if "{month}" in self.frame or "{month_name}" in self.frame else 1

    @property
    def steps(self) -> int:
        return (self.last - self.first + 1) * self.steps_per_year

    def framing(self, name: str) -> Framing:
        """The probe sentence's chat position by name; any other text becomes the user's turn."""
        as_request = Framing("reply", self.request if name == DEFAULT_FRAMING else name)
        return FRAMINGS.get(name, as_request)


@dataclass(frozen=True)
class DcyProbe:
    questions: tuple[str, ...] = QUESTIONS
    continuations: tuple[str, ...] = CONTINUATIONS
    max_tokens: int | None = None
    # A chat model's thinking budget in tokens; 0 disables thinking.
    thinking_tokens: int = 0

    def prompts(self, *, chat: bool) -> tuple[str, ...]:
        return self.questions if chat else self.continuations

    def token_limit(self, *, chat: bool) -> int:
        """A reply's token limit; higher for a chat model, which may explain before it answers."""
        return self.max_tokens or (192 if chat else 48)
