"""Qwen-3.5's linear attention, the gated delta rule, over a packed prefix tree.

The rule's state is never formed. Unrolled, it is the sum over a node's ancestors s of
decay(s) key(s) write(s)', where write(t) = rate(t) (value(t) - what that sum gives for key(t)).
So a node leaves a key and a write, as under attention it leaves a key and a value. The writes of
a block solve one triangular system, once those of the blocks above it are known.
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

from whatyear.core.engine.tree_pass import TreePass, fetched
from whatyear.core.models.anatomy import with_forwards


class _Wave(NamedTuple):
    """Blocks that wait for none of each other."""

    blocks: Tensor
    fetches: Tensor
    mask: Tensor
    own_columns: Tensor
    # Without the padding that ends the last block.
    nodes: Tensor
    slots: Tensor


def tree_delta_on(mixers: list[nn.Module], tree: TreePass) -> AbstractContextManager[None]:
    def forward(mixer: nn.Module, hidden_states: Tensor, **_: Any) -> Any:
        # For a backward pass, computing it again is cheaper than keeping what it fetched.
        return checkpoint(
            _mix, mixer, tree, hidden_states[0], use_reentrant=False, preserve_rng_state=False
        )[None]

    return with_forwards({mixer: partial(forward, mixer) for mixer in mixers})


def _mix(mixer: Any, tree: TreePass, hidden: Tensor) -> Tensor:
    projected, gates = mixer.in_proj_qkv(hidden), mixer.in_proj_z(hidden)
    rates = mixer.in_proj_b(hidden).float().sigmoid()
    forgetting = functional.softplus(mixer.in_proj_a(hidden).float() + mixer.dt_bias)
    with torch.autocast(hidden.device.type, enabled=False):
        queries, keys, values = _convolved(mixer, tree, projected).split(
            [mixer.key_dim, mixer.key_dim, mixer.value_dim], -1
        )
        output = _delta_rule(
            mixer,
            tree,
            _unit(queries.unflatten(1, (-1, mixer.head_k_dim))) * mixer.head_k_dim**-0.5,
            _unit(keys.unflatten(1, (-1, mixer.head_k_dim))).to(projected.dtype),
            values.unflatten(1, (-1, mixer.head_v_dim)),
            rates,
            -mixer.A_log.float().exp() * forgetting,
        )
    gated = mixer.norm(output.to(gates.dtype).flatten(0, 1), gates.view(-1, mixer.head_v_dim))
    mixed: Tensor = mixer.out_proj(gated.view(len(hidden), -1))
    return mixed


def _unit(vectors: Tensor) -> Tensor:
    return vectors * (vectors.square().sum(-1, keepdim=True) + 1e-6).rsqrt()


def _convolved(mixer: Any, tree: TreePass, projected: Tensor) -> Tensor:
    """The short convolution, along each node's nearest ancestors."""
    weights = mixer.conv1d.weight[:, 0].T.float().contiguous()
    held, total = tree.hold((mixer, "inputs"), projected), projected * weights[-1]
    for back in range(1, len(weights)):
        slots, too_shallow = tree.once(_earlier, projected.device, back)
        total.addcmul_(held.index_select(0, slots).index_fill_(0, too_shallow, 0), weights[~back])
    activated: Tensor = ACT2FN[mixer.activation](total)
    return activated


def _earlier(tree: TreePass, device: torch.device, back: int) -> tuple[Tensor, Tensor]:
    slots = tree.ancestors[np.arange(len(tree.depths)), np.maximum(tree.depths - back, 0)]
    too_shallow = np.flatnonzero(tree.depths < back)
    return torch.from_numpy(slots).to(device), torch.from_numpy(too_shallow).to(device)


def _delta_rule(
    mixer: nn.Module,
    tree: TreePass,
    queries: Tensor,
    keys: Tensor,
    values: Tensor,
    rates: Tensor,
    log_decays: Tensor,
) -> Tensor:
    """All are [node, head, ...]; several value heads share a key head."""
    all_keys = tree.hold((mixer, "keys"), keys)
    # Zero until solved, so that a block's own writes drop out of what it fetches.
    all_writes = tree.hold((mixer, "writes"), torch.zeros_like(values, dtype=keys.dtype))
    since_root, all_since_root = _since_root(mixer, tree, log_decays)
    # Keys and queries read the state alike: [block, head, key or query, node, dimension].
    readers = tree.in_blocks(torch.stack([keys.float(), queries], 2)).permute(0, 2, 3, 1, 4)
    output = torch.empty_like(values)
    values, rates = (tree.in_blocks(each).transpose(1, 2) for each in (values, rates[..., None]))
    for wave in tree.once(_waves, values.device):
        gaps = (
            since_root[wave.blocks, ..., None] - fetched(all_since_root, wave.fetches)[:, :, None]
        )
        decays = (gaps.float() + wave.mask).exp()
        scores = readers[wave.blocks].flatten(2, 3) @ fetched(all_keys, wave.fetches).float().mT
        scores = scores.unflatten(2, (1, 2, -1)) * decays.unflatten(1, (keys.shape[1], -1, 1))
        scores = scores.flatten(3, 4).flatten(1, 2)
        recalled, read = (scores @ fetched(all_writes, wave.fetches).float()).chunk(2, 2)
        within = scores.gather(-1, wave.own_columns.expand(*scores.shape[:3], -1)).chunk(2, 2)
        rate = rates[wave.blocks]
        writes = torch.linalg.solve_triangular(
            rate * within[0],
            rate * (values[wave.blocks] - recalled),
            upper=False,
            unitriangular=True,
        )
        read = read + within[1].tril() @ writes
        read, writes = (t.transpose(1, 2).flatten(0, 1)[: len(wave.nodes)] for t in (read, writes))
        all_writes.index_copy_(0, wave.slots, writes.to(all_writes.dtype))
        output.index_copy_(0, wave.nodes, read)
    return output


def _since_root(mixer: nn.Module, tree: TreePass, log_decays: Tensor) -> tuple[Tensor, Tensor]:
    """The summed log-decays, as [block, head, node] and as [slot, head]. They are in float64,
    because only small differences of these large sums matter."""
    fetches, visible = tree.once(_visible, log_decays.device)
    sums = fetched(tree.hold((mixer, "decays"), log_decays.double()), fetches) @ visible.mT
    by_node = sums.mT.flatten(0, 1)[: len(log_decays)]
    return sums, tree.hold((mixer, "decays since the root"), by_node)


def _visible(tree: TreePass, device: torch.device) -> tuple[Tensor, Tensor]:
    return torch.from_numpy(tree.fetches).to(device), tree.mask().exp().to(device, torch.float64)


def _waves(tree: TreePass, device: torch.device) -> list[_Wave]:
    # The wave after which each slot's write is known.
    known, turns = np.zeros(tree.slots.max() + 1, np.int64), np.zeros(len(tree.fetches), np.int64)
    for block, fetches in enumerate(tree.fetches):
        turns[block] = known[fetches].max() + 1
        known[tree.slots[block * tree.block :][: tree.block]] = turns[block]
    mask, own_columns, waves = tree.mask()[:, None], tree.own_columns()[:, None, None], []
    for turn in np.unique(turns):
        blocks = np.flatnonzero(turns == turn)
        nodes = (blocks[:, None] * tree.block + np.arange(tree.block)).flatten()
        nodes = nodes[nodes < len(tree.slots)]
        parts = (blocks, tree.fetches[blocks], mask[blocks], own_columns[blocks])
        places = (nodes, tree.slots[nodes])
        waves.append(_Wave(*(torch.as_tensor(part, device=device) for part in (*parts, *places))))
    return waves
