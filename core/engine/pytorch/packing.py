"""Pack token sequences into one forward pass that supports hooks and autograd.

If the model supports tree attention, shared prefixes are computed once; else rows are padded.
"""

from collections.abc import Callable, Hashable, Mapping, Sequence
from contextlib import AbstractContextManager, suppress
from functools import partial
from typing import Any, NamedTuple
from weakref import WeakKeyDictionary

import torch
from torch import Tensor, nn

from whatyear.core.engine.pytorch.engine import TorchEngine, is_out_of_memory
from whatyear.core.engine.pytorch.head import LinearHead
from whatyear.core.engine.pytorch.runner import padded
from whatyear.core.engine.pytorch.tree import TreeDecoder, TreeRunner
from whatyear.core.engine.pytorch.tree_pass import BranchPass, Pool, ancestry
from whatyear.core.errors import InputError
from whatyear.core.models.anatomy import (
    Edit,
    decoder_of,
    hooked,
    input_device,
    layers_of,
    with_forwards,
)
from whatyear.core.models.devices import rows_of, upload
from whatyear.core.tokens import Tokens

# The `forward` of a skipped layer. Layers return hidden states either alone or first in a tuple.
Bypass = Callable[..., Any]
_BYPASSES: tuple[Bypass, ...] = (
    lambda hidden, *_, **__: hidden,
    lambda hidden, *_, **__: (hidden, None, None),
)
_BYPASS_OF: WeakKeyDictionary[TorchEngine, Bypass | None] = WeakKeyDictionary()


class _AllSeen(Exception):
    """Raised by a hook to end the forward pass once every requested activation is recorded."""


class Recording(NamedTuple):
    """The input and output activations of some modules, for every token of a packed pass."""

    inputs: dict[nn.Module, Tensor]
    outputs: dict[nn.Module, Tensor]


class Branch(NamedTuple):
    """The part of a row to recompute: from position `start`, where an intervention acts."""

    row: int
    start: int
    # Identifies the intervention. Branches with the same prefix and tag share their nodes.
    tag: Hashable = None


def head_of(engine: TorchEngine) -> LinearHead:
    if engine.head is None:
        raise InputError("its architecture does not allow its head to be applied apart")
    return engine.head


class Packing:
    """Token rows packed for one forward pass.

    `places[branch][position]` is that token's index in the output, from the branch's start on.
    """

    def __init__(self, engine: TorchEngine, rows: Sequence[Tokens]) -> None:
        self._engine, self._rows = engine, rows
        self._pool: Pool = {}
        on_tree = engine.method == TreeRunner.method
        self._decoder = TreeDecoder(engine.model) if on_tree else None
        self._lay_out([Branch(row, 0) for row in range(len(rows))], None)

    def run(self) -> Tensor:
        """Run the forward pass, and return every packed token's final hidden state."""
        if self._decoder:
            return self._decoder(self._tokens, self._tree)
        model = self._engine.model
        rows = upload(self._padded, input_device(model))
        hidden: Tensor = decoder_of(model)(input_ids=rows, use_cache=False).last_hidden_state
        return hidden.flatten(0, 1)

    @torch.no_grad()
    def record(
        self, *, inputs: Sequence[nn.Module] = (), outputs: Sequence[nn.Module] = ()
    ) -> tuple[Tensor, dict[nn.Module, Tensor], dict[nn.Module, Tensor]]:
        """Return the final hidden states, and the inputs and outputs of the given modules."""
        seen = Recording({}, {})
        with self._recording(seen, inputs, outputs, lambda: None):
            return self.run(), *seen

    @torch.no_grad()
    def observe(
        self, *, inputs: Sequence[nn.Module] = (), outputs: Sequence[nn.Module] = ()
    ) -> Recording:
        """Record these modules' inputs and outputs, and stop the pass once they have all run."""
        seen = Recording({}, {})

        def stop_when_done() -> None:
            if seen.inputs.keys() >= set(inputs) and seen.outputs.keys() >= set(outputs):
                raise _AllSeen

        with suppress(_AllSeen), self._recording(seen, inputs, outputs, stop_when_done):
            self.run()
        return seen

    @staticmethod
    def _recording(
        seen: Recording,
        inputs: Sequence[nn.Module],
        outputs: Sequence[nn.Module],
        after_each: Callable[[], None],
    ) -> AbstractContextManager[None]:
        def keep(kept: dict[nn.Module, Tensor], module: nn.Module, tensor: Tensor) -> None:
            kept[module] = tensor.clone()  # Falcon adds to its MLP's output in place.
            after_each()

        return hooked(
            inputs={module: partial(keep, seen.inputs, module) for module in inputs},
            outputs={module: partial(keep, seen.outputs, module) for module in outputs},
        )

    def branch_cost(self, length: int, start: int, tails: Sequence[Tokens]) -> int:
        """The most tokens computed to rerun a row from `start`, followed by each of `tails`."""
        shared = length - start if self._decoder else length * len(tails)
        return shared + sum(map(len, tails))

    def _lay_out(self, branches: Sequence[Branch], trunk: "Packing | None") -> None:
        if not self._decoder:
            self._padded = padded([self._rows[branch.row] for branch in branches])
            width = self._padded.shape[1]
            self.places = [
                list(range(index * width, index * width + len(self._rows[branch.row])))
                for index, branch in enumerate(branches)
            ]
            self.size = self._padded.numel()
            return

        pasts = [trunk.places[row][:start] if trunk else [] for row, start, _ in branches]
        kept = {node: slot for slot, node in enumerate(dict.fromkeys(n for p in pasts for n in p))}
        nodes: dict[tuple[int, int, Hashable], int] = {}
        paths = []
        for (row, start, tag), past in zip(branches, pasts, strict=True):
            path, before = [kept[node] for node in past], len(nodes)
            for token in self._rows[row][start:]:
                edge = (path[-1] if path else -1, token, tag)
                path.append(nodes.setdefault(edge, len(kept) + len(nodes)))
            paths.append((path, len(nodes) - before))
        self._tokens = [token for _, token, _ in nodes]
        self._tree = BranchPass(self._pool, list(kept) if trunk else None, *ancestry(paths))
        self.places = [[slot - len(kept) for slot in path] for path, _ in paths]
        self.size = len(nodes)


class Rerun(Packing):
    """A second pass over packed rows, which recomputes only the tokens from an intervention on."""

    def __init__(self, trunk: Packing, branches: Sequence[Branch]) -> None:
        self._engine, self._rows, self._pool = trunk._engine, trunk._rows, trunk._pool
        self._decoder = trunk._decoder
        self._lay_out(branches, trunk)
        origins = [0] * self.size
        for branch, places in zip(branches, self.places, strict=True):
            for place, origin in zip(places, trunk.places[branch.row], strict=True):
                if place >= 0:
                    origins[place] = origin
        self._origins = torch.tensor(origins)
        self.starts = torch.tensor([p[b.start] for b, p in zip(branches, self.places, strict=True)])
        self.ends = torch.tensor([places[-1] for places in self.places])

    def entering(self, recorded: Tensor) -> Tensor:
        """From the original pass's activations, select those of the tokens that are recomputed."""
        return rows_of(recorded, self._origins)

    def run_from(self, layer: int, hidden: Tensor, edits: Mapping[nn.Module, Edit] = {}) -> Tensor:
        """Run from `layer` on with `hidden` as its input, applying `edits` to modules' outputs."""
        if self._engine not in _BYPASS_OF:
            _BYPASS_OF[self._engine] = _find_bypass(self._engine)
        return self.run_past(_BYPASS_OF[self._engine], layer, hidden, edits)

    def run_past(
        self, bypass: Bypass | None, layer: int, hidden: Tensor, edits: Mapping[nn.Module, Edit]
    ) -> Tensor:
        """Run with `hidden` as the input of `layer`; `bypass`, if given, skips the lower layers."""
        layers = layers_of(self._engine.model)
        feed: dict[nn.Module, Edit] = {layers[layer]: lambda _: hidden}
        skipped = dict.fromkeys(layers[:layer], bypass) if bypass else {}
        with with_forwards(skipped), hooked(inputs=feed, outputs=edits):
            return self.run()


@torch.no_grad()
def _find_bypass(engine: TorchEngine) -> Bypass | None:
    """Find a way to skip the lower layers. None if later layers need more from them than the
    residual stream, as with KV sharing."""
    last = layers_of(engine.model)[-1]
    trunk = Packing(engine, [(1, 2, 3, 4)])
    features, entering, _ = trunk.record(inputs=[last])
    rerun, depth = Rerun(trunk, [Branch(0, 1)]), len(layers_of(engine.model))
    for bypass in _BYPASSES:
        try:
            again = rerun.run_past(bypass, depth - 1, rerun.entering(entering[last]), {})
        except Exception as error:  # An unsupported architecture may raise any exception.
            if is_out_of_memory(error):
                raise
            continue
        expected = rerun.entering(features)
        if again.shape == expected.shape and (again - expected).norm() < 1e-3 * expected.norm():
            return bypass
    return None
