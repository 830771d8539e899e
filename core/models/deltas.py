"""Weight updates. In an update's file, `<module>.up @ <module>.down` is added to that module's
matrix, as in LoRA, and any other tensor replaces the parameter of its name.

A loaded low-rank term is applied by a hook and not merged. So it is not rounded to the matrix's
dtype, and removing it restores the model exactly.
"""

import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import torch
from safetensors import SafetensorError, safe_open
from safetensors.torch import load_file
from torch import Tensor, nn
from transformers import PreTrainedModel

from whatyear.core.errors import InputError, first_line
from whatyear.core.models.checkpoint import write_shard
from whatyear.core.models.files import TEMPLATE_FILE, UPDATE_FILE, update_file
from whatyear.core.models.linear import linear, matrix_of

Update = dict[str, Tensor]
# The name of the module attribute that lists its low-rank terms.
_TERMS = "low_rank_terms"


class _LowRankTerm:
    def __init__(self, module: nn.Module, up: Tensor, down: Tensor) -> None:
        self._module, device = module, matrix_of(module).device
        self._up, self._down = up.to(device, torch.float32), down.to(device, torch.float32)
        self._hook = module.register_forward_hook(self._add)
        vars(module).setdefault(_TERMS, []).append(self)

    def _add(self, _: nn.Module, given: tuple[Any, ...], outputs: Tensor) -> Tensor:
        return outputs + linear(linear(given[0].to(self._down.device), self._down), self._up)

    def remove(self) -> None:
        self._hook.remove()
        vars(self._module)[_TERMS].remove(self)

    def merge(self) -> None:
        """Add the term to the matrix, which is upcast to fp32 so that nothing is rounded."""
        weight = self._module.get_parameter("weight")
        weight.data = weight.data.float()
        matrix_of(self._module).data.addmm_(self._up, self._down)
        self.remove()


def _terms(model: nn.Module) -> list[_LowRankTerm]:
    return [term for module in model.modules() for term in vars(module).get(_TERMS, ())]


def name_of(model: nn.Module, module: nn.Module) -> str:
    return next(str(name) for name, each in model.named_modules() if each is module)


def joined(updates: Sequence[Update]) -> Update:
    """The sum of low-rank updates."""
    return {
        name: torch.cat(
            [u[name] for u in updates if name in u], dim=1 if name.endswith(".up") else 0
        )
        for name in dict.fromkeys(name for update in updates for name in update)
    }


def save_update(update: Update, folder: Path, metadata: dict[str, str] | None = None) -> None:
    tensors = {name: tensor.detach().cpu().contiguous() for name, tensor in update.items()}
    write_shard(draft := folder / f".{UPDATE_FILE}", tensors, metadata)
    draft.replace(folder / UPDATE_FILE)


def read_update(folder: Path) -> Update:
    return load_file(folder / UPDATE_FILE)


def read_metadata(folder: Path) -> Mapping[str, str]:
    if not (path := update_file(folder)) or path.suffix != ".safetensors":
        return {}
    with safe_open(path, "pt") as file:
        return file.metadata() or {}


def is_removable(folder: Path) -> bool:
    """Whether the update in this folder is only low-rank hooks, which can be removed exactly."""
    with safe_open(folder / UPDATE_FILE, "pt") as file:
        return is_low_rank(file.keys()) and not (folder / TEMPLATE_FILE).exists()


def is_low_rank(names: Iterable[str]) -> bool:
    """Whether all these tensors are low-rank factors of modules inside the decoder's layers."""
    return all(re.search(r"\.\d+\..*\.(up|down)$", name) for name in names)


def untie_head(model: PreTrainedModel) -> None:
    """Give the LM head its own copy of tied embeddings, so that each can be updated alone."""
    head, embeddings = model.get_output_embeddings(), model.get_input_embeddings()
    if head is not None and head.weight is embeddings.weight:
        head.weight = nn.Parameter(head.get_parameter("weight").data.clone(), requires_grad=False)


def check_shapes(model: PreTrainedModel, folder: Path) -> None:
    try:
        update = read_update(folder)
    except SafetensorError as error:
        raise InputError(f"its update cannot be read: {first_line(error)}") from error

    def fits(name: str) -> bool:
        owner, _, part = name.rpartition(".")
        if part not in ("up", "down"):
            return model.get_parameter(name).shape == update[name].shape
        product = update[f"{owner}.up"].to("meta") @ update[f"{owner}.down"].to("meta")
        return matrix_of(model.get_submodule(owner)).shape == product.shape

    try:
        all_fit = all(map(fits, update))
    except (AssertionError, AttributeError, KeyError, RuntimeError):
        all_fit = False
    if not all_fit:
        raise InputError(f"the update in {folder} was made for a model of another shape")


def apply_update(model: PreTrainedModel, update: Update) -> None:
    head = model.get_output_embeddings()
    if any(model.get_submodule(name.rpartition(".")[0]) is head for name in update):
        untie_head(model)
    for name, tensor in update.items():
        owner, _, part = name.rpartition(".")
        module = model.get_submodule(owner)
        if part == "up":
            term = _LowRankTerm(module, tensor, update[f"{owner}.down"])
            if module is head:  # The engine reads the head's matrix directly, bypassing hooks.
                term.merge()
        elif part != "down":
            remove_terms(module)
            weight = model.get_parameter(name)
            dtype = torch.promote_types(weight.dtype, tensor.dtype)
            weight.data = tensor.to(weight.device, dtype, copy=True)


def merge_terms(model: nn.Module) -> None:
    for term in _terms(model):
        term.merge()


def remove_terms(model: nn.Module) -> None:
    for term in _terms(model):
        term.remove()


@contextmanager
def restoring(model: nn.Module) -> Iterator[None]:
    """On exit, remove the low-rank terms that were applied inside the block."""
    before = set(_terms(model))
    try:
        yield
    finally:
        for term in set(_terms(model)) - before:
            term.remove()
