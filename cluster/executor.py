"""The interface shared by the local, Ray and Slurm executors."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from typing import ClassVar, NamedTuple

from whatyear.jobs.planning.backlog import Backlog
from whatyear.jobs.planning.sizing import Hardware
from whatyear.jobs.store.plan import Plan
from whatyear.jobs.store.run_folder import Store
from whatyear.jobs.tasks.experiment import Sweep


class Work(NamedTuple):
    store: Store
    sweep: Sweep
    plan: Plan
    # Glob patterns of the models whose finished units are to be recomputed.
    redo: Sequence[str] = ()


class Executor(ABC):
    """`select` and then `execute` are called once each, while the run folder is locked."""

    # Whether this executor can add work to a run folder that has live Slurm jobs.
    joins_live_jobs: ClassVar[bool] = False
    # The hardware to plan for; None means this machine.
    cluster: Hardware | None = None

    @abstractmethod
    def select(self, work: Work) -> Backlog:
        """Choose the units to run, with no side effects. Refuses models that do not fit."""

    @abstractmethod
    def execute(self, begin: Callable[[], None]) -> None:
        """Run or queue the selected work units. The callback `begin` modifies the run folder, so
        call it as late as possible, but before any unit starts."""
