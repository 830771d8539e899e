"""One forward pass over a packed prefix tree: its attention mask and its KV cache.

A dense mask would be quadratic in the packed length. Instead the tokens are cut into blocks of
neighbours, and each block gathers the keys of its tokens' ancestors, which are barely more than one
prompt's.
"""

from collections.abc import Callable, Hashable, Sequence
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor
from torch.nn import functional

from whatyear.core.models.devices import upload

_BLOCK_SIZES = (1, 4, 16, 32, 128)
# Fetching a key costs about as much as this many queries attending to it.
_FETCH_COST = 24
# CUDA's fused kernel wants the mask's rows aligned.
_KEY_ALIGNMENT = 16
# Split attention into two kernel calls only if that saves this fraction of the work.
_WORTH_A_SEGMENT = 0.2

# The KV cache: tensors of shape [slot, ...], by layer and name. A slot holds one token.
Pool = dict[Hashable, Tensor]
Indices = NDArray[np.int64]


class TreePass:
    """One pass's layout: each token's slot in the KV cache `pool`, and its ancestors' slots.

    The pool is over-allocated as it grows, but not beyond `pool_limit` slots while those suffice.
    """

    def __init__(
        self, pool: Pool, slots: Indices, ancestors: Indices, depths: Indices, pool_limit: int = 0
    ) -> None:
        self.slots, self.ancestors, self.depths = slots, ancestors, depths
        self._pool, self._needed = pool, int(slots.max()) + 1
        self._grown = self._needed * 3 // 2
        if self._needed <= pool_limit:
            self._grown = min(self._grown, pool_limit)
        self._made: dict[Hashable, Any] = {}
        on_path = np.arange(ancestors.shape[1]) <= depths[:, None]
        ancestors = np.where(on_path, ancestors, -1)
        unseen = on_path & (ancestors != np.roll(ancestors, 1, axis=0))
        self.block = min(_BLOCK_SIZES, key=lambda size: _cost(unseen, depths, size))

        # Fill the last block with copies of the last node.
        rows = np.minimum(np.arange(-(-len(slots) // self.block) * self.block), len(slots) - 1)
        shape = (-1, self.block, ancestors.shape[1])
        unseen[:: self.block] = on_path[:: self.block]
        fetched = (unseen[rows] & (rows == np.arange(len(rows)))[:, None]).reshape(shape)
        order = fetched.reshape(len(fetched), -1).cumsum(axis=1).reshape(shape) - 1
        self._widths = -(-(order.max(axis=(1, 2)) + 1) // _KEY_ALIGNMENT) * _KEY_ALIGNMENT
        width = int(self._widths.max())
        # The KV cache slots that each block of tokens gathers for attention, as [block, key].
        self.fetches = np.zeros((len(fetched), width), dtype=np.int64)
        self.fetches[fetched.nonzero()[0], order[fetched]] = ancestors[rows].reshape(shape)[fetched]
        # Each token's ancestor at a given depth is the key that its block last gathered there.
        self._columns = np.maximum.accumulate(np.where(fetched, order, 0), axis=1)
        self._distances = (depths[rows, None] - np.arange(shape[2])).reshape(shape)

    def mask(self, window: int | None = None) -> Tensor:
        """The attention mask [block, query, key]: 0 at a token and its ancestors, else -inf."""
        visible = (self._distances >= 0) & (self._distances < (window or np.inf))
        block, row, _ = visible.nonzero()
        mask = np.full((len(self.fetches), self.block, self.fetches.shape[1]), -np.inf, np.float32)
        mask[block, row, self._columns[visible]] = 0
        return torch.from_numpy(mask)

    def segments(self) -> list[tuple[slice, int]]:
        """One or two ranges of blocks, each with the number of keys that it needs. Blocks that are
        decoding fetch several times more keys than the prefill blocks after them."""
        count, widest = len(self._widths), int(self._widths.max())
        from_end = np.maximum.accumulate(self._widths[::-1])[::-1]
        savings = (widest - from_end) * (count - np.arange(count))
        if savings[at := int(savings.argmax())] < _WORTH_A_SEGMENT * widest * count:
            return [(slice(count), widest)]
        return [(slice(at), widest), (slice(at, count), int(from_end[at]))]

    def own_columns(self) -> Indices:
        """Each token's own index among the keys that its block gathers, as [block, token]."""
        columns: Indices = self._columns[self._distances == 0]
        return columns.reshape(-1, self.block)

    def in_blocks(self, values: Tensor) -> Tensor:
        """Pad and reshape from [token, ...] to [block, token in block, ...]."""
        if missing := -len(values) % self.block:
            values = functional.pad(values, (0, 0) * (values.dim() - 1) + (0, missing))
        return values.reshape(-1, self.block, *values.shape[1:])

    def once[Made](self, make: Callable[..., Made], *kind: Hashable) -> Made:
        """`make(self, *kind)`, cached so that the layers of this pass share the result."""
        if (make, kind) not in self._made:
            self._made[make, kind] = make(self, *kind)
        made: Made = self._made[make, kind]
        return made

    def hold(self, name: Hashable, new: Tensor) -> Tensor:
        """Write this pass's values into the cache tensor `name`, and return that whole tensor."""
        held = self._pool.get(name)
        if held is None or len(held) < self._needed:
            grown = new.new_empty(self._grown, *new.shape[1:])
            if held is not None:
                grown[: len(held)] = held
            held = self._pool[name] = grown
        return held.index_copy_(0, self.once(_slots_on, new.device), new)


class BranchPass(TreePass):
    """A differentiable pass. Its slots are the pool's `kept` slots, which it only reads, followed
    by its new nodes. If `kept` is None, the pass fills the pool instead."""

    def __init__(
        self, pool: Pool, kept: list[int] | None, ancestors: Indices, depths: Indices
    ) -> None:
        super().__init__(pool, len(kept or ()) + np.arange(len(depths)), ancestors, depths)
        self.kept = None if kept is None else np.array(kept, dtype=np.int64)

    def hold(self, name: Hashable, new: Tensor) -> Tensor:
        if self.kept is None:
            self._pool[name] = new.detach()
            return new
        return torch.cat([self._pool[name][self.once(_kept_on, new.device)], new])


def ancestry(paths: Sequence[tuple[Sequence[int], int]]) -> tuple[Indices, Indices]:
    """Each new tree node's ancestors and depth, from (path, count of new nodes at its end)."""
    count = sum(added for _, added in paths)
    ancestors = np.zeros((count, max(len(path) for path, _ in paths)), dtype=np.int64)
    depths: list[int] = []
    for path, added in paths:
        ancestors[len(depths) : len(depths) + added, : len(path)] = path
        depths += range(len(path) - added, len(path))
    return ancestors, np.array(depths)


def fetched(held: Tensor, fetches: Tensor) -> Tensor:
    """Gather each block's KV cache rows: from [slot, head, ...] to [block, head, key, ...]."""
    rows = held.index_select(0, fetches.flatten())
    return rows.view(*fetches.shape, *held.shape[1:]).transpose(1, 2)


def _slots_on(tree: TreePass, device: torch.device) -> Tensor:
    return upload(tree.slots, device)


def _kept_on(tree: BranchPass, device: torch.device) -> Tensor:
    return upload(tree.kept, device)


def _cost(unseen: NDArray[np.bool], depths: Indices, block: int) -> int:
    counts = unseen.sum(axis=1)
    counts[::block] = depths[::block] + 1
    per_block = np.add.reduceat(counts, np.arange(0, len(depths), block))
    return len(per_block) * int(per_block.max()) * (_FETCH_COST + block)
