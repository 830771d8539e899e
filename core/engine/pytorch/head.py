"""The LM head, computed only for the requested tokens."""

from typing import Protocol

import torch
from torch import Tensor
from transformers import PreTrainedModel

from whatyear.core.engine.interface import FLOAT32_TOLERANCE
from whatyear.core.errors import InputError
from whatyear.core.models.anatomy import decoder_of, input_device
from whatyear.core.models.devices import upload
from whatyear.core.models.linear import linear, product_of
from whatyear.core.tokens import Tokens


class Head(Protocol):
    def __call__(self, features: Tensor, tokens: Tensor | None = None) -> Tensor:
        """Logits of `tokens`, or of the whole vocabulary."""


class LinearHead:
    def __init__(self, model: PreTrainedModel, scale: float = 1.0) -> None:
        self._layer, self._scale = model.get_output_embeddings(), scale
        config = vars(model.config.get_text_config())
        self._cap = config.get("final_logit_softcapping") or config.get("logits_soft_cap")

    def __call__(self, features: Tensor, tokens: Tensor | None = None) -> Tensor:
        weight, bias = self._layer.weight, self._layer.bias
        chosen = slice(None) if tokens is None else upload(tokens, weight.device)
        features = features.to(weight.device, torch.float32)
        bias = None if bias is None else bias[chosen]
        logits = linear(features, weight[chosen], bias, product_of(self._layer))
        if self._scale != 1:
            logits = logits * self._scale
        return torch.tanh(logits / self._cap) * self._cap if self._cap else logits


def logits_head(features: Tensor, tokens: Tensor | None = None) -> Tensor:
    """A stand-in LM head for when `features` are already logits: it only selects `tokens`."""
    return (features if tokens is None else features[:, tokens.to(features.device)]).float()


def check_head(model: PreTrainedModel) -> None:
    """Raise if the LM head is more than one matrix. Works on a model on the meta device."""
    inside = {
        *model.base_model.parameters(),
        *decoder_of(model).parameters(),
        *model.get_output_embeddings().parameters(),
    }
    if others := [name for name, weight in model.named_parameters() if weight not in inside]:
        raise InputError(f"its head is more than one matrix: it has {others[0]}")


@torch.inference_mode()
def find_head(model: PreTrainedModel, sample: Tokens) -> LinearHead | None:
    """A `LinearHead` that reproduces the model's logits from its hidden states, or None.

    Granite and Cohere scale their logits under different config keys, so the scale is measured.
    """
    given = {"input_ids": torch.tensor([sample], device=input_device(model)), "use_cache": False}
    try:
        logits = model(**given).logits[0].double()
        features = decoder_of(model)(**given).last_hidden_state[0]
        unscaled = LinearHead(model)(features).to(logits)
    except (AttributeError, TypeError, RuntimeError):
        return None
    for scale in (1.0, float((logits * unscaled).sum() / unscaled.square().sum())):
        head = LinearHead(model, scale)
        if (head(features).to(logits) - logits).abs().max() < FLOAT32_TOLERANCE:
            return head
    return None
