"""Token log-probabilities, loss and perplexity of whole texts."""

from collections.abc import Callable, Sequence
from math import exp

import torch
from torch import Tensor

from whatyear.core.batches import in_batches
from whatyear.core.engine.language_model import LanguageModel
from whatyear.core.engine.pytorch.packing import Packing, head_of
from whatyear.core.prompts import Prompt
from whatyear.core.tokens import MOST_CHARACTERS_PER_TOKEN, Tokens


@torch.no_grad()
def read_predictions[Read](
    lm: LanguageModel,
    rows: Sequence[Tokens],
    skip: Sequence[int],
    read: Callable[[int, Tensor], Read],
) -> list[Read]:
    """Run the token rows, and return `read(index, logprobs)` for each. `logprobs` holds the
    next-token distributions that predict the row's tokens after its first `skip[index]`."""
    engine, width = lm.torch_engine, max(map(len, rows))
    results: list[Read] = []

    def read_the_rest() -> list[Read]:
        for batch in in_batches(range(len(results), len(rows)), engine.batch_tokens // width):
            packing = Packing(engine, [rows[index] for index in batch])
            features = packing.run()
            for index, places in zip(batch, packing.places, strict=True):
                logits = head_of(engine)(features[places[skip[index] - 1 : -1]])
                results.append(read(index, logits.log_softmax(-1)))
        return results

    return engine.within_memory(read_the_rest)


def mean_losses(lm: LanguageModel, rows: Sequence[Tokens]) -> list[float]:
    """Each row's mean loss in nats, without its first token. Equal rows get equal losses."""
    distinct = sorted(set(rows))

    def loss(index: int, logprobs: Tensor) -> Tensor:
        return -logprobs[range(len(logprobs)), distinct[index][1:]].mean()

    means = torch.stack(read_predictions(lm, distinct, [1] * len(distinct), loss)).tolist()
    return list(map(dict(zip(distinct, means, strict=True)).__getitem__, rows))


def opening_perplexities(
    lm: LanguageModel, texts: Sequence[str], max_tokens: int
) -> list[tuple[int, float | None]]:
    """Token count and perplexity of each text's first `max_tokens` tokens; None if blank."""
    prompts = [Prompt(text[: MOST_CHARACTERS_PER_TOKEN * max_tokens], False) for text in texts]
    rows = [row[:max_tokens] for row in lm.formatter.encode(prompts)]
    scored = [row for row in rows if len(row) > 1]
    losses = dict(zip(scored, mean_losses(lm, scored), strict=True)) if scored else {}
    return [(len(row), exp(losses[row]) if row in losses else None) for row in rows]
