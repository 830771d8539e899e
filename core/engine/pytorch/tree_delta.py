"""Qwen-3.5's linear attention, the gated delta rule, over a packed prefix tree.

The rule's state is never formed. Unrolled, it is the sum over a node's ancestors s of
decay(s) key(s) write(s)', where write(t) = rate(t) (value(t) - what that sum gives for key(t)).
So a node leaves a key and a write, as under attention it leaves a key and a value. The writes of
a block solve one triangular system, given those of the blocks above it. Blocks are solved together
in waves, each of which settles the nodes one block further down.
"""

from contextlib import AbstractContextManager
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional
from torch.utils.checkpoint import checkpoint
from transformers.activations import ACT2FN

from whatyear.core.engine.pytorch.tree_pass import TreePass, fetched
from whatyear.core.models.anatomy import with_forwards
from whatyear.core.models.devices import upload


class _Wave(NamedTuple):
    blocks: Tensor
    fetches: Tensor
    slots: Tensor


class _Layout(NamedTuple):
    fetches: Tensor
    # Which of its block's gathered keys each token sees: as an additive mask, and as 1 or 0.
    mask: Tensor
    visible: Tensor
    own_columns: Tensor
    waves: list[_Wave]


def tree_delta_on(
    mixers: list[nn.Module], tree: TreePass, cache_dtype: torch.dtype | None
) -> AbstractContextManager[None]:
    def forward(mixer: nn.Module, hidden_states: Tensor, **_: Any) -> Any:
        # Gradient checkpointing: recomputing is cheaper than storing the gathered tensors.
        return checkpoint(
            _mix,
            mixer,
            tree,
            hidden_states[0],
            cache_dtype,
            use_reentrant=False,
            preserve_rng_state=False,
        )[None]

    return with_forwards({mixer: partial(forward, mixer) for mixer in mixers})


def _mix(mixer: Any, tree: TreePass, hidden: Tensor, cache_dtype: torch.dtype | None) -> Tensor:
    projected, gates = mixer.in_proj_qkv(hidden), mixer.in_proj_z(hidden)
    cache_dtype = cache_dtype or projected.dtype
    rates = mixer.in_proj_b(hidden).float().sigmoid()
    forgetting = functional.softplus(mixer.in_proj_a(hidden).float() + mixer.dt_bias)
    with torch.autocast(hidden.device.type, enabled=False):
        queries, keys, values = _convolved(mixer, tree, projected, cache_dtype).split(
            [mixer.key_dim, mixer.key_dim, mixer.value_dim], -1
        )
        output = _delta_rule(
            mixer,
            tree,
            _l2_normalised(queries.unflatten(1, (-1, mixer.head_k_dim))) * mixer.head_k_dim**-0.5,
            _l2_normalised(keys.unflatten(1, (-1, mixer.head_k_dim))).to(cache_dtype),
            values.unflatten(1, (-1, mixer.head_v_dim)),
            rates,
            -mixer.A_log.float().exp() * forgetting,
        )
    gated = mixer.norm(output.to(gates.dtype).flatten(0, 1), gates.view(-1, mixer.head_v_dim))
    mixed: Tensor = mixer.out_proj(gated.view(len(hidden), -1))
    return mixed


def _l2_normalised(vectors: Tensor) -> Tensor:
    return vectors * (vectors.square().sum(-1, keepdim=True) + 1e-6).rsqrt()


def _convolved(mixer: Any, tree: TreePass, projected: Tensor, cache_dtype: torch.dtype) -> Tensor:
    """The causal conv1d, over each node's nearest ancestors instead of the preceding positions."""
    weights = mixer.conv1d.weight[:, 0].T.float().contiguous()
    held, total = tree.hold((mixer, "inputs"), projected.to(cache_dtype)), projected * weights[-1]
    for back in range(1, len(weights)):
        slots, too_shallow = tree.once(_ancestor_slots, projected.device, back)
        total.addcmul_(held.index_select(0, slots).index_fill_(0, too_shallow, 0), weights[~back])
    activated: Tensor = ACT2FN[mixer.activation](total)
    return activated


def _ancestor_slots(tree: TreePass, device: torch.device, back: int) -> tuple[Tensor, Tensor]:
    slots = tree.ancestors[np.arange(len(tree.depths)), np.maximum(tree.depths - back, 0)]
    too_shallow = np.flatnonzero(tree.depths < back)
    return upload(slots, device), upload(too_shallow, device)


def _delta_rule(
    mixer: nn.Module,
    tree: TreePass,
    queries: Tensor,
    keys: Tensor,
    values: Tensor,
    rates: Tensor,
    log_decays: Tensor,
) -> Tensor:
    """The gated delta rule on [token, head, ...] tensors; several value heads share a key head."""
    layout = tree.once(_layout, values.device)
    decays = _decays(mixer, tree, layout, log_decays).unflatten(1, (keys.shape[1], -1))
    earlier_keys = _fetched_float32(tree.hold((mixer, "keys"), keys), layout.fetches).mT
    # How much each ancestor's delta-rule update contributes when the state is read with a token's
    # key, and with its query: [block, head, token, gathered ancestor].
    recalling, reading = (
        ((_by_head(tree, each.float()) @ earlier_keys)[:, :, None] * decays).flatten(1, 2)
        for each in (keys, queries)
    )
    rates = _by_head(tree, rates[..., None])
    recalling = rates * recalling
    self_columns = layout.own_columns.expand(*recalling.shape[:3], -1)
    identity = torch.eye(tree.block, device=values.device)
    within = torch.linalg.solve_triangular(
        recalling.gather(-1, self_columns), identity, upper=False, unitriangular=True
    )
    # A block's delta-rule updates are `alone` - `corrections` @ (the other blocks' updates).
    alone = within @ (rates * _by_head(tree, values))
    corrections = within @ recalling.scatter(-1, self_columns, 0.0)

    writes = tree.hold((mixer, "writes"), torch.zeros_like(values, dtype=keys.dtype))
    for blocks, fetches, slots in layout.waves:
        solved = alone[blocks] - corrections[blocks] @ _fetched_float32(writes, fetches)
        writes.index_copy_(0, slots, _by_node(solved, len(slots)).to(writes.dtype))
    return _by_node(reading @ _fetched_float32(writes, layout.fetches), len(values))


def _decays(mixer: nn.Module, tree: TreePass, layout: _Layout, log_decays: Tensor) -> Tensor:
    """[block, head, node, column]: the decay from each ancestor to the node; 0 for other nodes."""
    # In float64, because only small differences of these large sums matter.
    steps = fetched(tree.hold((mixer, "decays"), log_decays.double()), layout.fetches)
    since_root = steps @ layout.visible.mT
    held = tree.hold((mixer, "decays since the root"), _by_node(since_root, len(log_decays)))
    gaps = since_root[..., None] - fetched(held, layout.fetches)[:, :, None]
    return (gaps.float() + layout.mask).exp()


def _fetched_float32(cache: Tensor, fetches: Tensor) -> Tensor:
    """Gather cache rows as contiguous fp32 in one copy, so that the matmul needs no second copy."""
    return fetched(cache, fetches).to(torch.float32, memory_format=torch.contiguous_format)


def _by_head(tree: TreePass, values: Tensor) -> Tensor:
    return tree.in_blocks(values).transpose(1, 2)


def _by_node(values: Tensor, count: int) -> Tensor:
    return values.transpose(1, 2).flatten(0, 1)[:count]


def _layout(tree: TreePass, device: torch.device) -> _Layout:
    on_device = partial(upload, device=device)
    block_of = np.full(tree.slots.max() + 1, -1)
    block_of[tree.slots] = own_blocks = np.arange(len(tree.slots)) // tree.block
    # A token's delta-rule update takes one solver round per block on its path from the root.
    entering = np.diff(block_of[tree.ancestors], prepend=-1) != 0
    turns = entering.cumsum(axis=1)[np.arange(len(tree.depths)), tree.depths]
    waves = []
    for turn in np.unique(turns):
        blocks = np.unique(own_blocks[turns == turn])
        parts = (blocks, tree.fetches[blocks], tree.slots[np.isin(own_blocks, blocks)])
        waves.append(_Wave(*map(on_device, parts)))
    mask, own_columns = on_device(tree.mask()), on_device(tree.own_columns())
    return _Layout(
        on_device(tree.fetches),
        mask[:, None],
        mask.exp().double(),
        own_columns[:, None, None],
        waves,
    )
