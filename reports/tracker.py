"""The only process that writes to wandb. It reads the run folder; workers never call wandb."""

import os
import time
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from io import BytesIO
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import wandb
from PIL import Image

from whatyear.core.errors import ClusterError, first_line
from whatyear.core.process import temporary_environment
from whatyear.jobs.planning.sizing import GIB
from whatyear.jobs.store.plan import Plan
from whatyear.jobs.store.progress import Progress, read_progress
from whatyear.jobs.store.run_folder import Store
from whatyear.jobs.store.tables import Tables
from whatyear.jobs.store.wandb_writer import Destination, load_destination
from whatyear.reports.charts import saved
from whatyear.reports.run_results import RunResults
from whatyear.reports.workspace import metric_names, workspace_view

# Seconds between uploads of result figures, which cost more CPU to draw than progress updates.
_RESULTS_SECONDS = 60
_THROUGHPUT_SECONDS = 600
_UPLOAD_SECONDS = 600
# These large tables go only into the wandb artifact, as does any table over wandb's row limit.
_BULK = ("curves", "replies", "samples", "answers", "projections", "shard_counts", "documents")


@contextmanager
def tracking(store: Store) -> Iterator["Tracker"]:
    with temporary_environment(WANDB_ERROR_REPORTING="false"), _tracking(store) as tracker:
        yield tracker


@contextmanager
def _tracking(store: Store) -> Iterator["Tracker"]:
    destination, plan = load_destination(store), store.plan()
    assert destination is not None
    os.environ.pop("WANDB_SERVICE", None)
    try:
        run = wandb.init(
            id=destination.run_id,
            resume="allow",
            project=destination.settings.project,
            entity=destination.settings.entity,
            name=destination.settings.name or store.root.name,
            job_type=plan.settings.experiment,
            dir=store.root,
            config={**plan.config, "device": plan.device, "dtype": plan.dtype},
            settings=wandb.Settings(
                console="off",
                disable_git=True,
                finish_timeout=_UPLOAD_SECONDS,
                finish_timeout_raises=True,
                save_code=False,
                silent=True,
                x_disable_meta=True,
                x_disable_stats=True,
            ),
        )
        try:
            yield Tracker(store, destination, run)
        finally:
            run.finish()
    except (wandb.Error, TimeoutError) as error:
        raise ClusterError(f"wandb: {first_line(error)}") from error


class Tracker:
    def __init__(self, store: Store, destination: Destination, run: wandb.Run) -> None:
        self._store, self._sent, self._run = store, destination, run
        self._progress: Progress | None = None
        self._shown, self._results_due = 0, 0.0
        run.define_metric("progress/*", step_metric="minutes")
        run.define_metric("training/*", step_metric="step")

    def save_view(self) -> str:
        results = RunResults(self._store, self._store.plan())
        return str(workspace_view(self._run.entity, self._run.project, results).save().url)

    def update(self, *, final: bool) -> None:
        plan = self._store.plan()
        progress = read_progress(self._store, plan)
        self._send_events(plan)
        if progress != self._progress:
            self._send_progress(progress)
        if final or (progress.done != self._shown and time.monotonic() > self._results_due):
            self._send_results(results := RunResults(self._store, plan))
            self._shown, self._results_due = progress.done, time.monotonic() + _RESULTS_SECONDS
            if final and results.tables:
                self._send_artifact(results.tables)

    def _send_events(self, plan: Plan) -> None:
        """Log each work unit at the time it finished, so that a late sync draws the same curves."""
        events, position, finished = self._store.events(), Counter[str](), {}
        for event in events:
            position[event["attempt"]] += 1
            unsent = position[event["attempt"]] > self._sent.position.get(event["attempt"], 0)
            unit = plan.unit_keyed.get(event.get("key", ""))
            if unit and unsent and event["event"] == "curve":
                name = f"training/{unit.model}, {unit.label}"
                points = {f"{name}, {loss}": value for loss, value in event["values"].items()}
                self._log({"step": event["step"], **points})
            if not unit or event["event"] != "done":
                continue
            finished[event["key"]] = event["time"]
            if unsent:
                since = max(events[0]["time"], event["time"] - _THROUGHPUT_SECONDS)
                recent = sum(at > since for at in finished.values())
                self._log(
                    {
                        "minutes": (event["time"] - events[0]["time"]) / 60,
                        "progress/units_done": len(finished),
                        "progress/units_per_hour": 3600 * recent / max(1, event["time"] - since),
                        "progress/unit_seconds": event["seconds"],
                        "progress/peak_gib": event["peak_bytes"] / GIB,
                    }
                )
        self._advance(position=dict(position))

    def _send_progress(self, progress: Progress) -> None:
        failures = [[failure.model, failure.unit, failure.cause] for failure in progress.failures]
        values: dict[str, Any] = {
            "status/units": progress.units,
            "status/done": progress.done,
            "status/failed": progress.failed,
        }
        if progress.seconds_left is not None:
            values["status/minutes_left"] = progress.seconds_left / 60
        if self._progress is None or progress.failures != self._progress.failures:
            values["tables/failures"] = wandb.Table(["model", "unit", "cause"], failures)
        self._log(values)
        self._progress = progress

    def _send_results(self, results: RunResults) -> None:
        values: dict[str, Any] = {
            f"tables/{name}": wandb.Table(list(table.columns), [list(row) for row in table.rows()])
            for name, table in results.tables.items()
            if 0 < len(table) <= wandb.Table.MAX_ROWS and not name.endswith(_BULK)
        }
        values |= results.scores()
        for heading, caption, figure in results.panels():
            image = wandb.Image(Image.open(BytesIO(saved(figure, "png"))), caption=caption)
            values.setdefault(f"figures/{heading}", []).append(image)
        self._log(values)

    def _send_artifact(self, tables: Tables) -> None:
        artifact = wandb.Artifact(f"tables-{self._sent.run_id}", type="results")
        with TemporaryDirectory() as folder:
            for name, table in tables.items():
                table.write_parquet(Path(folder) / f"{name}.parquet")
            artifact.add_dir(folder)
            self._run.log_artifact(artifact)

    def _log(self, values: dict[str, Any]) -> None:
        # Keep wandb's step counter in the run folder, since an offline client cannot resume it.
        self._run.log(metric_names(values), step=self._sent.step, commit=True)
        self._advance(step=self._sent.step + 1)

    def _advance(self, **changes: Any) -> None:
        self._sent = self._sent.model_copy(update=changes)
        self._sent.save(self._store)
