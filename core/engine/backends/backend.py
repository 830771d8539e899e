"""The `Backend` interface, and the request that it loads a model from."""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, ClassVar

from whatyear.core.engine.text import TextModel
from whatyear.core.models.shape import Device, Dtype


@dataclass(frozen=True)
class LoadRequest:
    folder: Path
    chat: bool
    # The model's name on a server.
    name: str = ""
    # The served model's identity, as `Backend.pin` recorded it when the run was planned.
    pin: Mapping[str, Any] | None = None
    # The tokenizer's folder, if it is not `folder`.
    tokenizer: Path | None = None
    separator: str = "\n"
    updates: Sequence[Path] = ()
    device: Device = "cpu"
    # Indices among the GPUs visible to this process.
    gpus: Sequence[int] = (0,)
    dtype: Dtype = "float32"
    batch_tokens: int | None = None
    trust_remote_code: bool = False
    # The config's `<backend>_options`.
    options: Mapping[str, Any] = field(default_factory=dict)
    # Whether to verify the engine against plain forward passes on many prompts, for a smoke run.
    thorough: bool = False


class Backend(ABC):
    """Loads models. Its flags let a config that it cannot serve be refused before work starts."""

    name: ClassVar[str]
    # The package that this backend imports. whatyear's extra of the same name installs it.
    package: ClassVar[str | None] = None
    takes_options: ClassVar[bool] = False
    # Whether the backend gives the torch model, as updates, interventions and perplexity need.
    exposes_weights: ClassVar[bool] = False
    # If false, the weights' dtype affects the results, and so is part of their cache key.
    computes_in_float32: ClassVar[bool] = False
    # If false, unloading does not free GPU memory, so each model gets a new process.
    frees_memory: ClassVar[bool] = True
    # True for tensor parallelism, where a worker's GPU count must divide the attention heads.
    splits_heads: ClassVar[bool] = False
    # If false, a model is only a name, as on a server, and needs no local files, memory or GPU.
    reads_checkpoint: ClassVar[bool] = True

    def check_options(self, options: Mapping[str, Any]) -> None:
        """Raise `ValueError` if the config's `<name>_options` cannot be used."""
        if options and not self.takes_options:
            raise ValueError(f"the backend {self.name} takes no options")

    def numeric_options(self, options: Mapping[str, Any]) -> Mapping[str, Any]:
        """The options that can change results, such as quantisation, and so enter cache keys."""
        return options

    def pin(self, name: str, *, chat: bool, options: Mapping[str, Any]) -> Mapping[str, Any]:
        """For a backend that reads no checkpoint: what identifies the named model, as JSON.

        The identity enters results' cache keys and `LoadRequest.pin`. Raises `InputError`.
        """
        return {}

    @abstractmethod
    def load(self, request: LoadRequest) -> TextModel:
        """Load a model. Raises `InputError` if the backend cannot run the model correctly."""
