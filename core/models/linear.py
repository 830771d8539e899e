"""Matmuls of fp32 activations with frozen weights, at fp32 accuracy.

On a CPU they go through oneDNN: torch's BLAS is slower on few rows, and half as fast on AMD. 16-bit
weights are upcast for each matmul, unless `use_product` sets a faster function.
"""

from collections.abc import Callable, Iterable
from functools import partial
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional
from torch.overrides import handle_torch_function, has_torch_function
from transformers.pytorch_utils import Conv1D

from whatyear.core.models.internals import onednn_linear

Product = Callable[[Tensor, Tensor], Tensor]
# A large matrix, such as the LM head, is upcast in chunks of this many elements.
_WIDENED_ELEMENTS = 2**27
# oneDNN compiles a kernel for each new shape, which is not worth it for a small matrix such as a
# LoRA factor.
_ONEDNN_ELEMENTS = 2**16
# The attribute of a linear layer that holds its matmul function.
_PRODUCT = "whatyear_product"


def float32_product(inputs: Tensor, weight: Tensor) -> Tensor:
    if (
        inputs.is_cpu
        and weight.numel() >= _ONEDNN_ELEMENTS
        and torch.backends.mkldnn.is_available()
    ):
        return onednn_linear(inputs, weight)
    return functional.linear(inputs, weight)


def widened_product(inputs: Tensor, weight: Tensor) -> Tensor:
    if weight.dtype == torch.float32:
        return float32_product(inputs, weight)
    pieces = weight.split(max(1, _WIDENED_ELEMENTS // weight.shape[1]))
    outputs = [float32_product(inputs, piece.float()) for piece in pieces]
    return torch.cat(outputs, -1) if len(outputs) > 1 else outputs[0]


def _rounded_product(inputs: Tensor, weight: Tensor) -> Tensor:
    return functional.linear(inputs, weight.to(inputs.dtype))


class _FrozenProduct(torch.autograd.Function):
    """A matmul with a gradient for its input. Saves the stored weight, not an upcast copy."""

    @staticmethod
    def forward(ctx: Any, product: Product, inputs: Tensor, weight: Tensor) -> Tensor:
        ctx.product, ctx.weight = product, weight
        return product(inputs, weight)

    @staticmethod
    def backward(ctx: Any, *gradients: Tensor) -> tuple[None, Tensor, None]:
        return None, ctx.product(gradients[0], ctx.weight.T), None


def linear(
    inputs: Tensor, weight: Tensor, bias: Tensor | None = None, product: Product | None = None
) -> Tensor:
    """Like `functional.linear`, but in fp32 or, under autocast, in the autocast dtype."""
    if has_torch_function((inputs,)):  # Lets a function mode see this call.
        handled: Tensor = handle_torch_function(linear, (inputs,), inputs, weight, bias, product)
        return handled
    product, dtype, device = product or widened_product, torch.float32, inputs.device.type
    if is_autocast := torch.is_autocast_enabled(device):
        product, dtype = _rounded_product, torch.get_autocast_dtype(device)
    # A frozen weight that needs a cast avoids this path: autocast would save the copy for backward.
    if weight.requires_grad or (is_autocast and weight.dtype == dtype):
        return functional.linear(inputs, weight, bias)
    inputs = inputs.to(dtype)
    differentiable = partial(_FrozenProduct.apply, product) if inputs.requires_grad else product
    outputs: Tensor = differentiable(inputs, weight)
    if bias is None:
        return outputs
    bias = bias.to(dtype)
    return outputs + bias if outputs.requires_grad or bias.requires_grad else outputs.add_(bias)


def matrix_of(module: nn.Module) -> Tensor:
    """A linear layer's weight as [outputs, inputs]. GPT-2's `Conv1D` stores the transpose."""
    assert isinstance(module, nn.Linear | Conv1D)
    return module.weight.T if isinstance(module, Conv1D) else module.weight


def projections(root: nn.Module) -> dict[str, nn.Module]:
    """The linear layers by name. Includes subclasses, such as Falcon's, but not MoE routers."""
    return {
        name: module
        for name, module in root.named_modules()
        if isinstance(module, nn.Linear | Conv1D) and "Router" not in type(module).__name__
    }


def replace_product(module: nn.Module) -> bool:
    """Route an `nn.Linear` or `Conv1D` through `linear`, and return whether it was one. Subclasses
    are skipped, since they may compute something else."""
    if is_plain := type(module) in (nn.Linear, Conv1D):
        module.forward = partial(_forward, module)
        use_product([module], widened_product)
    return is_plain


def use_product(modules: Iterable[nn.Module], product: Product) -> None:
    for module in modules:
        vars(module)[_PRODUCT] = product


def product_of(module: nn.Module) -> Product:
    product: Product = vars(module).get(_PRODUCT, widened_product)
    return product


def _forward(module: Any, inputs: Tensor) -> Tensor:
    weight = matrix_of(module)
    return linear(inputs.to(weight.device), weight, module.bias, product_of(module))
