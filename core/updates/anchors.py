"""KL-reference texts (anchors): the original model's generations and its top-k predictions."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from math import log
from random import Random

import torch
from torch import Tensor

from whatyear.core.engine.language_model import LanguageModel
from whatyear.core.engine.pytorch.decoding import Decoding, Pick, Reply
from whatyear.core.engine.pytorch.head import Head
from whatyear.core.prompts import Prompt
from whatyear.core.tokens import Tokens

# Prompt templates for the KL-reference texts, by kind, and the `topics` that fill them.
Seeds = Mapping[str, Sequence[str]]
_LIKELY = 24
# Run the LM head on this many rows at a time; the allocator cannot reuse larger logit buffers.
_HEAD_ROWS = 80


@dataclass(frozen=True)
class Anchor:
    tokens: Tokens
    # The original model's top-k token ids and their probabilities, as [generated token, k].
    likely: Tensor
    probabilities: Tensor


def write_anchors(
    lm: LanguageModel, prompts: Sequence[Prompt], length: int, seed: int | None
) -> list[Anchor]:
    """Generate a KL-reference text from each prompt: sampled, or greedy if `seed` is None."""
    replies = [Reply(row, index) for index, row in enumerate(lm.formatter.encode(prompts))]
    seen: dict[tuple[int, int], tuple[list[int], list[float]]] = {}

    def choose(logits: Tensor, owners: Sequence[Reply]) -> list[Pick]:
        top, picks = logits.softmax(-1).topk(_LIKELY), []
        for reply, likely, chances in zip(
            owners, top.indices.tolist(), top.values.tolist(), strict=True
        ):
            seen[reply.index, len(reply.tokens)] = likely, chances
            # Seed each token separately, so that the text does not depend on the batching.
            random = Random(f"{seed}:{reply.index}:{len(reply.tokens)}")
            [rank] = [0] if seed is None else random.choices(range(len(likely)), chances)
            picks.append(Pick(likely[rank], log(chances[rank])))
        return picks

    ends = lm.formatter.end_tokens
    lm.torch_engine.decode(replies, Decoding(choose, lambda said: said[-1] in ends, length, None))
    anchors = []
    for reply in replies:
        likely, chances = zip(
            *(seen[reply.index, at] for at in range(len(reply.tokens))), strict=True
        )
        anchors.append(
            Anchor(reply.prompt + reply.tokens[:-1], torch.tensor(likely), torch.tensor(chances))
        )
    return anchors


def divergences(head: Head, features: Tensor, anchors: Sequence[Anchor]) -> Tensor:
    """KL(original || updated) at each generated token; tokens outside the top k form one bucket."""
    likely = torch.cat([anchor.likely for anchor in anchors])
    parts = (head(rows).log_softmax(-1) for rows in features.split(_HEAD_ROWS))
    now = torch.cat(
        [p.gather(-1, t.to(p.device)) for p, t in zip(parts, likely.split(_HEAD_ROWS), strict=True)]
    )
    before = torch.cat([anchor.probabilities for anchor in anchors]).to(now)
    rest_before, rest_now = ((1 - p.sum(-1)).clamp(min=1e-6) for p in (before, now.exp()))
    return (before.xlogy(before) - before * now).sum(-1) + rest_before * (
        rest_before / rest_now
    ).log()


def seed_texts(seeds: Seeds, kind: str, count: int, random: Random) -> list[str]:
    """`count` random prompts: templates of one kind, each filled with a random topic."""
    texts = (
        random.choice(seeds[kind]).format(random.choice(seeds["topics"])) for _ in range(count)
    )
    return [text[0].upper() + text[1:] for text in texts]


def own_prose(lm: LanguageModel, seeds: Seeds, count: int, length: int, seed: int) -> list[Anchor]:
    openings = seed_texts(seeds, "openings", count, Random(seed))
    return write_anchors(lm, [Prompt(text, templated=False) for text in openings], length, seed)
