"""Run units on this machine: one worker in this process, or several on a private Ray cluster."""

from collections.abc import Callable, Mapping, Sequence

from whatyear.cluster.executor import Executor, Work
from whatyear.cluster.queue import Claim, UnitQueue
from whatyear.cluster.ray.cluster import private_ray
from whatyear.cluster.ray.executor import run_on_ray
from whatyear.cluster.worker_groups import WorkerGroup, clearing_downloads, group_workers
from whatyear.core.process import model_work
from whatyear.jobs.planning.backlog import Backlog, find_backlog
from whatyear.jobs.planning.sizing import Hardware, hardware_for
from whatyear.jobs.store.plan import Plan
from whatyear.jobs.store.run_folder import Store


class LocalExecutor(Executor):
    def select(self, work: Work) -> Backlog:
        self._work, backlog = work, find_backlog(work.store, work.plan, work.redo)
        # Detecting GPUs imports torch, which is slow, so skip it when no unit is left.
        self._hardware = (
            hardware_for(work.plan.device, work.sweep.gpu) if backlog.units else Hardware()
        )
        self._groups = group_workers(work.sweep, work.plan, backlog.units, self._hardware)
        return backlog

    def execute(self, begin: Callable[[], None]) -> None:
        begin()
        if self._groups:
            run_locally(self._work.store, self._work.plan, self._groups, self._hardware)


def run_locally(
    store: Store,
    plan: Plan,
    groups: Sequence[WorkerGroup],
    hardware: Hardware,
    *,
    smoke: bool = False,
    claim: Claim | None = None,
) -> None:
    """Run the work units here. With `claim`, be one worker, sharing them with other Slurm jobs."""
    workers = max(group.workers for group in groups)
    gpus = {key: group.gpus for group in groups for key in group.keys}
    queue = UnitQueue(store, plan, list(gpus), smoke=smoke, claim=claim)
    if claim or (workers == 1 and not queue.needs_fresh_processes):
        with clearing_downloads(store), model_work():
            _run_in_process(queue, gpus)
    else:
        with private_ray(workers, hardware.gpus_per_node):
            run_on_ray(store, plan, groups, smoke=smoke)


def _run_in_process(queue: UnitQueue, gpus: Mapping[str, int]) -> None:
    from whatyear.jobs.worker import Worker

    store, loaded, reserved = queue.store, None, None
    worker = Worker(store.root, queue.plan, store.downloads(), smoke=queue.smoke)
    store.log_event("workers", count=1)
    while units := queue.take(loaded, reserved=reserved):
        reserved = queue.reserve(loaded := units[0].model, reserved)
        for unit, result in zip(
            units, worker.run(units, gpus[units[0].key], reserved), strict=True
        ):
            queue.finish(unit, result)
