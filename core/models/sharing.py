"""Twins: copies of a model's modules that share its weight tensors, and so take no memory."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any, cast

import torch
from accelerate.utils import extract_model_from_parallel  # type: ignore[import-untyped]
from peft import PeftModel
from peft.tuners.tuners_utils import BaseTunerLayer
from torch import Tensor, nn
from torch.overrides import TorchFunctionMode
from transformers import PreTrainedModel

from whatyear.core.errors import InputError
from whatyear.core.models.anatomy import decoder_of
from whatyear.core.models.arithmetic import Float32Arithmetic, compute_in_float32
from whatyear.core.models.internals import copy_without_autocast, without_kernels

_SAMPLE_TOKENS = 16
# The log-probability error allowed against peft's forward pass; fp32 rounding is under 0.001.
_TOLERANCE, _QUANTISED_TOLERANCE = 0.01, 0.5


class _SharingActivations(TorchFunctionMode):
    """Lets `deepcopy` share non-leaf tensors, such as activations that a hook has kept."""

    def __torch_function__(
        self,
        func: Callable[..., Any],
        types: Any,
        args: Sequence[Any] = (),
        kwargs: Mapping[str, Any] | None = None,
    ) -> Any:
        if func is Tensor.__deepcopy__ and not args[0].is_leaf:
            return args[0].detach()
        return func(*args, **kwargs or {})


def twin_of[Model: nn.Module](model: Model) -> Model:
    """A frozen, weight-sharing copy in eval mode. Assigning to `data` changes only the copy."""
    memo: dict[int, Any] = {
        id(weight): nn.Parameter(weight.data, requires_grad=False)
        if type(weight) is nn.Parameter
        else weight  # Quantised parameters are never changed, so they are shared as they are.
        for weight in model.parameters()
    }
    with _SharingActivations():
        return copy_without_autocast(model, memo).eval()


def measurable_twin(given: nn.Module) -> PreTrainedModel:
    """A weight-sharing copy, computing in fp32, of a transformers or peft model in any wrapper."""
    whole = extract_model_from_parallel(given, keep_torch_compile=False)
    model = _unwrapped(whole)
    if not isinstance(model, PreTrainedModel) or model.get_output_embeddings() is None:
        raise InputError(f"a {type(model).__name__} is no causal LM of transformers or peft")
    if configs := getattr(whole, "peft_config", None):
        active = whole.active_adapters  # A method in transformers, and a property in peft.
        for name in active() if callable(active) else active:
            refuse_conditional_adapter(configs[name])
    weights = list(model.parameters())
    if any(w.is_meta or not w.numel() or hasattr(w, "device_mesh") for w in weights):
        raise InputError("its weights are sharded or offloaded: measure a saved checkpoint")
    twin = twin_of(whole)
    for layer in twin.modules():
        # peft casts activations to the adapter's dtype, so upcast the adapter.
        for name in layer.adapter_layer_names if isinstance(layer, BaseTunerLayer) else ():
            for weight in getattr(layer, name).parameters():
                weight.data = weight.data.to(torch.float32)
    compute_in_float32(twin)
    if not isinstance(twin, PeftModel):
        return cast(PreTrainedModel, twin)
    # The engine calls the model inside the wrapper, so whatever the wrapper adds would be lost.
    inner = cast(PreTrainedModel, twin.get_base_model())
    check_against_peft(inner, sample_logprobs(twin))
    return inner


def refuse_conditional_adapter(config: Any) -> None:
    """Refuse adapters that act only through peft's wrapper, and so are no change of weights."""
    if config.is_prompt_learning:
        raise InputError("an adapter that learns a prompt cannot be measured")
    if getattr(config, "alora_invocation_tokens", None):
        raise InputError("an aLoRA adapter, which only some tokens switch on, cannot be measured")


@torch.no_grad()
def sample_logprobs(model: Any) -> Tensor:
    """Next-token log-probabilities along one fixed row of tokens, by a plain forward pass."""
    device = next(model.get_input_embeddings().parameters()).device
    last_token = model.config.get_text_config().vocab_size - 1
    tokens = torch.linspace(0, last_token, _SAMPLE_TOKENS).long().clamp(max=last_token)
    with Float32Arithmetic(), without_kernels(decoder_of(_unwrapped(model))):
        logits: Tensor = model(input_ids=tokens[None].to(device), use_cache=False).logits
        return logits.log_softmax(-1).cpu()


def check_against_peft(model: PreTrainedModel, expected: Tensor) -> None:
    """Raise unless the model matches `expected`, the `sample_logprobs` of peft's wrapper."""
    # A quantised layer may round its input, which magnifies the least difference.
    tolerance = _QUANTISED_TOLERANCE if getattr(model, "is_quantized", False) else _TOLERANCE
    if (error := float((sample_logprobs(model) - expected).abs().max())) > tolerance:
        raise InputError(
            f"its kind of adapter is not supported: applied here, it is {error:.3g} nats off "
            "peft's own forward pass"
        )


def _unwrapped(model: Any) -> Any:
    return model.get_base_model() if isinstance(model, PeftModel) else model
