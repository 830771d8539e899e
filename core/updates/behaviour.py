"""Whether an update changes chats that have nothing to do with the year."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple, Self

import torch

from whatyear.core.batches import in_batches
from whatyear.core.engine.language_model import LanguageModel
from whatyear.core.engine.pytorch.packing import Packing, head_of
from whatyear.core.prompts import Prompt
from whatyear.core.updates.anchors import Anchor, divergences, write_anchors

REPLY_TOKENS = 32


class Check(NamedTuple):
    kind: str
    prompt: Prompt
    # A regular expression that a good reply matches. The user's own chats have none.
    pattern: str | None = None

    def passes(self, reply: str) -> bool:
        return bool(self.pattern and re.search(self.pattern, reply, re.IGNORECASE))


@dataclass(frozen=True)
class SourceBehaviour:
    checks: Sequence[Check]
    # For each test chat, the original model's greedy reply and its top-k predictions.
    anchors: Sequence[Anchor]

    @classmethod
    def of(cls, source: LanguageModel, checks: Sequence[Check]) -> Self:
        prompts = [check.prompt for check in checks]
        return cls(checks, write_anchors(source, prompts, REPLY_TOKENS, None) if checks else [])

    def compare(self, lm: LanguageModel) -> list[dict[str, Any]]:
        """Per kind of chat: KL from the original model, and how many right replies stay right."""
        rows = []
        pairs = list(zip(self.checks, self.anchors, strict=True))
        known = [c for c, a in pairs if c.passes(lm.formatter.decode(a.likely[:, 0].tolist()))]
        replies = lm.engine.generate([c.prompt for c in known], REPLY_TOKENS) if known else []
        kept = [c for c, reply in zip(known, replies, strict=True) if c.passes(reply.text)]
        for kind in dict.fromkeys(check.kind for check in self.checks):
            anchors = [anchor for check, anchor in pairs if check.kind == kind]
            rows.append(
                {
                    "kind": kind,
                    "chats": len(anchors),
                    "kl": _mean_divergence(lm, anchors),
                    "known": sum(check.kind == kind for check in known),
                    "kept": sum(check.kind == kind for check in kept),
                }
            )
        return rows


@torch.no_grad()
def _mean_divergence(lm: LanguageModel, anchors: Sequence[Anchor]) -> float:
    engine, found = lm.torch_engine, []
    for batch in in_batches(anchors, engine.batch_tokens, lambda anchor: len(anchor.tokens)):
        packing = Packing(engine, [anchor.tokens for anchor in batch])
        rows = zip(packing.places, batch, strict=True)
        places = [place for row, anchor in rows for place in row[-len(anchor.likely) :]]
        found.append(divergences(head_of(engine), packing.run()[places], batch))
    return max(0.0, float(torch.cat(found).mean()))
