"""The adaptive learning-rate schedule and early stopping, so that settings suit any model."""

from collections.abc import Callable
from dataclasses import dataclass
from math import ceil, log2
from typing import Any, NamedTuple

import torch
from peft.tuners.lora import LoraLayer
from torch import Tensor, nn
from transformers import PreTrainedModel

from whatyear.core.models.anatomy import layers_of

# The reference model for the learning rate: its depth, its linear layers' input width, and their
# gain (output RMS over input RMS).
_LAYERS, _INPUTS, _GAIN = 30, 576, 4.0
_WARM_UP, _CHECK_EVERY, _EARLY_CHECKS = 8, 40, (10, 20)
# The learning rate decays linearly to 0 over this final fraction of the steps.
_ANNEALED = 0.35
_RIGHT_TENSES, _RIGHT_ANSWERS = 0.98, 0.95
# If the held-out KL exceeds this multiple of `drift_limit`, the learning rate is also halved.
_ALARM = 4
_MOST_PRESERVATION = 4.0


class Check(NamedTuple):
    """Scores on the development split: two accuracies, and the KL on held-out prose."""

    right_tenses: float
    right_answers: float
    unseen_drift: float


@dataclass
class Pace:
    # The total number of training steps; lowered once the validation scores are good enough.
    end: int
    # Multipliers on the configured learning rate and KL weight.
    rate: float = 1.0
    preservation: float = 1.0

    def rate_at(self, step: int) -> float:
        warm_up = min(_WARM_UP, ceil(self.end / 20))
        return self.rate * min(1, (step + 1) / warm_up, (self.end - step) / (_ANNEALED * self.end))

    def is_check_due(self, steps_done: int) -> bool:
        is_annealing = steps_done >= (1 - _ANNEALED) * self.end
        return not is_annealing and (steps_done in _EARLY_CHECKS or steps_done % _CHECK_EVERY == 0)

    def adapt(self, steps_done: int, check: Check, drift_limit: float) -> None:
        if check.unseen_drift > _ALARM * drift_limit:
            self.rate /= 2
        if check.unseen_drift > drift_limit:
            self.preservation = min(_MOST_PRESERVATION, 1.25 * self.preservation)
        elif check.right_tenses >= _RIGHT_TENSES and check.right_answers >= _RIGHT_ANSWERS:
            self.end = min(self.end, ceil(steps_done / (1 - _ANNEALED)))


def scaled_groups(model: PreTrainedModel, run: Callable[[], object]) -> list[dict[str, Any]]:
    """Optimiser groups of the LoRA weights, each with a learning-rate `scale` that makes an Adam
    step's relative effect independent of model size. `run` makes a typical forward pass."""
    gains: dict[LoraLayer, float] = {}

    def note(module: Any, given: tuple[Tensor, ...], outputs: Tensor) -> None:
        gains[module] = float(_typical_size(outputs) / _typical_size(given[0]))

    adapted: list[nn.Module] = [each for each in model.modules() if isinstance(each, LoraLayer)]
    hooks = [module.register_forward_hook(note) for module in adapted]
    try:
        with torch.no_grad():
            run()
    finally:
        for hook in hooks:
            hook.remove()
    depth = min(1, _LAYERS / len(layers_of(model)))
    groups: dict[float, list[Tensor]] = {}
    for module, gain in gains.items():
        down, up = (part.get_parameter("default.weight") for part in (module.lora_A, module.lora_B))
        for weight, scale in ((down, min(1, _INPUTS / down.shape[1])), (up, depth * gain / _GAIN)):
            # Round to a power of sqrt(2), since each group costs the optimiser a kernel launch.
            groups.setdefault(2 ** (round(2 * log2(scale)) / 2), []).append(weight)
    return [{"params": weights, "scale": scale} for scale, weights in groups.items()]


def _typical_size(vectors: Tensor) -> Tensor:
    """The vectors' median RMS; not the mean, since the first token has huge activations."""
    return vectors.float().square().mean(-1).sqrt().median().clamp(min=1e-12)
