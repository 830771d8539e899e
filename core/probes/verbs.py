"""The log-odds of non-past against past verbs as a tensor, for verbs of one token each."""

from dataclasses import dataclass
from typing import Self

import torch
from torch import Tensor

from whatyear.core.engine.pytorch.head import Head
from whatyear.core.errors import InputError
from whatyear.core.models.formatter import ChatFormatter
from whatyear.core.prompts import dated
from whatyear.core.protocol import AcyProbe


@dataclass(frozen=True)
class Verbs:
    past: tuple[int, ...]
    non_past: tuple[int, ...]

    @classmethod
    def of(cls, formatter: ChatFormatter, probe: AcyProbe, *, strict: bool = True) -> Self:
        """The verbs' token ids. A multi-token verb raises if `strict`, and else is left out."""
        [sentence] = dated(probe.frame, [probe.first])
        [(context, endings)] = formatter.split([sentence], probe.endings)
        if formatter.encode([sentence]) != [context]:
            raise InputError("the frame must end with a word, which its verb does not merge into")
        spelt = dict(zip(probe.past + probe.non_past, endings, strict=True))
        if strict and (long := [verb for verb, tokens in spelt.items() if len(tokens) > 1]):
            raise InputError(
                f"the verb {long[0]!r} takes several tokens; this experiment needs one"
            )
        past, non_past = (
            tuple(spelt[verb][0] for verb in verbs if len(spelt[verb]) == 1)
            for verbs in (probe.past, probe.non_past)
        )
        return cls(past, non_past)

    def margins(self, head: Head, features: Tensor) -> Tensor:
        logits = head(features, torch.tensor(self.past + self.non_past)).float()
        return logits[:, len(self.past) :].logsumexp(-1) - logits[:, : len(self.past)].logsumexp(-1)
