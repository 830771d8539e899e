"""The worker, which computes units and keeps one model loaded between them."""

import gc
import os
import platform
import resource
import sys
import time
import traceback
from collections.abc import Hashable, Mapping, Sequence
from contextlib import ExitStack
from dataclasses import replace
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

import torch

from whatyear.core.engine.backends.backend import LoadRequest
from whatyear.core.engine.language_model import LanguageModel
from whatyear.core.engine.text import TextModel
from whatyear.core.errors import InputError, first_line
from whatyear.core.models.deltas import apply_update, is_removable, read_update, restoring
from whatyear.core.probes.acy import check_published
from whatyear.jobs.sources.models import PinnedModel
from whatyear.jobs.sources.registry import published_curve
from whatyear.jobs.sources.streaming import StreamedCheckpoints
from whatyear.jobs.store.plan import Plan, Unit, library_versions
from whatyear.jobs.store.run_folder import Failure, Store
from whatyear.jobs.store.tables import save_unit, unit_frame
from whatyear.jobs.store.unit_result import UnitResult
from whatyear.jobs.tasks.context import TaskContext
from whatyear.jobs.tasks.experiment import find_experiment
from whatyear.jobs.tasks.task import Rows


class LoadError(Exception):
    """The model did not load, so none of its units can run."""


class WorkerContext(TaskContext):
    """Gives each task in turn its model and folders. With no `store`, tasks cannot save files."""

    def __init__(
        self,
        plan: Plan,
        store: Store | None = None,
        *,
        smoke: bool = False,
        downloads: Path | None = None,
    ) -> None:
        self.load_seconds = 0.0
        self._plan, self._store, self._smoke = plan, store, smoke
        trusted = plan.settings.trust_remote_code
        self._streamed = StreamedCheckpoints(downloads, with_code=trusted) if downloads else None
        self._lm: TextModel | None = None
        # The loaded model's name, and any update that is merged into it. None after
        # `load_mutable()`, whose caller may have changed the weights.
        self._loaded: tuple[str, Path | None] | None = None
        # Closing this removes the low-rank update that the last task asked for.
        self._undo_update = ExitStack()

    def run(self, units: Sequence[Unit], gpus: int, upcoming: str | None = None) -> list[Rows]:
        """Run a batch of work units. `upcoming` names a checkpoint to download meanwhile."""
        self._unit, self._gpus, self._upcoming, self.load_seconds = units[0], gpus, upcoming, 0.0
        tasks = list(map(self._plan.task_of, units))
        return tasks[0].run_together(tasks, self)

    @property
    def model(self) -> PinnedModel:
        return self._plan.model_named[self._unit.model]

    @property
    def gpus(self) -> int:
        return self._gpus

    def log_curve(self, step: int, values: Mapping[str, float]) -> None:
        if self._store:
            self._store.log_event("curve", key=self._unit.key, step=step, values=values)

    def artifacts(self) -> Path:
        folder = self._artifact_of(self._unit.key)
        folder.mkdir(parents=True, exist_ok=True)
        return folder

    def artifacts_of(self, parent: Hashable) -> Path:
        parents: list[Hashable] = list(self._plan.parents_of(self._unit).values())
        return self._artifact_of(self._unit.parents[parents.index(parent)])

    def load(self, update: Path | None = None) -> LanguageModel:
        if not isinstance(lm := self.text_model(update), LanguageModel):
            raise InputError(f"the backend {self._plan.backend.name} takes only text, not tokens")
        return lm

    def text_model(self, update: Path | None = None) -> TextModel:
        self._undo_update.close()
        removable = update if update and is_removable(update) else None
        permanent = None if removable else update
        if self._lm is None or self._loaded != (self.model.name, permanent):
            start = time.perf_counter()
            self.unload()
            try:
                self._lm, self._loaded = self._load(permanent), (self.model.name, permanent)
            except Exception as error:
                raise LoadError(f"the model did not load: {first_line(error)}") from error
            self.load_seconds += time.perf_counter() - start
        if removable:
            assert isinstance(self._lm, LanguageModel)
            self._undo_update.enter_context(restoring(self._lm.model))
            apply_update(self._lm.model, read_update(removable))
        self._lm.engine.forget()
        return self._lm

    def load_mutable(self, update: Path | None = None) -> LanguageModel:
        lm, self._loaded = self.load(update), None
        self._undo_update = ExitStack()
        return lm

    def unload(self) -> None:
        self._undo_update.close()
        self._lm = None
        gc.collect()
        self._loaded = None
        if self._streamed:
            self._streamed.clear()
        torch.cuda.empty_cache()
        for gpu in range(torch.cuda.device_count() if torch.cuda.is_initialized() else 0):
            torch.cuda.reset_peak_memory_stats(gpu)

    def provenance(self) -> dict[str, Any]:
        lm = self._lm if self._unit.model in self._plan.model_named else None
        if torch.cuda.is_initialized():
            device = torch.cuda.get_device_name()
            peak = sum(map(torch.cuda.max_memory_reserved, range(torch.cuda.device_count())))
        else:
            device = f"{platform.machine()} CPU, {torch.get_num_threads()} threads"
            # The peak of the whole process, so it includes earlier, larger models.
            peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
            peak *= 1 if sys.platform == "darwin" else 1024
        return {
            "device": device,
            "date": f"{datetime.now(UTC):%Y-%m-%d}",
            "node": os.environ.get("SLURMD_NODENAME", platform.node()),
            "gpus": os.environ.get("CUDA_VISIBLE_DEVICES"),
            "process": os.getpid(),
            "peak_bytes": peak,
            "load_seconds": self.load_seconds,
            "method": lm and lm.engine.method,
            "noise": lm and lm.engine.noise,
            "plain_error": lm and lm.plain_error,
            **(lm.facts if lm else {}),
            "versions": {**library_versions(), **self._backend_version()},
        }

    def _backend_version(self) -> dict[str, str]:
        package = self._plan.backend.package or ""
        version = getattr(sys.modules.get(package), "__version__", None)
        return {package: str(version)} if version else {}

    def _artifact_of(self, key: str) -> Path:
        assert self._store is not None, "only a run has artifacts"
        return self._store.work_folder(key)

    def _load(self, update: Path | None) -> TextModel:
        model, request = self.model, self.load_request()
        if self._streamed and model.streamed:
            request = replace(request, folder=self._streamed.fetch(model))
        if self._streamed and self._upcoming:
            self._streamed.prefetch(self._plan.model_named[self._upcoming])
        updates = [*request.updates, *filter(None, [update])]
        lm = self._plan.backend.load(replace(request, updates=updates))
        model.check_unchanged()
        if self._smoke and not updates and (curve := published_curve(model.source, model.revision)):
            check_published(lm, curve)
        return lm

    def load_request(self) -> LoadRequest:
        return self._plan.load_request(self.model, self._gpus, thorough=self._smoke)


class Worker:
    def __init__(self, root: Path, plan: Plan, downloads: Path, *, smoke: bool) -> None:
        self._store = Store(root)
        self._plan = plan
        self._context = WorkerContext(plan, self._store, smoke=smoke, downloads=downloads)

    def run(
        self, units: Sequence[Unit], gpus: int = 1, upcoming: str | None = None
    ) -> list[UnitResult]:
        """Run work units and save their results from the worker, in case the driver dies. A task's
        error is returned as a failure, but an error in saving is raised."""
        start = time.perf_counter()
        try:
            tables = find_experiment(self._plan.parts[units[0].part]["experiment"]).tables
            frames = [unit_frame(rows, tables) for rows in self._context.run(units, gpus, upcoming)]
        except Exception as error:
            failed = _failed(error)
            if len(units) == 1 or failed.fails_model:
                return [failed] * len(units)
        else:
            facts = self._context.provenance()
            seconds = time.perf_counter() - start - self._context.load_seconds
            facts["seconds"] = seconds / len(units)
            results = [
                UnitResult(facts),
                *[UnitResult(facts | {"load_seconds": 0.0})] * (len(units) - 1),
            ]
            for unit, frame, result in zip(units, frames, results, strict=True):
                save_unit(self._store, self._plan, unit.key, frame, result.facts)
            return results
        # The batch failed: rerun its units singly, so that only the faulty one fails.
        return [result for unit in units for result in self.run([unit], gpus, upcoming)]


def _failed(error: Exception) -> UnitResult:
    is_explained = isinstance(error, LoadError | InputError)
    cause = str(error) if is_explained else f"{type(error).__name__}: {first_line(error)}"
    # After a device error, nothing more can run in this process.
    is_broken = isinstance(error, torch.AcceleratorError)
    return UnitResult(
        failure=Failure(cause=cause, traceback=traceback.format_exc()),
        fails_model=is_broken or isinstance(error, LoadError),
        needs_new_worker=is_broken,
    )
