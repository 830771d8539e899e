"""Matmuls of fp32 activations on tensor cores, which take 16-bit operands and sum in fp32.

No weight is changed or stored twice: a matrix in another dtype is converted for each matmul.
"""

from collections.abc import Callable
from math import ceil, isfinite, log2

import torch
from torch import Tensor
from torch.utils.weak import WeakIdKeyDictionary

from whatyear.core.models.internals import version_of

# fp16's maximum is 65,504, so this leaves 64-fold headroom over the first activations seen.
_LARGEST_FP16_INPUT = 2**10


class _LastConversion[Converted]:
    """Caches the last converted input, since the query, key and value projections share it."""

    def __init__(self) -> None:
        self._last = WeakIdKeyDictionary()

    def of(self, inputs: Tensor, convert: Callable[[Tensor], Converted]) -> Converted:
        last: tuple[int, Converted] | None = self._last.get(inputs)
        if last is None or last[0] != version_of(inputs):
            last = version_of(inputs), convert(inputs.reshape(-1, inputs.shape[-1]))
            self._last = WeakIdKeyDictionary({inputs: last})
        return last[1]


def _multiply(rows: Tensor, weight: Tensor) -> Tensor:
    return torch.mm(rows, weight.T, out_dtype=torch.float32)


def _split(values: Tensor) -> tuple[Tensor, Tensor]:
    """Two bf16 terms whose sum has the first 16 bits of each value."""
    high = values.bfloat16()
    return high, torch.sub(values, high, out=torch.empty_like(high))


class SplitProduct:
    """A matmul accurate to about 16 bits: each fp32 operand is split into two bf16 terms.

    With `fused`, `addmm` accumulates the partial products. Not every torch version supports that.
    """

    def __init__(self, *, fused: bool) -> None:
        self.name = "two bf16 terms" if fused else "two bf16 terms, added apart"
        self._fused, self._terms = fused, _LastConversion[tuple[Tensor, Tensor]]()

    def __call__(self, inputs: Tensor, weight: Tensor) -> Tensor:
        high, low = self._terms.of(inputs, _split)
        if weight.dtype == torch.bfloat16:
            total = _multiply(low, weight)
        else:  # The product of the two low terms is too small to matter.
            weight, low_weight = _split(weight)
            total = self._add(_multiply(high, low_weight), low, weight)
        return self._add(total, high, weight).view(*inputs.shape[:-1], len(weight))

    def _add(self, total: Tensor, rows: Tensor, weight: Tensor) -> Tensor:
        if self._fused:
            return torch.addmm(total, rows, weight.T, out_dtype=torch.float32, out=total)
        return total.add_(_multiply(rows, weight))


class HalfProduct:
    """A matmul accurate to about 11 bits, at half `SplitProduct`'s cost: operands are cast to fp16.

    Where a matrix's first inputs are too large for fp16, as in Gemma-3, its inputs are from then on
    divided by a power of two and the matrix is multiplied by it. An overflow gives infinity or NaN.
    """

    def __init__(self) -> None:
        self._scales: dict[tuple[torch.device, int], float] = {}
        self._rounded = _LastConversion[tuple[Tensor, float]]()

    def __call__(self, inputs: Tensor, weight: Tensor) -> Tensor:
        rows, scale = self._rounded.of(inputs, lambda rows: self._round(rows, weight))
        return _multiply(rows, _in_fp16(weight, scale)).view(*inputs.shape[:-1], len(weight))

    def _round(self, rows: Tensor, weight: Tensor) -> tuple[Tensor, float]:
        if (matrix := (weight.device, weight.data_ptr())) not in self._scales:
            excess = float(rows.abs().max()) / _LARGEST_FP16_INPUT
            self._scales[matrix] = 2 ** ceil(log2(excess)) if isfinite(excess) and excess > 1 else 1
        return _in_fp16(rows, 1 / self._scales[matrix]), self._scales[matrix]


def _in_fp16(values: Tensor, scale: float) -> Tensor:
    if scale == 1:
        return values.half()
    return torch.mul(values, scale, out=torch.empty_like(values, dtype=torch.float16))
