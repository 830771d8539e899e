"""Assign units to free workers, and record each unit's outcome."""

import logging
from collections import Counter
from collections.abc import Callable, Sequence
from itertools import islice
from math import ceil

from whatyear.jobs.planning.sizing import GIB
from whatyear.jobs.store.plan import Plan, Unit
from whatyear.jobs.store.run_folder import Failure, Store
from whatyear.jobs.store.unit_result import UnitResult

# Tries to lock a work unit, by key, against other Slurm jobs. True if this process got it.
Claim = Callable[[str], bool]
MAX_ATTEMPTS = 3
# The most units in one batch, about a minute of work. A killed worker loses its whole batch.
_MAX_BATCH_UNITS = {"cuda": 32, "cpu": 4}
# A batch is at most 1/3 of the remaining units per worker, so that workers finish together.
_SHARE_DIVISOR = 3

log = logging.getLogger(__name__)


class UnitQueue:
    def __init__(
        self,
        store: Store,
        plan: Plan,
        keys: Sequence[str],
        *,
        smoke: bool = False,
        claim: Claim | None = None,
    ) -> None:
        self._claim = claim or (lambda _: True)
        # The models whose checkpoint some worker is downloading ahead of use.
        self._reserved: set[str] = set()
        self.store, self.plan, self.smoke = store, plan, smoke
        self._waiting: dict[str, list[Unit]] = {}
        self._running = Counter[str]()
        self._attempts = Counter[str]()
        self._open, self._done = set(keys), store.done()
        for key in keys:
            self._waiting.setdefault(plan.unit_keyed[key].model, []).append(plan.unit_keyed[key])
        self.needs_fresh_processes = not plan.backend.frees_memory and len(self._waiting) > 1
        for model in self._waiting:
            self._fail_orphans(model)

    def __len__(self) -> int:
        return sum(map(len, self._waiting.values()))

    def has_work_for(self, model: str) -> bool:
        return self._next(model) is not None

    def take(self, loaded: str | None, workers: int = 1, reserved: str | None = None) -> list[Unit]:
        """The next batch of units for a worker: from its loaded model, else from its prefetched
        model, else from the model with the most work left per worker."""
        while (
            first := self._next(loaded)
            or self._next(reserved)
            or self._next(self._most_backlogged())
        ):
            if self._claim(first.key):
                break
            self._waiting[first.model].remove(first)
        if not first:
            return []
        units, waiting = [first], self._waiting[first.model]
        if first.batch and not self._attempts[first.key]:
            share = len(self) if workers == 1 else ceil(len(self) / workers / _SHARE_DIVISOR)
            batchable = (u for u in waiting if u.batch == first.batch and self._is_ready(u))
            claimed = (unit for unit in batchable if self._claim(unit.key))
            units = list(islice(claimed, min(share, _MAX_BATCH_UNITS[self.plan.device])))
        for unit in units:
            waiting.remove(unit)
            self._running[unit.model] += 1
            self._attempts[unit.key] += 1
            self.store.log_event("started", key=unit.key)
        return units

    def reserve(self, loaded: str, reserved: str | None) -> str | None:
        """Choose the next checkpoint for a worker to download while it runs the model `loaded`."""
        if reserved and reserved != loaded:
            return reserved
        budget, named = self.plan.settings.disk_budget_gib * GIB, self.plan.model_named
        for name, waiting in self._waiting.items():
            is_free = waiting and not self._running[name] and name not in self._reserved
            model = named.get(name)
            if is_free and model and model.streamed and 2 * model.stored_bytes <= budget:
                self._reserved.add(name)
                return name
        return None

    def finish(self, unit: Unit, result: UnitResult) -> None:
        if result.failure is None:
            self.store.log_event("done", key=unit.key, **result.facts)
            log.info("%s: %s done in %.1f s", unit.model, unit.label, result.facts["seconds"])
            self._succeed(unit)
            return
        log.warning("%s: %s failed: %s", unit.model, unit.label, result.failure.cause)
        self._running[unit.model] -= 1
        self._fail(unit, result.failure)
        while result.fails_model and self._waiting[unit.model]:
            self._fail(self._waiting[unit.model].pop(0), result.failure)
        self._fail_orphans(unit.model)

    def retry_lost(self, unit: Unit, reason: str) -> None:
        """Handle a worker that died while running this unit: retry, up to `MAX_ATTEMPTS` times."""
        self.store.log_event("lost", key=unit.key)
        if self.store.unit_path(unit.key).exists() and not self.store.is_outdated(unit.key):
            self._succeed(unit)
        elif self._attempts[unit.key] < MAX_ATTEMPTS:
            log.warning("%s: %s lost its worker and will run again", unit.model, unit.label)
            self._running[unit.model] -= 1
            self._waiting[unit.model].insert(0, unit)
        else:
            cause = f"its worker died {MAX_ATTEMPTS} times, as when a model does not fit in memory"
            failure = Failure(cause=cause, traceback=reason)
            self.finish(unit, UnitResult(failure=failure, fails_model=True))

    def _next(self, model: str | None) -> Unit | None:
        waiting = self._waiting.get(model, []) if model else []
        return next(filter(self._is_ready, waiting), None)

    def _is_ready(self, unit: Unit) -> bool:
        return self._done.issuperset(unit.parents)

    def _succeed(self, unit: Unit) -> None:
        self._running[unit.model] -= 1
        self._done.add(unit.key)

    def _fail(self, unit: Unit, failure: Failure) -> None:
        self._open.remove(unit.key)
        if self._claim(unit.key):
            self.store.save_failure(unit.key, failure)
            self.store.log_event("failed", key=unit.key, cause=failure.cause)

    def _fail_orphans(self, model: str) -> None:
        """Fail the units whose parent failed. Parents are listed first, so one pass is enough."""
        for unit in list(self._waiting[model]):
            if lost := [k for k in unit.parents if k not in self._done and k not in self._open]:
                self._waiting[model].remove(unit)
                parent = self.plan.unit_keyed[lost[0]].label
                self._fail(unit, Failure(cause=f"it needs {parent!r}, which did not finish"))

    def _most_backlogged(self) -> str | None:
        def priority(model: str) -> tuple[bool, float]:
            seconds = sum(unit.seconds for unit in self._waiting[model])
            return model not in self._reserved, seconds / (1 + self._running[model])

        return max(filter(self.has_work_for, self._waiting), key=priority, default=None)
