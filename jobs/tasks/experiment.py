"""The `Experiment` base class: a config that splits its work into tasks."""

from abc import abstractmethod
from collections.abc import Iterator, Mapping
from typing import TYPE_CHECKING, Any, ClassVar, Self

from pydantic import model_validator

from whatyear.core.engine.backends import BACKENDS
from whatyear.core.errors import InputError
from whatyear.core.registry import Registry, subclass_of
from whatyear.jobs.config.bounds import Bound
from whatyear.jobs.config.schema import Config
from whatyear.jobs.io.documents import check, suggestion
from whatyear.jobs.sources.models import ModelFacts
from whatyear.jobs.tasks.task import Columns, DataTask, Task

if TYPE_CHECKING:
    from transformers import PreTrainedModel

    from whatyear.core.models.formatter import ChatFormatter

# Each is a module of `jobs/experiments`, and its class has the same name in CamelCase.
_SHIPPED = (
    *("years", "grid", "cutoffs", "dynamics", "robustness", "events", "recency"),
    *("perplexity", "corpus", "das", "knockouts", "updates", "reasoning", "audit"),
)
EXPERIMENTS = Registry[type["Experiment"]](
    "experiment",
    {n: f"whatyear.jobs.experiments.{n}:{n.title().replace('_', '')}" for n in _SHIPPED},
    lambda _, found: subclass_of(Experiment, found),  # type: ignore[type-abstract]
)


class Sweep(Config):
    """A whole config: one experiment, or several (a study)."""

    # Pass/fail thresholds on the scores. They set the exit code, and are in no cache key.
    expect: dict[str, Bound] = {}

    @abstractmethod
    def parts(self) -> Mapping[str, "Experiment"]:
        """The sweep's experiments, by the prefix of their tables."""


class Experiment(Sweep):
    """Subclass this to add an experiment. Its fields are its config keys."""

    # Part of every cache key: increase it whenever the same parameters would give other results.
    version: ClassVar[int]
    # Each table's columns and their types. Every table also gets the column `model`.
    tables: ClassVar[Mapping[str, Columns]]
    # Tables whose rows are summed over units, each with the columns to group by.
    summed_tables: ClassVar[Mapping[str, tuple[str, ...]]] = {}
    # The report's `Section` for this experiment, as `package.module:Class`. None gives only tables.
    section: ClassVar[str | None] = None
    # Whether its tasks need the model's weights or activations, which not every backend exposes.
    needs_weights: ClassVar[bool] = False
    # Whether generated text and top log-probabilities suffice, so that a server can run it.
    runs_on_a_server: ClassVar[bool] = False

    @model_validator(mode="after")
    def _suits_the_backend(self) -> Self:
        if not (BACKENDS[self.backend].reads_checkpoint or self.runs_on_a_server):
            raise ValueError(
                f"{self.experiment} needs more than a server gives: use `backend: torch`"
            )
        is_needed = self.needs_weights or any(model.update for model in self.models)
        if is_needed and not BACKENDS[self.backend].exposes_weights:
            able = " or ".join(name for name in BACKENDS if BACKENDS[name].exposes_weights)
            what = self.experiment if self.needs_weights else "a model with an update"
            raise ValueError(f"{what} needs `backend: {able}`")
        return self

    def parts(self) -> Mapping[str, "Experiment"]:
        return {"": self}

    @abstractmethod
    def tasks(self, model: ModelFacts) -> Iterator[Task]:
        """The tasks for one model. They must not depend on the hardware or the worker count."""

    def data_tasks(self) -> Iterator[tuple[str, DataTask]]:
        """The tasks that need no model, each with the name of its data."""
        yield from ()

    def version_of(self, task: Task) -> int | list[int]:
        """The version number that goes into this task's cache key."""
        return self.version

    def check_data(self) -> None:
        """Download and validate the experiment's data, before any work starts."""

    def check_model(self, outline: "PreTrainedModel", formatter: "ChatFormatter") -> None:
        """Raise `InputError` for an unsuitable model. `outline` is the model without weights."""

    def longest_input(self, formatter: "ChatFormatter") -> int:
        """The longest input in tokens, so that a model with a shorter context is refused early."""
        return 0


def find_experiment(name: object) -> type[Experiment]:
    """A shipped or installed experiment by name, or any as `package.module:Class`."""
    if not isinstance(name, str) or (name not in EXPERIMENTS and ":" not in name):
        raise InputError(f"unknown experiment {name!r}; {suggestion(str(name), EXPERIMENTS)}")
    return EXPERIMENTS[name] if name in EXPERIMENTS else EXPERIMENTS.load(name, name)


def check_experiment(document: Mapping[str, Any], origin: str = "config") -> Experiment:
    if "experiment" not in document:
        raise InputError(
            f"{origin}: the key 'experiment' is missing; {suggestion('', EXPERIMENTS)}"
        )
    if (name := str(document["experiment"]).lower()) in EXPERIMENTS:
        document = {**document, "experiment": name}
    return check(find_experiment(document["experiment"]), document, origin)
