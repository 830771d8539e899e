"""Prompts as text and conversations, before any backend renders or tokenises them."""

from collections.abc import Iterable, Mapping, Sequence
from copy import copy
from datetime import date
from typing import Any, NamedTuple, Self

from whatyear.core.errors import InputError
from whatyear.core.protocol import Framing, with_year

# A chat message and a tool definition, in the format of OpenAI's chat completions API.
Message = Mapping[str, Any]
Tool = Mapping[str, Any]


class Prompt(NamedTuple):
    """Bare text to continue, or a conversation whose answer starts with `text`."""

    text: str = ""
    # Whether `text` came from a chat template, which writes the special tokens itself.
    templated: bool = False
    messages: Sequence[Message] = ()
    tools: Sequence[Tool] = ()
    # If set, a chat template keeps the dates that it writes, and takes this day as today.
    today: date | None = None

    def then(self, text: str) -> "Prompt":
        return Prompt(self.text + text, self.templated, self.messages, self.tools, self.today)


def dated(frame: str, years: Iterable[int]) -> list[Prompt]:
    """One plain-text prompt per year, from a template such as "In {year} there"."""
    return [Prompt(with_year(frame, year)) for year in years]


def single_turn(system: str | None, user: str | None) -> list[Message]:
    turns = {"system": system, "user": user}
    return [{"role": role, "content": text} for role, text in turns.items() if text is not None]


def text_of(content: Any) -> str:
    """A message's content, which the API allows to be null, a string or a list of parts."""
    if isinstance(content, list):
        return "".join(part["text"] for part in content if part.get("type", "text") == "text")
    return str(content or "")


class PromptWriter:
    """Writes the probes' prompts for a chat model or a base model."""

    def __init__(self, *, chat: bool, separator: str = "\n") -> None:
        self.chat, self.separator = chat, separator
        self.today: date | None = None

    def as_served(self, today: date | None) -> Self:
        """A writer whose chats keep the template's own dates, as a server would on that day."""
        writer = copy(self)
        writer.today = today
        return writer

    def writes_a_date(self, prompt: Prompt) -> bool:
        """Whether the chat template is known to add a date to the prompt."""
        return False

    def framed(self, system: str | None, framing: Framing) -> Prompt:
        """The prompt before "In {year} there"; `framing` is that sentence's chat position."""
        if system is None or not self.chat or framing.place == "plain":
            return Prompt("" if system is None else system + self.separator)
        if framing.place == "user_turn":
            raise InputError("a server cannot continue the user's turn")
        return Prompt(messages=single_turn(system, framing.request), today=self.today)

    def spell(self, prompt: Prompt, endings: tuple[str, ...]) -> tuple[Sequence[object], ...]:
        """Each ending as the model's tokens, or as characters if its tokenizer is not known."""
        return endings

    def opening(self, system: str | None, request: str) -> Prompt:
        """The prompt that precedes a sentence which the model is to continue."""
        return self.framed(system, Framing("reply", request))

    def question(self, system: str | None, text: str) -> Prompt:
        """A question to a chat model, or a sentence for a base model to complete."""
        if not self.chat:
            return self.opening(system, "").then(text)
        return Prompt(messages=single_turn(system, text), today=self.today)
