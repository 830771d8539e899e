"""The covariance of an MLP's keys (its down projection's inputs): `mom2` in ROME and MEMIT."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import torch
from torch import Tensor

from whatyear.core.batches import in_batches
from whatyear.core.engine.language_model import LanguageModel
from whatyear.core.engine.pytorch.packing import Packing
from whatyear.core.models.anatomy import down_projection, layers_of
from whatyear.core.prompts import dated
from whatyear.core.protocol import YEAR, AcyProbe
from whatyear.core.tokens import Tokens

# A neuron that never fired in the sample would leave the covariance singular.
_RIDGE = 1e-6


class KeyStatistics(NamedTuple):
    # The Cholesky factor of the keys' second moment.
    factor: Tensor
    # Keys whose values the edit must preserve, each scaled by the square root of its weight.
    protected: Tensor | None = None


def key_covariances(
    lm: LanguageModel, texts: Sequence[Tokens], layers: Sequence[int]
) -> dict[int, Tensor]:
    """The second moment of each layer's keys. Skips first tokens, whose keys have huge norms."""

    def sum_products() -> dict[int, Tensor]:
        sums: dict[int, Tensor] = {}
        for layer, keys in _keys(lm, texts, layers, slice(1, None)):
            sums[layer] = sums[layer].addmm_(keys.T, keys) if layer in sums else keys.T @ keys
        return sums

    count = sum(len(text) - 1 for text in texts)
    sums = lm.torch_engine.within_memory(sum_products)
    return {layer: total.div_(count).cpu() for layer, total in sums.items()}


def factorised(covariance: Tensor, device: torch.device) -> Tensor:
    """The Cholesky factor of the covariance, with a ridge. One factor serves all target years."""
    matrix = covariance.to(device, torch.float64, copy=True)
    matrix.diagonal().add_(_RIDGE * matrix.diagonal().mean())
    matrix = torch.linalg.cholesky(matrix)
    factor: Tensor = matrix.float()
    return factor.contiguous().cpu()


def other_years_keys(
    lm: LanguageModel, layers: Sequence[int], probe: AcyProbe, edited: range
) -> dict[int, Tensor]:
    """The MLP keys of unedited years, which an edit should preserve; ordinary text has too few."""
    others = [year for year in range(probe.first, probe.last + 1) if year not in edited]
    rows = lm.formatter.encode(dated(probe.frame.partition(YEAR)[0] + YEAR, others))
    found = lm.torch_engine.within_memory(lambda: list(_keys(lm, rows, layers, slice(-1, None))))
    return {layer: torch.cat([keys for index, keys in found if index == layer]) for layer in layers}


def _keys(
    lm: LanguageModel, rows: Sequence[Tokens], layers: Sequence[int], tokens: slice
) -> Iterator[tuple[int, Tensor]]:
    downs = {n: down_projection(lm.model, layers_of(lm.model)[n]) for n in layers}
    for batch in in_batches(rows, lm.torch_engine.batch_tokens, len):
        packing = Packing(lm.torch_engine, batch)
        places = [place for row in packing.places for place in row[tokens]]
        keys = packing.observe(inputs=list(downs.values())).inputs
        yield from ((layer, keys[down][places].float()) for layer, down in downs.items())
