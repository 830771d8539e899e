"""Which tense a model expects next."""

from collections.abc import Mapping, Sequence
from functools import lru_cache
from math import exp, inf, log
from typing import NamedTuple

from whatyear.core.engine.text import Bounds, TextEngine
from whatyear.core.prompts import Prompt, PromptWriter
from whatyear.core.protocol import AcyProbe

# The smallest relative difference of probabilities that fp32 can tell from 0.
_ROUNDING = 1e-7


class Tense(NamedTuple):
    # log P(non-past) - log P(past). If a server's top k gives only bounds: the bound nearer to 0,
    # and exactly 0 if the bounds allow either tense.
    margin: float
    # The tenses' probabilities; None if the softmax over the vocabulary was skipped.
    past: float | None
    non_past: float | None


def score_tenses(
    engine: TextEngine,
    formatter: PromptWriter,
    prompts: Sequence[Prompt],
    probe: AcyProbe,
    whole: Sequence[bool] | None = None,
) -> list[Tense]:
    """Score the tense after each prompt. `whole` marks those given a full softmax; default all."""
    whole, endings = whole or [True] * len(prompts), probe.endings
    sides = range(len(probe.past)), range(len(probe.past), len(endings))
    may_overlap = any(_stems(endings))
    tenses = []
    for prompt, normalised, bounds in zip(
        prompts, whole, engine.score(prompts, [endings] * len(prompts), whole), strict=True
    ):
        stems = dict(_stems(formatter.spell(prompt, endings))) if may_overlap else {}
        # A verb in a server's top k is a single token, so it overlaps no shorter verb.
        if engine.gives_bounds:
            stems = {verb: stem for verb, stem in stems.items() if bounds[verb].low == -inf}
        past, non_past = (_total_logprob(side, bounds, stems) for side in sides)
        low, high = non_past.low - past.high, non_past.high - past.low
        masses = (exp(past.low), exp(non_past.low)) if normalised else (None, None)
        tenses.append(Tense(min(max(0.0, low), high), *masses))
    return tenses


@lru_cache(maxsize=64)
def _stems(verbs: tuple[Sequence[object], ...]) -> list[tuple[int, int]]:
    """Index pairs (verb, the longest other verb that is its prefix), such as `has been`, `has`."""
    shortest_first = sorted(enumerate(verbs), key=lambda pair: len(pair[1]))
    stems = {
        verb: stem
        for verb, spelt in enumerate(verbs)
        for stem, start in shortest_first
        if len(start) < len(spelt) and spelt[: len(start)] == start
    }
    return list(stems.items())


def _total_logprob(side: range, bounds: Sequence[Bounds], stems: Mapping[int, int]) -> Bounds:
    """One tense's total log-probability. Where one verb is a prefix of another, a continuation
    counts only for the longer verb."""
    counted = [bounds[verb] for verb in side if stems.get(verb) not in side]
    lost = [bounds[verb] for verb, stem in stems.items() if stem in side and verb not in side]
    return Bounds(
        _log_sum([each.low for each in counted], less=[each.high for each in lost]),
        _log_sum([each.high for each in counted], less=[each.low for each in lost]),
    )


def _log_sum(logs: Sequence[float], less: Sequence[float]) -> float:
    if (top := max(logs)) == -inf:
        return top
    total = sum(exp(value - top) for value in logs) - sum(exp(value - top) for value in less)
    return top + log(max(total, _ROUNDING))
