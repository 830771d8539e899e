"""Knockouts: ablate one sublayer's output at one token, for every layer, sublayer and token.

Each knockout branches off the prompts' prefix tree, so the tokens before it and the layers below it
are computed only once. All sites of a layer run in one batch.
"""

from collections.abc import Sequence
from functools import partial
from typing import get_args

import torch
from torch import Tensor

from whatyear.core.batches import in_batches
from whatyear.core.engine.language_model import LanguageModel
from whatyear.core.engine.pytorch.head import Head
from whatyear.core.engine.pytorch.packing import Branch, Packing, Rerun, head_of
from whatyear.core.models.anatomy import Sublayer, layers_of, parts_of
from whatyear.core.models.devices import rows_of, upload
from whatyear.core.tokens import Tokens, shared_length

SUBLAYERS: tuple[Sublayer, ...] = get_args(Sublayer)
_HEAD_ROWS = 128


class AnswerClasses:
    """Groups of continuations, such as past and non-past verbs, normalised against each other."""

    def __init__(self, classes: Sequence[Sequence[Tokens]]) -> None:
        everything = [tokens for members in classes for tokens in members]
        # A prefix that all continuations share, such as a space, is moved into the prompt.
        common = min(shared_length(everything), min(map(len, everything)) - 1)
        self.lead = everything[0][:common]
        self._members = [tokens[common:] for tokens in everything]
        self._sizes = list(map(len, classes))
        self.stems = sorted({tokens[:at] for tokens in self._members for at in range(len(tokens))})
        self.tails = [
            s for s in self.stems if not any(o != s and o[: len(s)] == s for o in self.stems)
        ]

    def places(self, rows: Sequence[list[int]]) -> list[int]:
        """The node index of each stem (a proper prefix of a continuation), given the node indices
        of the prompt followed by each tail (a stem that no other stem extends)."""
        return [
            next(
                row[len(stem) - len(tail) - 1]
                for tail, row in zip(self.tails, rows, strict=True)
                if tail[: len(stem)] == stem
            )
            for stem in self.stems
        ]

    def probabilities(self, head: Head, features: Tensor) -> Tensor:
        """Class probabilities [prompt, class] from final hidden states [prompt, stem, width]."""
        tokens = sorted({token for member in self._members for token in member})
        logits = head(features.flatten(0, 1), torch.tensor(tokens)).unflatten(0, features.shape[:2])
        # All classes share the first token's softmax normaliser, so only later tokens need one.
        for stem in range(1, len(self.stems)):
            totals = [head(rows).logsumexp(-1) for rows in features[:, stem].split(_HEAD_ROWS)]
            logits[:, stem] -= torch.cat(totals)[:, None]
        steps = torch.zeros(len(self.stems), len(tokens), len(self._members), dtype=torch.float64)
        for index, member in enumerate(self._members):
            for at, token in enumerate(member):
                steps[self.stems.index(member[:at]), tokens.index(token), index] = 1
        scores = logits.cpu().double().flatten(1) @ steps.flatten(0, 1)
        return torch.stack(
            [part.logsumexp(-1) for part in scores.split(self._sizes, -1)], -1
        ).softmax(-1)


def knock_out(
    lm: LanguageModel,
    prompts: Sequence[Tokens],
    sites: Sequence[Sequence[int]],
    answers: AnswerClasses,
    *,
    to_mean: bool = False,
) -> tuple[Tensor, Tensor]:
    """The answer classes' probabilities with no ablation, as [prompt, class], and after each one,
    as [prompt, site, layer, sublayer, class]. `sites` has equally many token indices per prompt."""
    return lm.torch_engine.within_memory(lambda: _knock_out(lm, prompts, sites, answers, to_mean))


@torch.no_grad()
def _knock_out(
    lm: LanguageModel,
    prompts: Sequence[Tokens],
    sites: Sequence[Sequence[int]],
    answers: AnswerClasses,
    to_mean: bool,
) -> tuple[Tensor, Tensor]:
    layers, head, count = (
        layers_of(lm.model),
        head_of(lm.torch_engine),
        len(answers.tails),
    )
    sublayers = [[getattr(parts_of(layer), name) for name in SUBLAYERS] for layer in layers]
    trunk = Packing(
        lm.torch_engine, [prompt + tail for prompt in prompts for tail in answers.tails]
    )
    features, entering, outputs = trunk.record(
        inputs=layers, outputs=[m for pair in sublayers for m in pair if to_mean]
    )
    # Leave out first tokens, whose huge activations would dominate the mean.
    ordinary = [
        place
        for n, prompt in enumerate(prompts)
        for place in trunk.places[n * count][1 : len(prompt)]
    ]
    means = {module: output[ordinary].mean(0) for module, output in outputs.items()}

    def read(packing: Packing, features: Tensor) -> Tensor:
        nodes = list(map(answers.places, in_batches(packing.places, count)))
        return answers.probabilities(head, rows_of(features, nodes))

    def replaced(nodes: Tensor, value: Tensor | float, output: Tensor) -> Tensor:
        output = output.clone()
        output[upload(nodes, output.device)] = value
        return output

    knockouts = [
        (n, site, kind)
        for n, prompt_sites in enumerate(sites)
        for site in prompt_sites
        for kind in range(len(SUBLAYERS))
    ]
    after = []
    for batch in in_batches(
        knockouts,
        lm.torch_engine.batch_tokens,
        lambda w: trunk.branch_cost(len(prompts[w[0]]), w[1], answers.tails),
    ):
        branches = [
            Branch(n * count + tail, site, (site, kind))
            for n, site, kind in batch
            for tail in range(count)
        ]
        rerun = Rerun(trunk, branches)
        kinds = torch.tensor([kind for _, _, kind in batch]).repeat_interleave(count)
        by_layer = []
        for index, (layer, pair) in enumerate(zip(layers, sublayers, strict=True)):
            edits = {
                m: partial(replaced, rerun.starts[kinds == kind], means.get(m, 0.0))
                for kind, m in enumerate(pair)
            }
            by_layer.append(
                read(rerun, rerun.run_from(index, rerun.entering(entering[layer]), edits))
            )
        after.append(torch.stack(by_layer, dim=1))
    return read(trunk, features), torch.cat(after).unflatten(
        0, (len(prompts), -1, len(SUBLAYERS))
    ).transpose(2, 3)
