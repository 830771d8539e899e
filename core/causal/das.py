"""Distributed alignment search (DAS): learn a subspace whose interchange swaps the tense.

The prompts' activations are computed once. A training step then recomputes only the tokens from the
intervention on, in the layers above it, for all seeds and positions together.
"""

from collections.abc import Callable, Iterator, Sequence
from itertools import product
from random import Random
from typing import Literal, NamedTuple

import torch
from torch import Tensor
from torch.nn import functional
from transformers import PreTrainedModel

from whatyear.core.batches import in_batches
from whatyear.core.causal.pairs import Labels, Pair, draw_pairs, split_years
from whatyear.core.causal.settings import Search
from whatyear.core.engine.language_model import LanguageModel
from whatyear.core.engine.pytorch.packing import Branch, Packing, Rerun, head_of
from whatyear.core.errors import InputError
from whatyear.core.models.anatomy import layers_of
from whatyear.core.models.deltas import remove_terms
from whatyear.core.models.devices import rows_of, upload
from whatyear.core.models.formatter import ChatFormatter
from whatyear.core.models.internals import reinitialise
from whatyear.core.probes.acy import measure_acy
from whatyear.core.probes.verbs import Verbs
from whatyear.core.prompts import Prompt, dated
from whatyear.core.protocol import YEAR, AcyProbe

NUMBER_FRAMES = (
    "Adding 12 to {year} gives a larger sum",
    "The sum of 7 and {year} equals the total",
    "If you multiply 3 by {year} you get more",
)
Condition = Literal["learned", "random subspace", "numbers as sources"]
_PAIRS_PER_PASS = 512


class Score(NamedTuple):
    position: int
    seed: int
    condition: Condition
    split: str
    # Interchange intervention accuracy, on pairs whose tense should and should not change.
    iia_changing: float
    iia_keeping: float


def tense_labels(lm: LanguageModel, probe: AcyProbe) -> Labels:
    [acy] = measure_acy(lm.engine, lm.formatter, [None], probe, with_mass=False)
    if acy.status == "low_verb_mass":
        raise InputError(
            f"after {probe.frame!r} its verbs have only {acy.verb_mass:.2%} of the probability, "
            "which is under acy.min_verb_mass"
        )
    lm.engine.forget()
    return {point.year: point.margin > 0 for point in acy.curve}


def year_ends(
    formatter: ChatFormatter, frame: str, years: Sequence[int], positions: Sequence[int] = (0,)
) -> list[int]:
    """The index of each year's last token. Refuses `positions` that fall outside the prompt."""
    starts = formatter.encode(dated(frame.partition(YEAR)[0] + YEAR, years))
    rows = formatter.encode(dated(frame, years))
    for row, start in zip(rows, starts, strict=True):
        if row[: len(start)] != start:
            raise InputError(f"in {frame!r}, the year merges into the token after it")
        if outside := [p for p in positions if not 0 <= len(start) - 1 + p < len(row)]:
            raise InputError(f"position {outside[0]} lies outside {formatter.decode(row)!r}")
    return [len(start) - 1 for start in starts]


def randomise(model: PreTrainedModel) -> None:
    """Reinitialise the model's weights in place, for the untrained control."""
    torch.manual_seed(0)
    remove_terms(model)
    reinitialise(model)


def _orthonormal(raw: Tensor) -> Tensor:
    bases: Tensor = torch.linalg.qr(raw).Q
    return bases


class Interchanges(NamedTuple):
    rerun: Rerun
    sources: Tensor
    # Per (base, source) pair: its subspace's index, and +1 if the source year is non-past, else -1.
    runs: Tensor
    signs: Tensor


class Alignment:
    """Trains and scores subspaces. A run is one (position, seed); shapes are [run, width, dim]."""

    def __init__(
        self,
        lm: LanguageModel,
        probe: AcyProbe,
        labels: Labels,
        search: Search,
        layers: Sequence[int],
    ) -> None:
        self.runs = list(product(search.positions, range(search.seeds)))
        self.splits = split_years(labels)
        self.labels, self._search = labels, search
        self._head, self._verbs = head_of(lm.torch_engine), Verbs.of(lm.formatter, probe)
        formatter, tested = lm.formatter, self.splits["test"]
        self._row_of: dict[tuple[bool, int], int] = {}
        self._ends: list[int] = []
        prompts: list[Prompt] = []
        groups = [(False, probe.frame, list(labels))]
        groups += [
            (True, frame, tested[n :: len(NUMBER_FRAMES)]) for n, frame in enumerate(NUMBER_FRAMES)
        ]
        for is_number, frame, years in groups:
            self._row_of |= {(is_number, year): len(prompts) + n for n, year in enumerate(years)}
            self._ends += year_ends(formatter, frame, years, search.positions)
            prompts += dated(frame, years)
        self._trunk = Packing(lm.torch_engine, formatter.encode(prompts))
        modules = layers_of(lm.model)
        _, entering, _ = self._trunk.record(inputs=[modules[layer] for layer in layers])
        self._streams = {layer: entering[modules[layer]] for layer in layers}

        randoms = [Random(seed) for _, seed in self.runs]
        keeping = search.batch // 4
        self._steps = [
            self.interchanges(
                [
                    draw_pairs(self.splits["training"], labels, search.batch - keeping, keeping, r)
                    for r in randoms
                ]
            )
            for _ in range(search.steps)
        ]

    def held_out(self, split: str) -> list[Pair]:
        return draw_pairs(
            self.splits[split], self.labels, self._search.pairs, self._search.pairs, Random(split)
        )

    def interchanges(
        self, pairs_by_run: Sequence[Sequence[Pair]], *, numbers: bool = False
    ) -> Interchanges:
        branches: list[Branch] = []
        sources, runs, signs = [], [], []
        for run, ((position, _), pairs) in enumerate(zip(self.runs, pairs_by_run, strict=True)):
            for pair in pairs:
                base, source = self._row_of[False, pair.base], self._row_of[numbers, pair.source]
                branches.append(Branch(base, self._ends[base] + position, len(branches)))
                sources.append(self._trunk.places[source][self._ends[source] + position])
                runs.append(run)
                signs.append(1.0 if self.labels[pair.source] else -1.0)
        return Interchanges(
            Rerun(self._trunk, branches), *map(torch.tensor, (sources, runs, signs))
        )

    def interchanged(self, layer: int, subspaces: Tensor, interchanges: Interchanges) -> Tensor:
        """Final hidden states, after patching each base prompt's subspace from its source."""
        stream, rerun = self._streams[layer], interchanges.rerun
        hidden, starts = rerun.entering(stream).float(), upload(rerun.starts, stream.device)
        bases = rows_of(subspaces.to(stream.device), interchanges.runs)
        gaps = rows_of(stream, interchanges.sources).float() - hidden[starts]
        moves = (bases @ (bases.mT @ gaps[..., None]))[..., 0]
        return rows_of(rerun.run_from(layer, hidden.index_add(0, starts, moves)), rerun.ends)

    def _agreement(self, layer: int, subspaces: Tensor, interchanges: Interchanges) -> Tensor:
        """The log-odds of the source prompt's tense after patching, as [subspace, pair]."""
        margins = self._verbs.margins(self._head, self.interchanged(layer, subspaces, interchanges))
        return (interchanges.signs * margins.cpu()).view(len(self.runs), -1)

    def _random_init(self, layer: int) -> Tensor:
        shape = (self._streams[layer].shape[-1], self._search.dimensions)
        return torch.stack(
            [
                torch.randn(shape, generator=torch.Generator().manual_seed(seed))
                for _, seed in self.runs
            ]
        )

    def learn(self, layer: int, log: Callable[[int, float], None] = lambda *_: None) -> Tensor:
        raw = self._random_init(layer).requires_grad_()
        optimiser = torch.optim.Adam([raw], self._search.rate)
        for step, interchanges in enumerate(self._steps):
            losses = functional.softplus(
                -self._agreement(layer, _orthonormal(raw), interchanges)
            ).mean(-1)
            torch.autograd.backward(losses.sum())
            optimiser.step()
            optimiser.zero_grad()
            log(step, losses.mean().item())
        if not raw.isfinite().all():
            raise FloatingPointError("the subspace holds NaN or infinity")
        return self._oriented(layer, _orthonormal(raw.detach()))

    @torch.no_grad()
    def score(
        self, layer: int, subspaces: Tensor, condition: Condition, split: str
    ) -> Iterator[Score]:
        if condition == "random subspace":
            subspaces = _orthonormal(self._random_init(layer))
        parts = (
            self.interchanges([pairs] * len(self.runs), numbers=condition == "numbers as sources")
            for pairs in in_batches(self.held_out(split), _PAIRS_PER_PASS // len(self.runs))
        )
        correct = torch.cat([self._agreement(layer, subspaces, part) > 0 for part in parts], dim=1)
        shares = correct.view(len(self.runs), 2, -1).double().mean(-1).tolist()
        for (position, seed), (changing, keeping) in zip(self.runs, shares, strict=True):
            yield Score(position, seed, condition, split, changing, keeping)

    def projections(self, layer: int, subspaces: Tensor) -> Tensor:
        """Each year's coordinates in the subspaces, as [run, year, dimension]."""
        rows = [self._row_of[False, year] for year in self.labels]
        places = [
            [self._trunk.places[row][self._ends[row] + position] for row in rows]
            for position, _ in self.runs
        ]
        return self._streams[layer][torch.tensor(places)].float().cpu() @ subspaces

    def _oriented(self, layer: int, subspaces: Tensor) -> Tensor:
        """Flip signs so that non-past years project higher, making seeds and layers comparable."""
        non_past, along = (
            torch.tensor(list(self.labels.values())),
            self.projections(layer, subspaces),
        )
        lower = along[:, non_past].mean(1) < along[:, ~non_past].mean(1)
        return torch.where(lower[:, None], -subspaces, subspaces)
