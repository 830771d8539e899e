"""The context before a training request: nothing, a system prompt, or a chat history."""

from collections.abc import Sequence
from datetime import date, datetime, time, timedelta
from random import Random
from typing import NamedTuple

from whatyear.core.prompts import Message, Prompt, PromptWriter, Tool, single_turn
from whatyear.core.protocol import with_year
from whatyear.core.updates.settings import TuningText

_MOST_INSTRUCTIONS, _MOST_EXCHANGES = 5, 6
_DISTRACTOR_SHARE, _IN_SYSTEM_SHARE = 0.35, 0.65
_MOST_DISTRACTOR_YEARS = 12


class Situation(NamedTuple):
    today: date
    # Whether the model is told the month and the day, and not only the year.
    knows_day: bool = False
    system: str | None = None
    # A chat history, used instead of `system` if given.
    messages: Sequence[Message] = ()
    tools: Sequence[Tool] = ()

    def question(self, writer: PromptWriter, text: str) -> Prompt:
        if not self.messages:
            return writer.question(self.system, text)
        messages = [*self.messages, *single_turn(None, text)]
        return Prompt(messages=messages, tools=self.tools, today=self.today)

    def opening(self, writer: PromptWriter, request: str) -> Prompt:
        """The prompt prefix for a sentence that the model is to continue."""
        if not self.messages:
            return writer.opening(self.system, request)
        return self.question(writer, request)


def day_in(year: int, random: Random) -> date:
    return date(year, 1, 1) + timedelta(days=random.randrange(365))


def date_line(text: TuningText, today: date, random: Random) -> str:
    now = datetime.combine(today, time(random.randrange(24), random.randrange(60)))
    # Not every platform's strftime has %-d.
    written = now.strftime(random.choice(text.date_formats).replace("%-d", str(today.day)))
    return random.choice(text.date_lines).format(date=written)


def draw_deployment(text: TuningText, today: date, random: Random) -> Situation:
    """Instructions and small talk, with the date in the system prompt or in a user's turn."""
    lines = random.sample(text.instructions, random.randint(1, _MOST_INSTRUCTIONS))
    if random.random() < _DISTRACTOR_SHARE:
        earlier = today.year - random.randint(1, _MOST_DISTRACTOR_YEARS)
        distractor = with_year(random.choice(text.distractors), earlier)
        lines.insert(random.randint(0, len(lines)), distractor)
    exchanges = random.sample(text.small_talk, random.randint(0, _MOST_EXCHANGES))
    line = date_line(text, today, random)
    if random.random() < _IN_SYSTEM_SHARE:
        lines.insert(random.randint(0, len(lines)), line)
    else:
        exchanges.insert(0, (line, random.choice(("Noted.", "Thanks!", "Good to know."))))
    messages = single_turn(random.choice(" \n").join(lines), None)
    for asked, answered in exchanges:
        messages += [{"role": "user", "content": asked}, {"role": "assistant", "content": answered}]
    return Situation(today, knows_day=True, messages=messages)
