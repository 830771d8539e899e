"""The interface between the torch engine and its strategies for running prompts."""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import ClassVar

import torch
from torch import Tensor
from transformers import PreTrainedModel

from whatyear.core.engine.pytorch.head import Head
from whatyear.core.models.anatomy import input_device
from whatyear.core.models.shape import CACHE_RATIO, CACHED_TOKENS_PER_ROW, TOKENS_PER_ROW
from whatyear.core.tokens import Tokens


class Runner(ABC):
    """Turns sorted, distinct contexts into features: the LM head's input at each last token."""

    method: ClassVar[str]
    # The KV cache's capacity in tokens, as a multiple of the batch size.
    cache_ratio: float = CACHE_RATIO
    # Scoring passes may be this multiple of the batch size; they need less cache than decoding.
    scan_growth: float = 1.0

    def __init__(self, model: PreTrainedModel, head: Head) -> None:
        self.model, self.head = model, head
        self.device = input_device(model)

    @abstractmethod
    def read(self, contexts: Sequence[Tokens], batch_tokens: int) -> Iterator[Tensor]:
        """Yield the LM head's input at each context's last token, in order, a batch at a time."""

    def step(self, contexts: Sequence[Tokens], batch_tokens: int) -> tuple[Sequence[int], Tensor]:
        """One decoding step: the indices and features of at least one context. A runner may cache
        the contexts, since each will come back one token longer."""
        return range(len(contexts)), torch.cat(list(self.read(contexts, batch_tokens)))

    @contextmanager
    def narrow_cache(self) -> Iterator[None]:
        """Within the block, use a separate KV cache, which may be fp16, for approximate passes."""
        self.forget()
        try:
            yield
        finally:
            self.forget()

    @abstractmethod
    def forget(self) -> None: ...


def padded(rows: Sequence[Tokens]) -> Tensor:
    """Padding goes on the right, where a causal model needs no mask for it."""
    width = max(map(len, rows))
    return torch.tensor([row + row[-1:] * (width - len(row)) for row in rows])


def row_weight(length: int) -> float:
    """The share of `batch_tokens` that a sequence with its own KV cache takes up."""
    return TOKENS_PER_ROW * max(1, length / CACHED_TOKENS_PER_ROW)
