"""The base classes of a year-changing method: its config, and the task that computes its update."""

import shutil
from abc import abstractmethod
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, ClassVar, Literal, Self

from whatyear.core.models.memory import adapter_parameters
from whatyear.core.models.shape import Shape
from whatyear.jobs.config.schema import AcySettings, DcySettings, Targets
from whatyear.jobs.io.documents import Settings
from whatyear.jobs.methods.own_data import PromptFormat
from whatyear.jobs.store.moved_note import note_of
from whatyear.jobs.tasks.context import TaskContext
from whatyear.jobs.tasks.task import Resource, Row, Rows, Task

if TYPE_CHECKING:
    from transformers import PreTrainedModel

    from whatyear.core.models.deltas import Update
    from whatyear.core.models.formatter import ChatFormatter

TARGETS = (1920, 1975, 2005, 2017, 2029, 2041, 2100, 2200)
# Held-out evaluation years: one from each five-year span, covering every last digit.
CLOCK_TARGETS = tuple(1901 + 5 * n + n // 2 % 5 for n in range(70))
# Estimated tokens in one step of tuning or editing.
TOKENS_A_STEP = 900
# A file saved with a weight update, listing the years that its training system prompts stated.
DRAWN_FILE = "drawn.json"
_MOST_HELD_OUT, _FEWEST_DRAWN = 100, 4


def adapter_bytes(shape: Shape, rank: int) -> int:
    """A LoRA's size on disk: fp32, saved both as whatyear's update file and as a PEFT adapter."""
    return 8 * adapter_parameters(shape, rank)


class MakeUpdate(Task):
    resource: ClassVar[Resource] = "training"

    step: Literal["make"] = "make"
    acy: AcySettings
    dcy: DcySettings
    method: str
    # The year to train towards; None for a method that makes one model for all years.
    target: int | None
    # One of the config's `seeds`, if it has any.
    seed: int | None = None

    @property
    def label(self) -> str:
        label = f"{self.method} {self.target}" if self.target else self.method
        return label if self.seed is None else f"{label}, seed {self.seed}"

    @abstractmethod
    def make(self, context: TaskContext) -> "Update":
        """Compute the weight update. Files saved in `checkpoints(context)` survive a requeue."""

    def training_facts(self, context: TaskContext) -> Row:
        """After training: the `steps`, `examples` and `arithmetic` (bf16 or fp32), if known."""
        return {}

    def checkpoints(self, context: TaskContext) -> Path:
        (folder := context.artifacts() / "checkpoints").mkdir(exist_ok=True)
        return folder

    def run(self, context: TaskContext) -> Rows:
        from whatyear.core.models.adapters import write_adapter
        from whatyear.core.models.deltas import is_low_rank, save_update
        from whatyear.jobs.store.lineage import update_metadata

        update, folder = self.make(context), context.artifacts()
        if not all(tensor.isfinite().all() for tensor in update.values()):
            raise FloatingPointError("the update holds NaN or infinity")
        metadata = update_metadata(model := context.model) | note_of(self.method, self.target)
        save_update(update, folder, metadata)
        if update and is_low_rank(update) and not model.update:
            write_adapter(
                update, folder, model.source, None if model.is_local else model.commit, metadata
            )
        row = {"method": self.method, "target": self.target, "seed": self.seed}
        row |= {"update": context.relative(folder), **self.training_facts(context)}
        shutil.rmtree(self.checkpoints(context))
        return {"made": [row]}


class Method(Settings):
    """A way to change a model's year. A config sets a subclass's own fields under the method's
    name, as in `nudge: {strength: 2}`."""

    name: ClassVar[str]
    # Part of the cache key of this method's tasks. Increase it whenever the same settings would
    # give a different update.
    version: ClassVar[int] = 1
    # One sentence on what the method does, for the report.
    about: ClassVar[str] = ""
    # Whether the method trains one model per target year, to assume that year without a prompt.
    per_target: ClassVar[bool] = True

    acy: AcySettings = AcySettings()
    dcy: DcySettings = DcySettings()
    targets: Targets = TARGETS
    clock_targets: Targets = CLOCK_TARGETS
    # The years to state in system prompts when testing prompting and SFT; by default, `targets`.
    prompt_targets: Targets | None = None

    @abstractmethod
    def update_task(self, shape: Shape, target: int | None) -> MakeUpdate | None:
        """The task that makes the update, or None if the method changes no weights. Raises
        `InputError` if the method does not suit the model's shape."""

    def with_seed(self, seed: int) -> Self | None:
        """A copy that uses this seed, or None if the method is deterministic."""
        return None

    def told_targets(self) -> Sequence[int]:
        """The years to state in a system prompt when evaluating this method."""
        return ()

    def prompt_format(self) -> PromptFormat | None:
        """The user's own system prompt, turns and tools, if the method trains and tests on them."""
        return None

    def check_config(self) -> None:
        """Raise `ValueError` if the config lacks something that the method needs."""

    def check_data(self) -> None:
        """Fetch and validate the method's data, before any work starts."""

    def check_model(self, outline: "PreTrainedModel", formatter: "ChatFormatter") -> None:
        """Raise `InputError` if the method cannot use this model; `outline` has no weights."""

    def longest_input(self) -> int:
        """The method's longest input in tokens, if that may exceed the probes' prompts."""
        return 0

    def held_out(self) -> list[int]:
        """The years never to train on: `clock_targets`, and `targets` too unless there are many."""
        few = self.targets if len(self.targets) <= _MOST_HELD_OUT else ()
        return sorted({*few, *self.clock_targets})

    def check_years_left(self, years: range) -> None:
        if len(set(years) - set(self.held_out())) < _FEWEST_DRAWN:
            raise ValueError(
                f"{self.name} never trains on clock_targets, so too few years are left"
            )

    def task_fields(self, target: int | None) -> dict[str, Any]:
        """The fields that every `MakeUpdate` task has."""
        return {"acy": self.acy, "dcy": self.dcy, "method": self.name, "target": target}
