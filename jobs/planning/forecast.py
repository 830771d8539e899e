"""Estimate a sweep's time, memory and disk use before it runs."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from whatyear.core.engine.backends import BACKENDS
from whatyear.core.errors import InputError
from whatyear.core.models.shape import Device, Dtype
from whatyear.jobs.planning import sizing
from whatyear.jobs.planning.planner import choose_precision, list_tasks
from whatyear.jobs.planning.timing import Timing, first_load_seconds, wall_seconds
from whatyear.jobs.sources.models import ModelFacts
from whatyear.jobs.sources.pinning import describe_models
from whatyear.jobs.store.run_folder import Store
from whatyear.jobs.tasks.experiment import Experiment, Sweep
from whatyear.jobs.tasks.task import Resource, Task

# Maps the resource classes in use (inference, training, cpu) to each one's concurrent job limit.
JobLimits = Callable[[set[Resource]], Mapping[Resource, int]]


@dataclass(frozen=True)
class ModelForecast:
    model: str
    kind: str
    parameters: int
    units: int
    # The minimum memory needed; on a GPU, batches grow to fill what is free.
    memory_bytes: int
    disk_bytes: int
    gpus_per_worker: int
    workers: int
    # GPU-hours; on CPUs, worker-hours.
    hours: float
    # Whether `hours` is calibrated on units timed in the run folder, which also give `peak_bytes`.
    measured: bool
    peak_bytes: int | None


@dataclass(frozen=True)
class ExperimentForecast:
    experiment: str
    units: int
    hours: float
    # Elapsed time if this experiment ran alone, with no wait in the queue.
    wall_hours: float
    artifact_bytes: int


@dataclass(frozen=True)
class Forecast:
    device: Device
    dtype: Dtype
    units: int
    # The size of the downloaded weights.
    disk_bytes: int
    # GPU-hours, without CPU-only units; in a CPU run, worker-hours.
    hours: float
    models: list[ModelForecast]
    wall_hours: float
    artifact_bytes: int
    experiments: list[ExperimentForecast]
    # Roughly how many requests go to a server.
    requests: int = 0
    # The experiments of a multi-experiment config that could not be planned, each with the reason.
    unplanned: dict[str, str] = field(default_factory=dict)


class _Work(NamedTuple):
    """One unit's estimated cost."""

    name: str
    model: ModelFacts | None
    task: Task
    gpus: int
    # The unit's run time, including any reloads of the model.
    seconds: float
    # The time for the model's first load.
    load_seconds: float


def make_forecast(
    sweep: Sweep, store: Store, cluster: sizing.Hardware | None, limits: JobLimits | None = None
) -> Forecast:
    forecaster, parts, unplanned = _Forecaster(sweep, store, cluster, limits), {}, {}
    for prefix, part in sweep.parts().items():
        try:
            parts[prefix or part.experiment] = forecaster.work_of(part)
        except InputError as error:
            if not prefix:
                raise
            unplanned[prefix] = str(error)
    # Experiments share a corpus's counting tasks, so count each of those once.
    distinct = {(w.model and name, w.name, w.task): w for name in parts for w in parts[name]}
    everything, by_model = list(distinct.values()), defaultdict(list)
    for work in everything:
        by_model[work.name].append(work)
    models = list(map(forecaster.of_model, by_model.values()))
    facts = (works[0].model for works in by_model.values())
    branches = sum(model.stored_bytes for model in facts if model and model.is_branch)
    evicted = max(0, branches - int(sweep.disk_budget_gib * sizing.GIB))
    whole = forecaster.of_experiment("", everything)
    return Forecast(
        device=forecaster.device,
        dtype=forecaster.dtype,
        units=whole.units,
        disk_bytes=sum(model.disk_bytes for model in models) - evicted,
        hours=whole.hours,
        models=models,
        wall_hours=whole.wall_hours,
        artifact_bytes=whole.artifact_bytes,
        experiments=[forecaster.of_experiment(name, works) for name, works in parts.items()],
        requests=sum(
            w.task.requests() for w in everything if not BACKENDS[sweep.backend].reads_checkpoint
        ),
        unplanned=unplanned,
    )


class _Forecaster:
    def __init__(
        self, sweep: Sweep, store: Store, cluster: sizing.Hardware | None, limits: JobLimits | None
    ) -> None:
        earlier = store.earlier_plan()
        self.device, self.dtype = choose_precision(sweep, earlier, cluster)
        self._sweep, self._limits = sweep, limits
        self._hardware = cluster or sizing.hardware_for(self.device, sweep.gpu)
        self._timing = Timing(store, self.device, self.dtype)
        self._peaks: dict[str, int] = {}
        if earlier and (earlier.device, earlier.dtype) == (self.device, self.dtype):
            peak_of = {e["key"]: e["peak_bytes"] for e in store.events() if e["event"] == "done"}
            for unit in earlier.units:
                peak = max(self._peaks.get(unit.model, 0), peak_of.get(unit.key, 0))
                self._peaks[unit.model] = peak

    def work_of(self, part: Experiment) -> list[_Work]:
        found, precision = [], (self.device, self.dtype)
        models = describe_models(part)
        branches = sum(model.stored_bytes for model in models if model.is_branch)
        is_over_budget = branches > self._sweep.disk_budget_gib * sizing.GIB
        for bound in list_tasks(part, models):
            _, name, model, task = bound
            estimate = sizing.estimated_seconds(model, *precision, task)
            seconds = self._timing.unit_seconds(model or name, estimate, task.reloads())
            gpus, load = 0, 0.0
            if model:
                load = first_load_seconds(model, streamed=model.is_branch and is_over_budget)
                gpus = sizing.gpus_per_worker(
                    model, bound.memory(self.device), self._sweep, *precision, self._hardware
                )
            found.append(_Work(name, model, task, gpus, seconds, load))
        return found

    def of_model(self, works: Sequence[_Work]) -> ModelForecast:
        name, model, gpus = works[0].name, works[0].model, max(work.gpus for work in works)
        memory = sizing.GIB
        if model:
            memory = max(
                sizing.memory_needed(model, self.device, self.dtype, needs, gpus)
                for needs in {work.task.memory(model.shape, self.device) for work in works}
            )
        return ModelForecast(
            model=name,
            kind=model.kind if model else "data",
            parameters=model.shape.parameters if model else 0,
            units=len(works),
            memory_bytes=memory,
            disk_bytes=model.stored_bytes if model and not model.is_local else 0,
            gpus_per_worker=gpus,
            workers=min(sizing.worker_count(self._sweep, gpus, self._hardware), len(works)),
            hours=_hours(works),
            measured=name in self._timing.pace,
            peak_bytes=self._peaks.get(name) or None,
        )

    def of_experiment(self, name: str, works: Sequence[_Work]) -> ExperimentForecast:
        return ExperimentForecast(
            experiment=name,
            units=len(works),
            hours=_hours(work for work in works if work.gpus or self.device == "cpu"),
            wall_hours=self._wall_hours(works),
            artifact_bytes=sum(w.task.artifact_bytes(w.model.shape) for w in works if w.model),
        )

    def _wall_hours(self, works: Sequence[_Work]) -> float:
        """Wall-clock hours. Task-graph levels run in turn; Slurm's CPU jobs overlap the rest."""
        limits = self._limits({work.task.resource for work in works}) if self._limits else {}
        generations = defaultdict(list)
        for work in works:
            generations[_depth(work.task), work.task.resource].append(work)
        lanes = defaultdict[str, float](float)
        for (_, resource), members in generations.items():
            gpus = max(work.gpus for work in members)
            if is_array := resource in limits and resource != "inference":
                workers = limits[resource]
            else:
                workers = sizing.worker_count(self._sweep, gpus, self._hardware)
            node = max(1, self._hardware.gpus_per_node) if is_array else 1
            seconds = [w.seconds / (node if w.task.data_parallel else 1) for w in members]
            wall = wall_seconds(
                seconds, {w.name: w.load_seconds for w in members}.values(), workers
            )
            lanes["data" if is_array and resource == "cpu" else "models"] += wall
        return max(lanes.values(), default=0) / 3600


def _depth(task: Task) -> int:
    return max((1 + _depth(parent) for parent in task.parents().values()), default=0)


def _hours(works: Iterable[_Work]) -> float:
    """Total compute hours, counting a model load for each task-graph depth and resource class."""
    seconds, loads = 0.0, {}
    for work in works:
        seconds += work.seconds * max(1, work.gpus)
        if work.model:
            job = work.name, _depth(work.task), work.task.resource
            loads[job] = work.load_seconds * max(1, work.gpus)
    return (seconds + sum(loads.values())) / 3600
