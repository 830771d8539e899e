"""Pack units into a bounded number of Slurm jobs, each sized to its estimated work."""

import re
from collections import defaultdict
from collections.abc import Collection, Iterator, Sequence
from dataclasses import replace
from math import ceil
from uuid import uuid4

from whatyear.cluster.slurm.profile import Profile
from whatyear.cluster.slurm.stages import Stage, StageKind
from whatyear.cluster.worker_groups import WorkerGroup, group_workers
from whatyear.core.errors import InputError
from whatyear.jobs.config.schema import Config
from whatyear.jobs.planning.sizing import Hardware
from whatyear.jobs.planning.timing import Timing, first_load_seconds, wall_seconds
from whatyear.jobs.store.plan import Plan, Unit, depths
from whatyear.jobs.store.run_folder import Store
from whatyear.jobs.tasks.task import Resource

# A job's time limit is 30 minutes plus 5 times its estimate. A job that runs out is requeued.
_SPARE_MINUTES, _HEADROOM = 30, 5
_REPORT_MINUTES, _REPORT_UNITS_PER_MINUTE = 20, 1000
_NAMED_PARTS = 3


class Scheduler:
    def __init__(self, store: Store, config: Config, plan: Plan, profile: Profile) -> None:
        self._store, self._config, self._plan, self._profile = store, config, plan, profile
        self._timing = Timing(store, plan.device, plan.dtype)

    def stages(self, units: Sequence[Unit], busy: Collection[Resource] = ()) -> list[Stage]:
        """The sbatch calls (stages) in dependency order, ending with the report job. `busy` lists
        the resource classes (inference, training, cpu) that already have queued or running jobs."""
        depth, generations = depths(units), defaultdict(list)
        for unit in units:
            generations[depth[unit.key], unit.resource, unit.data_parallel].append(unit)
        lanes = self._profile.lanes({*busy, *(unit.resource for unit in units)})
        stages = []
        for (_, resource, _), members in sorted(generations.items()):
            lane, limit = lanes[resource]
            new_stages = (
                [self._sweep(members)] if resource == "inference" else self._arrays(members, limit)
            )
            stages += [stage.model_copy(update={"lane": lane}) for stage in new_stages]
        return self._with_report(stages)

    def smoke_stages(self, units: Sequence[Unit]) -> list[Stage]:
        """A smoke test is one single-node job for all kinds of work, and then the report job."""
        stages = [self._sweep(units, max_nodes=1)] if units else []
        return self._with_report([s.model_copy(update={"smoke": True}) for s in stages])

    def _sweep(self, units: Sequence[Unit], max_nodes: int | None = None) -> Stage:
        limit = self._profile.hardware()
        groups = [
            replace(
                group,
                workers=(self._config.workers and group.workers) or self._useful_workers(group),
            )
            for group in group_workers(self._config, self._plan, units, limit)
        ]
        hardware = _allocation(groups, replace(limit, nodes=max_nodes or limit.nodes))
        groups = [
            replace(g, workers=min(g.workers, hardware.worker_capacity(g.gpus))) if g.gpus else g
            for g in groups
        ]
        seconds = sum(self._wall_seconds(group, group.workers) for group in groups)
        return self._stage("sweep", "inference", hardware, groups, 1, seconds)

    def _arrays(self, units: Sequence[Unit], limit: int) -> Iterator[Stage]:
        resource, node = units[0].resource, self._profile.hardware()
        if resource == "cpu":
            groups = [WorkerGroup(0, 1, [unit.key for unit in units])]
        else:
            groups = group_workers(self._config, self._plan, units, node)
        for group in groups:
            jobs = self._useful_workers(replace(group, workers=min(limit, len(group.keys))))
            gpus, seconds = group.gpus, self._wall_seconds(group, jobs)
            if units[0].data_parallel and gpus:
                longest = max(map(self._seconds, group.keys))
                useful = max(gpus, self._workers_for(longest, node.gpus_per_node))
                gpus = self._config.gpus_per_worker or useful
                seconds /= gpus
            per_job = [WorkerGroup(gpus, 1, group.keys)]
            yield self._stage("array", resource, Hardware(1, gpus), per_job, jobs, seconds)

    def _useful_workers(self, group: WorkerGroup) -> int:
        """How many workers to use, so that each has about the profile's `work_minutes` of work."""
        return self._workers_for(self._wall_seconds(group, 1), group.workers)

    def _workers_for(self, seconds: float, limit: int) -> int:
        least_work = 60 * self._profile.work_minutes
        return max(1, min(limit, ceil(seconds / least_work))) if least_work else limit

    def _seconds(self, key: str) -> float:
        unit = self._plan.unit_keyed[key]
        model = self._plan.model_named.get(unit.model, unit.model)
        return self._timing.unit_seconds(model, unit.seconds, unit.reloads)

    def _wall_seconds(self, group: WorkerGroup, workers: int) -> float:
        names = {self._plan.unit_keyed[key].model for key in group.keys}
        models = [model for model in self._plan.models if model.name in names]
        loads = [first_load_seconds(model, streamed=model.streamed) for model in models]
        return wall_seconds(list(map(self._seconds, group.keys)), loads, workers)

    def _stage(
        self,
        kind: StageKind,
        resource: Resource,
        hardware: Hardware,
        groups: list[WorkerGroup],
        jobs: int,
        seconds: float,
    ) -> Stage:
        plan, minutes = self._plan, self._profile.placement(resource).time_limit
        units = [plan.unit_keyed[key] for group in groups for key in group.keys]
        parts = dict.fromkeys(unit.part for unit in units)
        experiments = [plan.parts[part]["experiment"] for part in parts]
        if kind == "report":
            minutes = min(minutes, _REPORT_MINUTES + len(plan.units) // _REPORT_UNITS_PER_MINUTE)
        # A plug-in's tasks may have no real time estimate, so they keep the full time limit.
        elif all(unit.task.startswith("whatyear.") for unit in units):
            minutes = min(minutes, _SPARE_MINUTES + ceil(_HEADROOM * seconds / 60))
        names = [
            part or experiment.rpartition(":")[2]
            for part, experiment in zip(parts, experiments, strict=True)
        ]
        if len(names) > _NAMED_PARTS:
            names[_NAMED_PARTS:] = [f"{len(names) - _NAMED_PARTS}more"]
        contents = f"{'+'.join(names)}-{resource}" if names else kind
        return Stage(
            name=re.sub(r"[^\w+-]", "_", f"{contents}-whatyear-{uuid4().hex[:8]}", flags=re.ASCII),
            kind=kind,
            root=self._store.root,
            resource=resource,
            hardware=hardware,
            groups=groups,
            jobs=jobs,
            minutes=minutes,
            max_requeues=self._profile.max_requeues,
        )

    def _with_report(self, stages: list[Stage]) -> list[Stage]:
        if not stages:
            return []
        stages = [*stages, self._stage("report", "cpu", Hardware(), [], 1, 0)]
        if len(stages) > (limit := self._profile.max_jobs):
            raise InputError(
                f"the sweep takes at least {len(stages)} jobs, but max_jobs is {limit}"
            )
        jobs = [stage.jobs for stage in stages]
        while sum(jobs) > limit:
            jobs[jobs.index(max(jobs))] -= 1
        return [s.model_copy(update={"jobs": n}) for s, n in zip(stages, jobs, strict=True)]


def _allocation(groups: Sequence[WorkerGroup], limit: Hardware) -> Hardware:
    """The fewest nodes and GPUs that hold the workers, up to `limit`."""
    nodes = max(
        ceil(group.workers / (limit.gpus_per_node // group.gpus if group.gpus else 1))
        for group in groups
    )
    nodes = min(nodes, limit.nodes)
    gpus = max(ceil(group.workers / nodes) * group.gpus for group in groups)
    return Hardware(nodes, min(gpus, limit.gpus_per_node))
