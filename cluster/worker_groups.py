"""Group units by the GPUs that their model needs, and choose each group's number of workers."""

import shutil
from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass

from whatyear.core.errors import InputError
from whatyear.jobs.config.schema import Config
from whatyear.jobs.planning.sizing import (
    GIB,
    Hardware,
    check_host_memory,
    gpus_per_worker,
    worker_count,
)
from whatyear.jobs.sources.models import PinnedModel
from whatyear.jobs.store.plan import Plan, Unit
from whatyear.jobs.store.run_folder import Store


@dataclass(frozen=True)
class WorkerGroup:
    """Units whose models take the same number of GPUs, and so can share workers."""

    gpus: int
    workers: int
    keys: list[str]


def group_workers(
    config: Config, plan: Plan, units: Sequence[Unit], hardware: Hardware
) -> list[WorkerGroup]:
    """Group work units by GPUs needed, most first. Refuses models too big for memory or disk."""
    units_of = defaultdict(list)
    for unit in units:
        units_of[unit.model].append(unit)
    models = [plan.model_named[name] for name in units_of if name in plan.model_named]
    gpus = dict.fromkeys(units_of, 0)
    for model in models:
        gpus[model.name] = max(
            gpus_per_worker(model, memory, config, plan.device, plan.dtype, hardware)
            for memory in {unit.memory for unit in units_of[model.name]}
        )
        if plan.device == "cpu":
            workers = min(
                len(units_of[model.name]), worker_count(config, gpus[model.name], hardware)
            )
            check_host_memory(model, plan.dtype, workers, hardware)
        if model.streamed and any(unit.resource != "inference" for unit in units_of[model.name]):
            raise InputError(
                f"model {model.name}: a streamed checkpoint cannot be trained on; "
                "raise disk_budget_gib to hold all checkpoints"
            )
    groups = []
    for count in sorted(set(gpus.values()), reverse=True):
        keys = [unit.key for unit in units if gpus[unit.model] == count]
        disk_limits = [
            _workers_within_disk_budget(model, config)
            for model in models
            if model.streamed and gpus[model.name] == count
        ]
        groups.append(
            WorkerGroup(
                count, min(worker_count(config, count, hardware), len(keys), *disk_limits), keys
            )
        )
    return groups


def _workers_within_disk_budget(model: PinnedModel, config: Config) -> int:
    """How many workers can each hold two checkpoints of this size: the one in use, and the next."""
    if not (checkpoints := int(config.disk_budget_gib * GIB // model.stored_bytes)):
        size = model.stored_bytes / GIB
        raise InputError(f"model {model.name}: its {size:.3g} GiB are over disk_budget_gib")
    return max(1, checkpoints // 2)


@contextmanager
def clearing_downloads(store: Store) -> Iterator[None]:
    shutil.rmtree(store.downloads(), ignore_errors=True)
    try:
        yield
    finally:
        shutil.rmtree(store.downloads(), ignore_errors=True)
