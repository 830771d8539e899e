"""Verify an engine against plain fp32 forward passes of the transformers model."""

from collections.abc import Sequence
from typing import NamedTuple

import torch
from torch import Tensor
from transformers import PreTrainedModel

from whatyear.core.engine.interface import FLOAT32_TOLERANCE, Engine, Query
from whatyear.core.errors import InputError
from whatyear.core.models.anatomy import decoder_of, input_device
from whatyear.core.models.arithmetic import Float32Arithmetic
from whatyear.core.models.formatter import ChatFormatter
from whatyear.core.models.internals import without_kernels
from whatyear.core.prompts import Prompt, dated
from whatyear.core.protocol import AcyProbe, DcyProbe
from whatyear.core.tokens import Tokens

_LIKELY_TOKENS = 8


class Reference(NamedTuple):
    """The likeliest next tokens after some prompts, and their log-probabilities."""

    queries: list[Query]
    logprobs: Tensor

    @classmethod
    def of(cls, prompts: Sequence[Tokens], distributions: Tensor) -> "Reference":
        logprobs, tokens = distributions.cpu().topk(_LIKELY_TOKENS)
        return cls(list(map(Query, prompts, map(tuple, tokens.tolist()))), logprobs)

    def error(self, engine: Engine) -> float:
        """The engine's largest error in a log-probability, or in the gap between two tokens'."""
        errors = torch.tensor(engine.score(self.queries)) - self.logprobs
        return float((errors.amax(-1).clamp(min=0) - errors.amin(-1).clamp(max=0)).max())

    def check(self, engine: Engine, tolerance: float = FLOAT32_TOLERANCE) -> float:
        """Return the engine's error, or raise `InputError` if it exceeds the tolerance."""
        if not (error := self.error(engine)) < tolerance:
            raise InputError(f"the engine is {error:.3g} nats off a plain forward pass")
        return error


def sample_prompts(formatter: ChatFormatter) -> list[Tokens]:
    """Typical ACY and DCY prompts, on which an engine is verified and its noise measured."""
    acy = AcyProbe()
    texts = DcyProbe().prompts(chat=formatter.chat)
    asked = formatter.render([formatter.question(None, text) for text in texts])
    answered = [prompt.then(" 20") for prompt in asked]
    frames = dated(acy.frame, range(acy.first, acy.last, 9))
    check = Prompt("In 1999 there was a year that ended.", templated=False)
    return formatter.encode([check, *asked, *answered, *frames])


@torch.inference_mode()
def plain_reference(model: PreTrainedModel, prompts: Sequence[Tokens]) -> Reference:
    """Compute the reference one prompt at a time, with no cache and the model's own LM head."""
    with Float32Arithmetic(), without_kernels(decoder_of(model)):
        rows = [
            model(input_ids=torch.tensor([prompt]).to(input_device(model)), use_cache=False)
            .logits[0, -1]
            .log_softmax(-1)
            for prompt in prompts
        ]
    return Reference.of(prompts, torch.stack(rows))
