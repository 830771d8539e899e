"""A pool of Ray actors, each pinned to its own GPUs and given units whenever it is free."""

import time
from collections.abc import Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import ray
from ray.exceptions import RayError, RayTaskError

from whatyear.cluster.queue import MAX_ATTEMPTS, UnitQueue
from whatyear.core.errors import ClusterError, first_line
from whatyear.core.process import configure_own_process, model_work
from whatyear.jobs.store.plan import Plan, Unit
from whatyear.jobs.store.unit_result import UnitResult

# How long to wait for an actor to be scheduled. Ray itself has no timeout for that.
PATIENCE_SECONDS = 600


class _Actor:
    """Wraps a `Worker`. torch is imported only in the actor's process, never in the driver."""

    def start(self, root: Path, plan: Plan, downloads: Path, threads: int, smoke: bool) -> None:
        configure_own_process()

        import torch

        from whatyear.jobs.worker import Worker

        torch.set_num_threads(threads)
        self._contexts = ExitStack()
        self._contexts.enter_context(model_work())
        self._worker = Worker(root, plan, downloads, smoke=smoke)

    def run(self, units: list[Unit], gpus: int, upcoming: str | None) -> list[UnitResult]:
        return self._worker.run(units, gpus, upcoming)


@dataclass
class _WorkerSlot:
    number: int
    actor: Any
    ready: bool = False
    units: Sequence[Unit] = ()
    loaded: str | None = None
    reserved: str | None = None


class RayPool:
    def __init__(self, queue: UnitQueue, workers: int, gpus: int) -> None:
        self._queue, self._workers, self._gpus = queue, min(workers, len(queue)), gpus
        self._threads = _cores_per_worker(self._workers, gpus)
        self._plan = ray.put(queue.plan)
        self._slots: list[_WorkerSlot] = []
        self._pending: dict[Any, _WorkerSlot] = {}
        self._failed_starts = 0

    def run(self) -> None:
        self._queue.store.log_event("workers", count=self._workers)
        try:
            for number in range(self._workers):
                self._open_slot(number)
            last_busy = time.monotonic()
            while self._assign_units() or self._queue:
                if any(slot.units for slot in self._slots):
                    last_busy = time.monotonic()
                elif time.monotonic() - last_busy > PATIENCE_SECONDS:
                    raise ClusterError(
                        f"Ray had no free resources for a worker in {PATIENCE_SECONDS} s"
                    )
                for call in ray.wait(list(self._pending), timeout=5)[0]:
                    self._collect(call)
        finally:
            for slot in self._slots:
                ray.kill(slot.actor)

    def _open_slot(self, number: int) -> None:
        actor: Any = (
            ray.remote(_Actor).options(num_cpus=self._threads, num_gpus=self._gpus).remote()
        )
        self._slots.append(slot := _WorkerSlot(number, actor))
        store, smoke = self._queue.store, self._queue.smoke
        # One folder per worker number, so that a replacement deletes the dead worker's downloads.
        downloads = store.downloads() / str(number)
        self._pending[
            actor.start.remote(store.root, self._plan, downloads, self._threads, smoke)
        ] = slot

    def _assign_units(self) -> bool:
        """Give each free worker a batch of units. Returns whether any worker is busy."""
        queue = self._queue
        for slot in [slot for slot in self._slots if slot.ready and not slot.units]:
            if slot.loaded and queue.needs_fresh_processes and not queue.has_work_for(slot.loaded):
                self._replace(slot)
            elif units := queue.take(slot.loaded, self._workers, slot.reserved):
                slot.units, slot.loaded = units, units[0].model
                slot.reserved = queue.reserve(slot.loaded, slot.reserved)
                self._pending[slot.actor.run.remote(units, self._gpus, slot.reserved)] = slot
        return any(slot.units for slot in self._slots)

    def _collect(self, call: Any) -> None:
        slot = self._pending.pop(call)
        units, slot.units = slot.units, ()
        try:
            results = ray.get(call) or []
        except RayTaskError as error:  # A worker fault: tasks' errors are caught in the worker.
            raise ClusterError(f"a worker failed: {first_line(error.cause)}") from error
        except RayError as error:
            for unit in units:
                self._queue.retry_lost(unit, str(error))
            if not slot.ready:
                self._failed_starts += 1
            if self._failed_starts > MAX_ATTEMPTS * self._workers:
                raise ClusterError(f"workers keep dying at start: {first_line(error)}") from error
            self._replace(slot)
            return
        slot.ready = True
        for unit, result in zip(units, results, strict=True):
            self._queue.finish(unit, result)
        if any(result.needs_new_worker for result in results):
            self._replace(slot)

    def _replace(self, slot: _WorkerSlot) -> None:
        ray.kill(slot.actor)
        self._slots.remove(slot)
        self._open_slot(slot.number)


def _cores_per_worker(workers: int, gpus: int) -> int:
    """CPU cores per worker: an even share of the smallest node that can hold a worker."""
    nodes = [node["Resources"] for node in ray.nodes() if node["Alive"]]
    nodes = [node for node in nodes if node.get("GPU", 0) >= gpus and "CPU" in node]
    per_node = -(-workers // max(1, len(nodes)))
    shares = (n["CPU"] // (min(n["GPU"] // gpus, workers) if gpus else per_node) for n in nodes)
    return max(1, int(min(shares, default=1)))
