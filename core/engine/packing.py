"""Lay token rows out for one pass that hooks can reach into and autograd can follow.

Where the prefix tree is exact, each distinct prefix is one node; elsewhere rows are padded.
"""

from collections.abc import Hashable, Mapping, Sequence
from functools import partial
from typing import NamedTuple

import torch
from torch import Tensor, nn

from whatyear.core.engine.head import LinearHead
from whatyear.core.engine.interface import Tokens
from whatyear.core.engine.plain import PlainRunner
from whatyear.core.engine.runner import input_device, padded
from whatyear.core.engine.tree import TreeDecoder, TreeRunner
from whatyear.core.engine.tree_pass import BranchPass, Pool, ancestry
from whatyear.core.errors import InputError
from whatyear.core.models.anatomy import Edit, editing, layers_of, skipping
from whatyear.core.subject import Subject


class Branch(NamedTuple):
    """A row, from the position on at which something is done to it."""

    row: int
    start: int
    # What is done. Branches with one past and one tag share their nodes.
    tag: Hashable = None


def head_of(subject: Subject) -> LinearHead:
    if subject.engine.method == PlainRunner.method:
        raise InputError("its architecture does not allow its head to be applied apart")
    return LinearHead(subject.model)


class Packing:
    """`places[branch][position]` is the index of a token's node, from the branch's start on."""

    def __init__(self, subject: Subject, rows: Sequence[Tokens]) -> None:
        self._subject, self._rows = subject, rows
        self._pool: Pool = {}
        on_tree = subject.engine.method == TreeRunner.method
        self._decoder = TreeDecoder(subject.model) if on_tree else None
        self._lay_out([Branch(row, 0) for row in range(len(rows))], None)

    def run(self) -> Tensor:
        """What the head would read, for every node."""
        if self._decoder:
            return self._decoder(self._tokens, self._tree)
        model = self._subject.model
        rows = self._padded.to(input_device(model))
        hidden: Tensor = model.get_decoder()(input_ids=rows, use_cache=False).last_hidden_state
        return hidden.flatten(0, 1)

    @torch.no_grad()
    def record(
        self, *, inputs: Sequence[nn.Module] = (), outputs: Sequence[nn.Module] = ()
    ) -> tuple[Tensor, dict[nn.Module, Tensor], dict[nn.Module, Tensor]]:
        """Run, and keep what goes into and comes out of these modules."""
        went_in: dict[nn.Module, Tensor] = {}
        came_out: dict[nn.Module, Tensor] = {}
        with editing(
            inputs={module: partial(went_in.__setitem__, module) for module in inputs},
            outputs={module: partial(came_out.__setitem__, module) for module in outputs},
        ):
            return self.run(), went_in, came_out

    def branch_cost(self, length: int, start: int, tails: Sequence[Tokens]) -> int:
        """At most how many nodes it takes to rerun a row from `start`, followed by each tail."""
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
    """Branches of a packing that has run: only what an intervention can change is computed."""

    def __init__(self, trunk: Packing, branches: Sequence[Branch]) -> None:
        self._subject, self._rows, self._pool = trunk._subject, trunk._rows, trunk._pool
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
        """What the trunk recorded, for this pass's nodes."""
        return recorded[self._origins]

    def run_from(self, layer: int, hidden: Tensor, edits: Mapping[nn.Module, Edit] = {}) -> Tensor:
        """Feed `hidden` to this layer, and edit some modules' outputs on the way up."""
        layers = layers_of(self._subject.model)
        feed: dict[nn.Module, Edit] = {layers[layer]: lambda _: hidden}
        with skipping(layers[:layer]), editing(inputs=feed, outputs=edits):
            return self.run()
