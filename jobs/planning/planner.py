"""Turn a config into a plan: pin model revisions, list the tasks and compute their cache keys."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from itertools import islice
from pathlib import Path
from typing import Any, NamedTuple

from whatyear.core.engine.backends import BACKENDS
from whatyear.core.errors import InputError
from whatyear.core.models.files import has_weights
from whatyear.core.models.memory import Memory
from whatyear.core.models.shape import Device, Dtype
from whatyear.jobs.io.digest import digest_of
from whatyear.jobs.planning.sizing import GIB, Hardware, estimated_seconds, local_hardware
from whatyear.jobs.sources.data import by_content, pin_data
from whatyear.jobs.sources.models import ModelFacts, PinnedModel, naming_model
from whatyear.jobs.sources.pinning import pin_models
from whatyear.jobs.store.plan import Plan, Unit, library_versions
from whatyear.jobs.tasks.experiment import EXPERIMENTS, Sweep
from whatyear.jobs.tasks.task import DataTask, Task

MAX_UNITS = 100_000


class BoundTask[Facts: ModelFacts](NamedTuple):
    part: str
    # The name of the task's model or data.
    name: str
    model: Facts | None
    task: Task

    def memory(self, device: Device) -> Memory:
        return self.task.memory(self.model.shape, device) if self.model else Memory()


def choose_precision(
    sweep: Sweep, earlier: Plan | None, cluster: Hardware | None
) -> tuple[Device, Dtype]:
    """Choose device and dtype. Device `auto` follows the cluster, a saved plan, or local GPUs."""
    if cluster and sweep.gpu is not None:
        raise InputError(f"a cluster chooses its GPUs, so {sweep.device} has no meaning there")
    device: Device = "cuda" if sweep.device.startswith("cuda") else "cpu"
    if not BACKENDS[sweep.backend].reads_checkpoint:
        return "cpu", "stored"
    if sweep.device == "auto":
        if earlier and not cluster:
            device = earlier.device
        else:
            device = "cuda" if (cluster or local_hardware()).gpus_per_node else "cpu"
    if sweep.dtype != "auto":
        return device, sweep.dtype
    return device, "stored" if device == "cuda" else "float32"


def list_tasks[Facts: ModelFacts](sweep: Sweep, models: Sequence[Facts]) -> list[BoundTask[Facts]]:
    """Every task of the sweep, bound to its model. Parents come before their children."""

    def tasks() -> Iterator[BoundTask[Facts]]:
        for prefix, part in sweep.parts().items():
            listed = {str(entry): index for index, entry in enumerate(part.models)}
            part_models = [model for model in models if model.listed_as in listed]
            for model in sorted(part_models, key=lambda model: listed[model.listed_as]):
                with naming_model(model.name):
                    for task in with_parents(part.tasks(model), set()):
                        yield BoundTask(prefix, model.name, model, task)
            names = {model.name for model in models}
            for name, task in part.data_tasks():
                if name in names:
                    raise InputError(f"{name} names both a model and a corpus")
                yield BoundTask(prefix, name, None, task)

    if len(found := list(islice(tasks(), MAX_UNITS + 1))) > MAX_UNITS:
        raise InputError(f"the sweep is over the limit of {MAX_UNITS:,} units; split the config")
    return found


def make_plan(sweep: Sweep, earlier: Plan | None = None, cluster: Hardware | None = None) -> Plan:
    known = [*earlier.models, *earlier.former_models] if earlier else []
    models = pin_models(sweep, known)
    device, dtype = choose_precision(sweep, earlier, cluster)
    return Plan(
        config=sweep.model_dump(mode="json"),
        parts={prefix: part.model_dump(mode="json") for prefix, part in sweep.parts().items()},
        device=device,
        dtype=dtype,
        versions=library_versions(),
        models=_within_budget(models, sweep.disk_budget_gib),
        working_folder=Path.cwd(),
        former_models=_former_models(known, models),
        units=list(make_units(sweep, list_tasks(sweep, models), device, dtype, earlier)),
    )


def with_parents(tasks: Iterable[Task], seen: set[Task]) -> Iterator[Task]:
    for task in tasks:
        if task not in seen:
            yield from with_parents(task.parents().values(), seen)
            seen.add(task)
            yield task


def make_units(
    sweep: Sweep,
    tasks: Sequence[BoundTask[PinnedModel]],
    device: Device,
    dtype: Dtype,
    earlier: Plan | None,
) -> Iterator[Unit]:
    parts, numerics = sweep.parts(), _numerics(sweep, dtype)
    parameters = [bound.task.parameters() for bound in tasks]
    pin_data(parameters)
    keys: dict[tuple[str, str, Task], str] = {}
    # By cache key: the task's class now, and its class and dependency fields in the previous plan.
    kinds, earlier_kinds = dict[str, str](), defaultdict(set)
    for unit in earlier.units if earlier else ():
        earlier_kinds[unit.key].add((unit.task, unit.parent_fields))
    for bound, values in zip(tasks, parameters, strict=True):
        part, name, model, task = bound
        kind = f"{type(task).__module__}:{type(task).__qualname__}"
        identity: list[Any] = [parts[part].experiment, parts[part].version_of(task)]
        if model:
            identity += [model.commit, model.update_digest, model.kind, *numerics]
            identity += filter(None, [model.tokenizer_digest, model.pin])
            if model.kind == "base" and sweep.base_separator != "newline":
                identity.append(sweep.base_separator)
        if isinstance(task, DataTask) and task.keyed_as:
            identity = list(task.keyed_as)
        parents = {field: keys[part, name, parent] for field, parent in task.parents().items()}
        content, class_name = by_content(values), type(task).__name__
        key = digest_of([identity, class_name, content, parents])
        if earlier_kinds and key not in earlier_kinds:
            # Cache keys in run-folder format 2 omitted dependency names and built-in task classes.
            # Reuse such an old key if the previous plan shows that neither has changed.
            identity += [class_name] * (parts[part].experiment not in EXPERIMENTS.shipped)
            former = digest_of([identity, content, [*parents.values()]])
            key = former if earlier_kinds.get(former) == {(kind, tuple(parents))} else key
        if kinds.setdefault(key, kind) != kind:
            raise InputError(f"the tasks {kinds[key]} and {kind} need different class names")
        keys[part, name, task] = key
        yield Unit(
            key=key,
            part=part,
            model=name,
            label=f"{part}: {task.label}" if part else task.label,
            task=kind,
            parameters=values,
            parents=tuple(parents.values()),
            parent_fields=tuple(parents),
            seconds=estimated_seconds(model, device, dtype, task),
            reloads=task.reloads(),
            resource=task.resource,
            batch=digest_of([part, kind, batch])[:8] if (batch := task.batch_name()) else "",
            **bound.memory(device)._asdict(),
            data_parallel=task.data_parallel,
            online=isinstance(task, DataTask) and task.is_online(),
            cells=task.cells() if isinstance(task, DataTask) else {},
        )


def _numerics(sweep: Sweep, dtype: Dtype) -> list[Any]:
    """The settings, besides the weights, that affect a model's outputs."""
    precision: str = dtype
    if BACKENDS[sweep.backend].computes_in_float32:  # Then only rounding the weights matters.
        precision = "rounded to bfloat16" if dtype == "bfloat16" else "float32"
    options = sorted(BACKENDS[sweep.backend].numeric_options(sweep.backend_options).items())
    return [precision, sweep.backend, *options, sweep.trust_remote_code]


def _former_models(known: list[PinnedModel], models: list[PinnedModel]) -> list[PinnedModel]:
    named = {(model.source, model.revision) for model in models}
    return [m for m in known if not m.is_local and (m.source, m.revision) not in named]


def _within_budget(models: list[PinnedModel], gib: float) -> list[PinnedModel]:
    """If uncached checkpoints exceed the disk budget, mark them for download-then-delete."""
    absent = {m.name: m.stored_bytes for m in models if m.is_branch and not has_weights(m.folder)}
    if sum(absent.values()) <= gib * GIB:
        return models
    return [model.model_copy(update={"streamed": model.name in absent}) for model in models]
