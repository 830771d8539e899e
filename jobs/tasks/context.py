"""What a running task may use. It sees no config, so only its cache key determines its results."""

from abc import ABC, abstractmethod
from collections.abc import Hashable, Mapping
from pathlib import Path
from typing import TYPE_CHECKING

from whatyear.core.engine.backends.backend import LoadRequest
from whatyear.core.engine.text import TextModel
from whatyear.jobs.sources.models import PinnedModel

if TYPE_CHECKING:
    from whatyear.core.engine.language_model import LanguageModel


class TaskContext(ABC):
    @property
    @abstractmethod
    def model(self) -> PinnedModel:
        """The task's model as the plan records it: name, commit, shape and so on."""

    @property
    @abstractmethod
    def gpus(self) -> int:
        """The number of GPUs of the worker that runs the task."""

    @abstractmethod
    def text_model(self) -> TextModel:
        """The task's model on any backend, including a server. It scores and generates text."""

    @abstractmethod
    def load(self, update: Path | None = None) -> "LanguageModel":
        """The task's model and tokenizer, with the weight update in the folder `update` applied.

        Later tasks get the same object, so do not change its weights.
        """

    @abstractmethod
    def load_mutable(self, update: Path | None = None) -> "LanguageModel":
        """As `load`, but the weights may be changed: the next task gets fresh ones."""

    @abstractmethod
    def unload(self) -> None:
        """Free the model's memory, for example before the task starts training subprocesses."""

    @abstractmethod
    def load_request(self) -> LoadRequest:
        """The arguments with which a subprocess can load the task's model."""

    @abstractmethod
    def artifacts(self) -> Path:
        """The task's folder for files. It survives a requeue, so keep checkpoints here."""

    @abstractmethod
    def artifacts_of(self, parent: Hashable) -> Path:
        """The output folder of a task that this task depends on."""

    @abstractmethod
    def log_curve(self, step: int, values: Mapping[str, float]) -> None:
        """Add a point to the task's training curves, which wandb shows."""

    def relative(self, path: Path) -> str:
        """An artifact's path relative to the run folder, for tables, since run folders move."""
        return str(path.relative_to(self.artifacts().parents[1]))
