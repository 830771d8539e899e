"""Share prefixes by packing their tree into one row: each distinct prefix is computed once."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from itertools import pairwise, takewhile

import numpy as np
import torch
from torch import Tensor
from transformers import PreTrainedModel

from whatyear.core.engine.pytorch.head import Head
from whatyear.core.engine.pytorch.runner import Runner
from whatyear.core.engine.pytorch.tree_attention import TREE_ATTENTION
from whatyear.core.engine.pytorch.tree_delta import tree_delta_on
from whatyear.core.engine.pytorch.tree_pass import Pool, TreePass, ancestry
from whatyear.core.models.anatomy import decoder_of, input_device, layers_of, parts_of
from whatyear.core.models.devices import rows_of, upload
from whatyear.core.models.internals import attention_implementation
from whatyear.core.models.shape import TREE_CACHE_RATIO, Shape
from whatyear.core.tokens import Tokens, shared_length

_ROOT = -1
# Identifies a node of the prefix tree: (its parent's KV cache slot, its token id).
_Edge = tuple[int, int]
# A pass may exceed the batch size by this fraction, to avoid a small final pass.
_OVERFILL = 0.1
# A context with more uncached tokens than this, and than a batch, is prefilled separately.
_LONG = 256
# A pass builds index arrays of shape [tokens, depth], so long contexts get fewer tokens per pass.
_MOST_TOKENS_TIMES_DEPTH = 2**23


class TreeDecoder:
    """Runs a model's decoder with tree attention: each token attends only to its ancestors."""

    def __init__(self, model: PreTrainedModel) -> None:
        self._decoder, self._device = decoder_of(model), input_device(model)
        kinds = getattr(self._decoder.config, "layer_types", None) or ()
        if others := set(kinds) - {"full_attention", "sliding_attention", "linear_attention"}:
            raise NotImplementedError(f"layers of type {others} ignore the tree")
        # The dtype of linear attention's cache; None keeps the activations' dtype.
        self.cache_dtype: torch.dtype | None = None
        layers = zip(layers_of(model), kinds, strict=True) if "linear_attention" in kinds else ()
        self._mixers = [
            parts_of(layer).attention for layer, kind in layers if kind == "linear_attention"
        ]

    def __call__(self, tokens: Sequence[int], tree: TreePass) -> Tensor:
        """Return the final hidden state of every token in the packed prefix tree."""
        with (
            attention_implementation(self._decoder.config, TREE_ATTENTION),
            tree_delta_on(self._mixers, tree, self.cache_dtype),
        ):
            hidden: Tensor = self._decoder(
                input_ids=upload([tokens], self._device),
                position_ids=upload(tree.depths[None], self._device),
                use_cache=False,
                tree=tree,
            ).last_hidden_state
        return hidden[0]


@dataclass
class _NewNodes:
    """The prefix-tree nodes (tokens) that one forward pass adds, numbered in order from `first`."""

    first: int
    nodes: dict[_Edge, int] = field(default_factory=dict)
    shared: set[int] = field(default_factory=set)
    # For each context: its nodes from the root down, and how many of the last ones are new.
    paths: list[tuple[list[int], int]] = field(default_factory=list)
    last_context: Tokens = ()

    def add(self, context: Tokens, kept: dict[_Edge, int], outputs: int = 1) -> None:
        """Add a context. Its last `outputs` tokens are computed even if they are cached, since the
        cache holds no final hidden states."""
        # Reuse the previous context's path for the shared prefix, to avoid walking it again.
        known = min(shared_length([self.last_context, context]), len(context) - outputs)
        path, self.last_context = self.paths[-1][0][:known] if known else [], context
        self.shared.update(
            takewhile(lambda n: n >= self.first and n not in self.shared, path[::-1])
        )
        node, before = path[-1] if path else _ROOT, len(self.nodes)
        for depth, token in enumerate(context[known:], start=known + 1):
            edge = (node, token)
            if edge in self.nodes:
                node = self.nodes[edge]
                self.shared.add(node)
            elif edge in kept and depth <= len(context) - outputs:
                node = kept[edge]
            else:
                node = self.nodes[edge] = self.first + len(self.nodes)
            path.append(node)
        self.paths.append((path, len(self.nodes) - before))


class TreeRunner(Runner):
    method = "prefix tree"

    def __init__(self, model: PreTrainedModel, head: Head) -> None:
        super().__init__(model, head)
        self._decoder, self.cache_ratio = TreeDecoder(model), TREE_CACHE_RATIO[self.device.type]
        self._pool: Pool = {}
        self._kept: dict[_Edge, int] = {}
        self.size = 0

    def forget(self) -> None:
        self._pool, self._kept, self.size = {}, {}, 0

    @contextmanager
    def narrow_cache(self) -> Iterator[None]:
        """Cache linear attention in fp16: it stores several times more per token than attention."""
        shape, usual = Shape.from_config(self.model.config.to_dict()), self.cache_ratio
        self.scan_growth = shape.cached_bytes() / shape.cached_bytes(linear_bytes=2)
        self.cache_ratio *= self.scan_growth
        self._decoder.cache_dtype = torch.float16
        try:
            with super().narrow_cache():
                yield
        finally:
            self.cache_ratio, self.scan_growth, self._decoder.cache_dtype = usual, 1.0, None

    def cached_tokens(self, contexts: Sequence[Tokens]) -> list[int]:
        """How many tokens each of some sorted contexts adds to the cache."""
        return [
            len(context) - shared_length([before, context])
            for before, context in pairwise([(), *contexts])
        ]

    def read(self, contexts: Sequence[Tokens], batch_tokens: int) -> Iterator[Tensor]:
        scan_tokens, done = int(self.scan_growth * batch_tokens), 0
        capacity = self.cache_ratio * batch_tokens - (1 + 2 * _OVERFILL) * scan_tokens
        while done < len(contexts):
            if self.size > capacity:
                self.keep_only([contexts[done]])
            self.prefill(contexts[done], batch_tokens)
            new = _NewNodes(self.size)
            while done < len(contexts):
                limit = pass_tokens(scan_tokens, len(context := contexts[done]))
                is_nearly_done = len(contexts) - done <= _OVERFILL * len(new.paths)
                if len(new.nodes) >= limit * (1 + _OVERFILL if is_nearly_done else 1):
                    break
                if new.paths and len(context) - shared_length([new.last_context, context]) > max(
                    limit, _LONG
                ):
                    break  # This context needs a chunked prefill first.
                new.add(context, self._kept)
                done += 1
            ends = [path[-1] - new.first for path, _ in new.paths]
            yield rows_of(self._run(new, batch_tokens, keep_all=False), ends)

    def prefill(self, context: Tokens, batch_tokens: int) -> int:
        """Chunked prefill, until the rest fits one pass. Returns how many tokens are left."""
        cached = len(list(self._cached_edges(context)))
        while len(context) - cached > (chunk := pass_tokens(batch_tokens, len(context))):
            self.extend([(context[: (cached := cached + chunk)], 1)], batch_tokens)
        return max(1, len(context) - cached)

    def extend(self, contexts: Sequence[tuple[Tokens, int]], batch_tokens: int) -> Tensor:
        """In one pass, cache each (context, n) and return its last n tokens' hidden states."""
        new = _NewNodes(self.size)
        for context, outputs in contexts:
            new.add(context, self._kept, outputs)
        ends = (
            path[-outputs:] for (path, _), (_, outputs) in zip(new.paths, contexts, strict=True)
        )
        hidden = self._run(new, batch_tokens, keep_all=True)
        return rows_of(hidden, [node - new.first for end in ends for node in end])

    def keep_only(self, contexts: Sequence[Tokens]) -> None:
        """Evict everything from the cache except these contexts' prefixes."""
        moved, kept = {_ROOT: _ROOT}, {}
        for context in contexts:
            for parent, token in self._cached_edges(context):
                child = moved.setdefault(self._kept[parent, token], len(moved) - 1)
                kept[moved[parent], token] = child
        slots = list(moved)[1:]
        # Leading cache slots that stay in place, as a long shared prompt's do, are not copied.
        start = next((new for new, old in enumerate(slots) if new != old), len(slots))
        on_device = {
            device: upload(np.array(slots[start:], np.int64), device)
            for device in {h.device for h in self._pool.values()}
        }
        for held in self._pool.values():
            held[start : len(slots)] = held[on_device[held.device]]
        self._kept, self.size = kept, len(slots)

    def _cached_edges(self, context: Tokens) -> Iterator[_Edge]:
        node = _ROOT
        for token in context:
            if (node, token) not in self._kept:
                return
            yield node, token
            node = self._kept[node, token]

    def _run(self, new: _NewNodes, batch_tokens: int, *, keep_all: bool) -> Tensor:
        first, count = new.first, len(new.nodes)
        # Nodes shared by several prompts are likely to be reused, so they take the next cache
        # slots. Other nodes go after them, where the next pass overwrites them.
        keep = np.array([keep_all or node in new.shared for node in new.nodes.values()])
        slots = np.arange(first + count)
        slots[first + np.argsort(~keep, kind="stable")] = np.arange(first, first + count)

        ancestors, depths = ancestry(new.paths)
        pool_limit = int(self.cache_ratio * batch_tokens) + ancestors.shape[1]
        tree = TreePass(self._pool, slots[first:], slots[ancestors], depths, pool_limit)
        hidden = self._decoder([token for _, token in new.nodes], tree)

        slot_of = [*slots.tolist(), _ROOT]
        for (parent, token), node in new.nodes.items():
            if keep[node - first]:
                self._kept[slot_of[parent], token] = slot_of[node]
        self.size += int(keep.sum())
        return hidden


def pass_tokens(batch_tokens: int, depth: int) -> int:
    return min(batch_tokens, _MOST_TOKENS_TIMES_DEPTH // depth)
