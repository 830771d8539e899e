"""The `Task` base class: one piece of an experiment's work, as a frozen object."""

from abc import abstractmethod
from collections.abc import Mapping, Sequence
from functools import cache
from typing import Any, ClassVar, Literal, Self, get_args

from whatyear.core.models.memory import Memory
from whatyear.core.models.shape import Device, Shape
from whatyear.jobs.io.documents import Settings
from whatyear.jobs.tasks.context import TaskContext

Row = dict[str, Any]
# Rows by table name.
Rows = dict[str, list[Row]]
Columns = Mapping[str, type]
# A task's resource class. On Slurm, each class can have its own partition and time limit.
Resource = Literal["inference", "training", "cpu"]


class Task(Settings):
    """A task's results may depend only on its fields and its model, which make its cache key.

    A field whose type is a task names a parent. The parent runs first, even if the experiment does
    not list it, and `context.artifacts_of` finds its files. Recomputing it recomputes its children.
    """

    resource: ClassVar[Resource] = "inference"
    # Whether the task runs faster on more GPUs than it needs to fit in memory.
    data_parallel: ClassVar[bool] = False

    @property
    @abstractmethod
    def label(self) -> str:
        """The task's name in `status` and in logs."""

    @abstractmethod
    def run(self, context: TaskContext) -> Rows:
        """Compute the task's rows. An exception fails only this task and its descendants."""

    def batch_name(self) -> str | None:
        """Tasks of one class and model with the same batch name may be passed to `run_together`."""
        return None

    @classmethod
    def run_together(cls, tasks: Sequence[Self], context: TaskContext) -> list[Rows]:
        """Run several tasks in shared batches, giving each the rows that `run` would. Such tasks
        may not write artifacts."""
        return [task.run(context) for task in tasks]

    def tokens(self, shape: Shape) -> int:
        """Roughly how many tokens the model processes, for time estimates."""
        return 1000

    def requests(self) -> int:
        """Roughly how many HTTP requests the task makes, if its model is on a server."""
        return 0

    def host_seconds(self) -> float:
        """Roughly how many seconds the task spends outside the model."""
        return 0.0

    def extra_bytes(self, shape: Shape) -> int:
        """The memory that the task needs beyond that of inference."""
        return 0

    def memory(self, shape: Shape, device: Device) -> Memory:
        """Override this in place of `extra_bytes` if GPUs do not share the memory evenly."""
        return Memory(self.extra_bytes(shape))

    def artifact_bytes(self, shape: Shape) -> int:
        """Roughly how many bytes of artifacts the task writes."""
        return 0

    def reloads(self) -> int:
        """How many times the worker must reload the model because of this task."""
        return 0

    def brief(self) -> Self:
        """A short version for a smoke run, with the same code paths and peak memory."""
        return self

    def parents(self) -> dict[str, "Task"]:
        named = ((name, getattr(self, name)) for name in _parent_fields(type(self)))
        return {name: parent for name, parent in named if parent is not None}

    def parameters(self) -> dict[str, Any]:
        return self.model_dump(mode="json", exclude=set(_parent_fields(type(self))))

    def __hash__(self) -> int:
        """Hash only the string and integer fields, since a field may be an unhashable list."""
        plain = (value for _, value in self if isinstance(value, str | int))
        return hash((type(self), self.label, *plain))


class DataTask(Task):
    """A task that works on data alone, and needs no model."""

    resource: ClassVar[Resource] = "cpu"
    # Replaces the experiment's (name, version) in the cache key, so that experiments share results.
    keyed_as: ClassVar[tuple[str, int] | None] = None

    def data_bytes(self) -> int:
        """How many bytes the task reads, for time estimates."""
        return 0

    def is_online(self) -> bool:
        """Whether the task streams from the hub, so that its node needs a network."""
        return False

    def cells(self) -> Mapping[str, str]:
        """Result columns filled in when tables are read, not cached: a file's path, for example."""
        return {}


@cache
def _parent_fields(kind: type[Task]) -> Sequence[str]:
    def is_task(annotation: Any) -> bool:
        options = (annotation, *get_args(annotation))
        return any(isinstance(option, type) and issubclass(option, Task) for option in options)

    return [name for name, field in kind.model_fields.items() if is_task(field.annotation)]
