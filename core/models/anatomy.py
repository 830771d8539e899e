"""Find a model's layers and sublayers by their structure, and attach hooks to them."""

from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack, contextmanager
from inspect import signature
from math import prod
from typing import Any, Literal, NamedTuple

import torch
from torch import Tensor, nn
from transformers import PreTrainedModel

from whatyear.core.errors import InputError
from whatyear.core.models.linear import matrix_of, projections

Sublayer = Literal["attention", "mlp"]
# A hook: takes a module's tensor as [token, width], and returns a replacement, or None to keep it.
Edit = Callable[[Tensor], Tensor | None]


class Parts(NamedTuple):
    # The token-mixing sublayer, including linear attention.
    attention: nn.Module
    mlp: nn.Module
    # The norm on the MLP's output before the residual add, as in Gemma-3 and OLMo; else None.
    mlp_norm: nn.Module | None


def decoder_of(model: PreTrainedModel) -> Any:
    """The model without its LM head. For Llama-4, `get_decoder` returns the whole model."""
    decoder = model.get_decoder()
    if decoder is model:
        return next((part for part in model.children() if isinstance(part, PreTrainedModel)), model)
    return decoder


def input_device(model: PreTrainedModel) -> torch.device:
    return next(model.get_input_embeddings().parameters()).device


def layers_of(model: PreTrainedModel) -> list[nn.Module]:
    count = model.config.get_text_config().num_hidden_layers
    for module in decoder_of(model).modules():
        if isinstance(module, nn.ModuleList) and len(module) == count:
            return list(module)
    raise InputError(f"the model has no list of {count} layers to intervene in")


def parts_of(layer: nn.Module) -> Parts:
    # A lone linear layer, such as the gate on Gemma-4's per-layer input, is not a sublayer.
    blocks = {name: child for name, child in layer.named_children() if any(projections(child))}
    mlp = blocks.pop("mlp", None)
    if mlp is None or len(blocks) != 1 or "residual" in signature(mlp.forward).parameters:
        raise InputError("its layers are not an attention and an MLP in a residual stream")
    norm = getattr(layer, "post_feedforward_layernorm", None)
    return Parts(blocks.popitem()[1], mlp, norm)


def residual_gain(layer: nn.Module) -> float:
    """The factor on a layer's residual-stream update, as in Granite and Gemma-4; usually 1."""
    factors = (getattr(layer, name, 1.0) for name in ("residual_multiplier", "layer_scalar"))
    return prod(map(float, factors))


def down_projection(model: PreTrainedModel, layer: nn.Module) -> nn.Module:
    """The MLP's last matrix, which writes to the residual stream."""
    width = model.config.get_text_config().hidden_size
    mlp = parts_of(layer).mlp
    writing = [p for p in projections(mlp).values() if len(matrix_of(p)) == width]
    if len(writing) != 1 or hasattr(mlp, "experts"):
        raise InputError("its MLP has no single output matrix to edit")
    return writing[0]


def _edited(tensor: Tensor, edit: Edit) -> Tensor:
    changed = edit(tensor.flatten(0, -2))
    return tensor if changed is None else changed.to(tensor).view(tensor.shape)


@contextmanager
def hooked(
    *, inputs: Mapping[nn.Module, Edit] = {}, outputs: Mapping[nn.Module, Edit] = {}
) -> Iterator[None]:
    """Within the block, read or replace the first input or first output of some modules."""

    def before(module: nn.Module, given: tuple[Any, ...]) -> tuple[Any, ...]:
        return _edited(given[0], inputs[module]), *given[1:]

    def after(module: nn.Module, _: Any, result: Any) -> Any:
        if isinstance(result, tuple):
            return _edited(result[0], outputs[module]), *result[1:]
        return _edited(result, outputs[module])

    with ExitStack() as hooks:
        for module in inputs:
            hooks.enter_context(module.register_forward_pre_hook(before))
        for module in outputs:
            hooks.enter_context(module.register_forward_hook(after))
        yield


@contextmanager
def with_forwards(forwards: Mapping[nn.Module, Callable[..., Any]]) -> Iterator[None]:
    # accelerate sets `forward` on the instances of a multi-GPU model, so save those to restore.
    originals = {module: vars(module).get("forward") for module in forwards}
    for module, forward in forwards.items():
        vars(module)["forward"] = forward
    try:
        yield
    finally:
        for module, original in originals.items():
            vars(module).update(forward=original) if original else vars(module).pop("forward")
