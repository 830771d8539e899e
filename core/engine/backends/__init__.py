"""The registry of backends. It does not import torch, so that configs are validated quickly."""

from pathlib import Path
from typing import Any

from whatyear.core.engine.backends.backend import Backend, LoadRequest
from whatyear.core.engine.backends.endpoint import EndpointBackend
from whatyear.core.engine.backends.pytorch import TorchBackend
from whatyear.core.engine.backends.vllm import VllmBackend
from whatyear.core.engine.text import TextModel
from whatyear.core.registry import Registry, subclass_of

BACKENDS = Registry[Backend](
    "backend",
    {each.name: each for each in (TorchBackend(), VllmBackend(), EndpointBackend())},
    lambda name, found: subclass_of(Backend, found, name)(),  # type: ignore[type-abstract]
)


def load_language_model(folder: Path, backend: str = "torch", **request: Any) -> TextModel:
    """Load the model in `folder` with the named backend. `request` sets fields of `LoadRequest`."""
    return BACKENDS[backend].load(LoadRequest(folder, **request))
