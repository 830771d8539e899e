"""The text interface that probes use on any backend: scoring and generation."""

import re
from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from whatyear.core.engine.interface import Sampling
from whatyear.core.prompts import Prompt, PromptWriter

# A stop condition: the index at which to cut the text generated so far, or None to continue.
EndOf = Callable[[str], int | None]
# Recomputes the fp16 decisions at some indices at full precision, and returns their logit gaps.
Redo = Callable[[list[int]], Sequence[float]]


class Bounds(NamedTuple):
    """Bounds on a log-probability. They differ only if a server returns just its top-k tokens."""

    low: float
    high: float


class ToolCall(NamedTuple):
    name: str
    # A JSON object, as the model wrote it.
    arguments: str


@dataclass(frozen=True)
class Completion:
    text: str
    # Whether the token limit ended the reply, before a stop condition or the model did.
    cut: bool = False
    # The reasoning before the reply, if it was enabled or the model reasoned anyway.
    thought: str | None = None
    # The tool calls that a server parsed. A local model's calls stay in `text`.
    tool_calls: tuple[ToolCall, ...] = ()
    # The rendered prompt, to be saved with the results.
    prompt: str = ""
    # The probability of the tokens that spell `text[start:end]`; None without log-probabilities.
    probability: Callable[[int, int], float | None] = field(
        default=lambda start, end: None, compare=False, repr=False
    )


class TextEngine(ABC):
    # How far rounding can move a difference of log-probabilities; 0 in fp32.
    noise: float = 0.0
    # How many new tokens are worth sending at once.
    batch_tokens: int = 2**20
    # Whether log-probabilities may be only bounds, as from a server that returns just its top k.
    gives_bounds: bool = False

    @property
    def method(self) -> str:
        """The name of the execution strategy, to be saved with the results."""
        return type(self).__name__

    @abstractmethod
    def score(
        self,
        prompts: Sequence[Prompt],
        continuations: Sequence[tuple[str, ...]],
        normalise: Sequence[bool] | None = None,
    ) -> list[list[Bounds]]:
        """The log-probability of each of each prompt's continuations.

        Where `normalise` is false, a prompt's scores may all be off by one constant, which saves
        computing the rest of the vocabulary.
        """

    @abstractmethod
    def generate(
        self,
        prompts: Sequence[Prompt],
        max_tokens: int,
        end_of: EndOf | None = None,
        sampling: Sampling | None = None,
        thinking_tokens: int = 0,
        end_marks: re.Pattern[str] | None = None,
    ) -> list[Completion]:
        """One reply to each prompt, greedy unless `sampling` is given.

        Args:
            prompts: Bare text or conversations.
            max_tokens: The limit on a reply, not counting its reasoning.
            end_of: Ends a reply early.
            sampling: A temperature, and a seed for each prompt.
            thinking_tokens: The budget for reasoning; with 0, a chat model is told not to reason.
            end_marks: A hint that `end_of` can only end a reply shortly after such text.
        """

    def likeliest(self, prompt: Prompt, count: int) -> list[tuple[str, float]]:
        """At most `count` next tokens with their probabilities, the likeliest first."""
        return []

    def roughly(self, resumable_work: Callable[[], None]) -> None:
        """Run `resumable_work`, possibly in fp16. The caller must then `settle` the near-ties."""
        resumable_work()

    def settle(self, leads: Sequence[float], redo: Redo, *, audit: bool = True) -> None:  # noqa: B027
        """Call `redo` on the near-ties, such as tense choices, that fp16 error could have flipped.

        `leads` are their logit gaps in nats. With `audit`, the smallest gaps are always redone.
        """

    def forget(self) -> None:  # noqa: B027
        """Drop cached prefixes, so that what follows does not depend on what came before."""


@dataclass
class TextModel:
    """A model on any backend: `formatter` writes its prompts, and `engine` runs them."""

    engine: TextEngine
    formatter: PromptWriter
    # The engine's largest log-probability error against plain forward passes, if fully checked.
    plain_error: float | None = None
    # Other backend metadata to save with the results.
    facts: Mapping[str, Any] = field(default_factory=dict)
    # A faster fp16 engine: the same measured years and greedy text, but approximate probabilities.
    first_pass: TextEngine | None = None
