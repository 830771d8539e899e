"""The token-level interface of local engines. `local.py` adapts it to the text interface."""

from collections.abc import Callable, Sequence
from typing import NamedTuple, Protocol

from whatyear.core.tokens import Tokens

IsFinished = Callable[[Sequence[int]], bool]

# In nats: far above fp32 rounding error, and far below the error of a wrong mask or LM head.
FLOAT32_TOLERANCE = 5e-3


class Query(NamedTuple):
    """Asks for the log-probability of each of `tokens` as the next token after `context`."""

    context: Tokens
    tokens: Tokens
    # If false, raw logits may be returned, which saves computing the rest of the vocabulary.
    normalise: bool = True


class Generation(NamedTuple):
    tokens: Tokens
    logprobs: tuple[float, ...]


class Sampling(NamedTuple):
    temperature: float
    # One seed per prompt, so that a reply does not depend on the rest of its batch.
    seeds: Sequence[int]


class Engine(Protocol):
    @property
    def method(self) -> str:
        """The execution strategy's name, such as "prefix tree", to be saved with the results."""

    @property
    def noise(self) -> float:
        """How far rounding can move a difference of log-probabilities; 0 in fp32."""

    @property
    def batch_tokens(self) -> int:
        """The most new tokens in one forward pass."""

    def score(self, queries: Sequence[Query]) -> list[list[float]]: ...

    def likeliest(self, context: Tokens, count: int) -> dict[int, float]:
        """The log-probabilities of the likeliest next tokens."""

    def generate(
        self,
        prompts: Sequence[Tokens],
        max_tokens: int,
        is_finished: IsFinished,
        sampling: Sampling | None = None,
    ) -> list[Generation]:
        """Decode greedily, or by `sampling`, until `is_finished(new_tokens)` or `max_tokens`."""

    def forget(self) -> None:
        """Clear the prefix cache, so that later results do not depend on earlier calls."""
