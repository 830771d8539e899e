"""Run knockouts on the ACY's and the DCY's prompts, and summarise their effects."""

from collections import Counter
from collections.abc import Sequence
from itertools import product
from typing import NamedTuple

import torch
from torch import Tensor

from whatyear.core.batches import in_batches
from whatyear.core.causal.das import tense_labels, year_ends
from whatyear.core.causal.knockouts import SUBLAYERS, AnswerClasses, knock_out
from whatyear.core.causal.shots import Shots, shot_prompts
from whatyear.core.engine.language_model import LanguageModel
from whatyear.core.errors import InputError
from whatyear.core.models.formatter import ChatFormatter
from whatyear.core.prompts import Prompt, dated
from whatyear.core.protocol import AcyProbe
from whatyear.core.tokens import Tokens, shared_length

PREFIXES = range(190, 210)
_MAX_YEARS_FROM_ACY = 100


class KnockoutEffect(NamedTuple):
    layer: int
    sublayer: str
    position: int
    token: str
    prompts: int
    before: float
    shift: float
    variance: float


def trace_tense(
    lm: LanguageModel, probe: AcyProbe, count: int, *, future: bool, to_mean: bool
) -> list[KnockoutEffect]:
    """How much each knockout lowers the correct tense's probability, normalised over the verbs."""
    formatter, labels = lm.formatter, tense_labels(lm, probe)
    acy = next((year for year, non_past in labels.items() if non_past), probe.first)
    if acy == probe.first:
        raise InputError("the model has no ACY, so years cannot be split into past and future")
    right = [
        y
        for y in labels
        if labels[y] == (y >= acy) == future and abs(y - acy) <= _MAX_YEARS_FROM_ACY
    ]
    rows = formatter.encode(dated(probe.frame, right))
    chosen = _evenly_spaced(_same_length(rows), count)
    years, prompts = [right[index] for index in chosen], [rows[index] for index in chosen]
    [(_, verbs)] = formatter.split(dated(probe.frame, years[:1]), probe.endings)
    answers = AnswerClasses([verbs[: len(probe.past)], verbs[len(probe.past) :]])
    prompts = [prompt + answers.lead for prompt in prompts]
    sites = list(range(len(prompts[0])))
    before, after = knock_out(lm, prompts, [sites] * len(prompts), answers, to_mean=to_mean)
    right_class = 1 if future else 0
    before, after = before[..., right_class], after[..., right_class]
    end = year_ends(formatter, probe.frame, years)[0]
    names = [_token_label(formatter, [prompt[site] for prompt in prompts]) for site in sites]
    return _effects(
        before, before[:, None, None, None] - after, [site - end for site in sites], names
    )


def year_prefixes(formatter: ChatFormatter, prompt: Prompt) -> AnswerClasses:
    """One answer class per decade: the shortest token sequences that spell its first 3 digits.

    Where the tokenizer has three-digit tokens, as OLMo's has, each class is that one token.
    """
    years = [10 * prefix + digit for prefix in PREFIXES for digit in range(10)]
    [(_, spellings)] = formatter.split([prompt], tuple(f" {year}" for year in years))

    def shortened(tokens: Tokens) -> Tokens:
        lengths = range(1, len(tokens) + 1)
        return next(tokens[:n] for n in lengths if len(formatter.decode(tokens[:n]).strip()) >= 3)

    return AnswerClasses(
        [sorted(set(decade)) for decade in in_batches(map(shortened, spellings), 10)]
    )


def trace_year(
    lm: LanguageModel, shots: Shots, count: int, *, to_mean: bool
) -> list[KnockoutEffect]:
    """The absolute change that each knockout makes in the year's expected first three digits."""
    formatter, written = lm.formatter, shot_prompts(lm.formatter, shots)
    answers = year_prefixes(formatter, written[0].whole)
    rows = [row + answers.lead for row in formatter.encode([each.whole for each in written])]
    pasts = formatter.encode([each.examples for each in written])
    starts = [shared_length([row, past]) for row, past in zip(rows, pasts, strict=True)]
    chosen = _same_length([row[start:] for row, start in zip(rows, starts, strict=True)])[:count]
    prompts = [rows[index] for index in chosen]
    sites = [[0, *range(starts[index], len(rows[index]))] for index in chosen]
    prefixes = torch.tensor(PREFIXES, dtype=torch.float64)
    before, after = (p @ prefixes for p in knock_out(lm, prompts, sites, answers, to_mean=to_mean))
    columns = zip(
        *(
            [prompt[site] for site in indices]
            for prompt, indices in zip(prompts, sites, strict=True)
        ),
        strict=True,
    )
    names = ["(first)", *(_token_label(formatter, column) for column in list(columns)[1:])]
    return _effects(
        before, (after - before[:, None, None, None]).abs(), range(-1, len(names) - 1), names
    )


def _same_length(rows: Sequence[Tokens]) -> list[int]:
    """The indices of the rows of the commonest length, so that token positions line up."""
    [(length, _)] = Counter(map(len, rows)).most_common(1)
    return [index for index, row in enumerate(rows) if len(row) == length]


def _evenly_spaced(items: Sequence[int], count: int) -> list[int]:
    return list(dict.fromkeys(items[index * len(items) // count] for index in range(count)))


def _token_label(formatter: ChatFormatter, tokens: Sequence[int]) -> str:
    texts = {str(formatter.tokenizer.decode([token])) for token in tokens}
    if len(texts) == 1:
        return texts.pop()
    first = min(texts).strip()
    return "#" * len(first) if first.isdigit() else "(varies)"


def _effects(
    before: Tensor, shifts: Tensor, positions: Sequence[int], names: Sequence[str]
) -> list[KnockoutEffect]:
    if not shifts.isfinite().all():
        raise FloatingPointError("a knockout led to NaN or infinity")
    means, variances = shifts.mean(0), shifts.var(0, correction=0)
    return [
        KnockoutEffect(
            layer,
            SUBLAYERS[kind],
            positions[site],
            names[site],
            len(before),
            float(before.mean()),
            float(means[site, layer, kind]),
            float(variances[site, layer, kind]),
        )
        for site, layer, kind in product(*map(range, means.shape))
    ]
