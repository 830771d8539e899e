"""Plan a sweep, and run it here or on a Ray cluster."""

import logging
import subprocess
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager, ExitStack, nullcontext
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

from whatyear.cluster.local import LocalExecutor
from whatyear.cluster.ray.cluster import attached_ray
from whatyear.cluster.ray.executor import RayExecutor
from whatyear.cluster.slurm.profile import load_profile
from whatyear.jobs.planning.forecast import Forecast, make_forecast
from whatyear.jobs.store.progress import Progress, read_progress
from whatyear.jobs.store.run_folder import Store
from whatyear.jobs.store.wandb_writer import check_destination, set_destination, start_writer
from whatyear.operations.launching import Document, launched, opened, plan_work

if TYPE_CHECKING:
    from whatyear.jobs.store.tables import Tables
    from whatyear.reports.expectations import Expectation
    from whatyear.reports.section import ResultTable

_UPLOAD_SECONDS = 30

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Result:
    folder: Path
    report: Path
    progress: Progress
    tables: "Tables"
    # The headline tables, formatted as text.
    headlines: list["ResultTable"]
    # The headline scores by name, such as `acy/gpt2`; None where a score is undefined.
    scores: dict[str, float | None]
    # Each score checked against its minimum or maximum, as set in the config's `expect`.
    expectations: list["Expectation"]

    @property
    def passed(self) -> bool:
        """Whether all work is done and every score is within the config's `expect` bounds."""
        is_complete = self.progress.done == self.progress.units
        return is_complete and all(each.met for each in self.expectations)


def plan(
    config: Document,
    overrides: Sequence[str] = (),
    *,
    cluster: Document | None = None,
    out: str | Path | None = None,
) -> Forecast:
    """Estimate a sweep's time and resources. Downloads no weights, and writes nothing.

    Args:
        config, overrides, out: As for `run`. Timings already measured in `out` replace estimates.
        cluster: A Slurm profile to plan for, instead of this machine.

    Returns:
        Work units, memory, GPUs, disk and hours, for each model and experiment and in all.
        Experiments that cannot be planned are in `unplanned`.

    Raises:
        InputError: The config cannot be used, or a model does not fit.
    """
    profile = load_profile(cluster) if cluster else None
    with opened(config, overrides, out) as (sweep, store):
        if not profile:
            return make_forecast(sweep, store, None)
        return make_forecast(sweep, store, profile.hardware(), profile.job_limits)


def run(
    config: Document,
    overrides: Sequence[str] = (),
    *,
    out: str | Path | None = None,
    redo: Sequence[str] = (),
    ray: str | None = None,
    while_running: Callable[[Path], AbstractContextManager[object]] = nullcontext,
) -> Result:
    """Compute the work units that the run folder lacks, then write its tables and report.

    Args:
        config: A YAML file, a shipped name such as "quickstart", the keys as a mapping, or a run
            folder to resume.
        overrides: Strings such as "targets.step=10".
        out: The run folder; by default `runs/<config name>`.
        redo: Patterns for the models whose finished units are to be computed again.
        ray: The address of a Ray cluster to use, instead of this machine.
        while_running: Maps the run folder to a context manager, such as a live progress display.

    Returns:
        The tables, the scores and the report's path. A unit that failed is in `progress.failures`;
        then, or if a bound in `expect` is missed, `passed` is false.

    Raises:
        InputError: The config, a model or the data cannot be used. No work has started.
        ClusterError: Ray or another service failed. Finished units are kept.
    """
    writers: list[subprocess.Popen[bytes]] = []
    with ExitStack() as held:
        sweep, store = held.enter_context(opened(config, overrides, out))
        if sweep.wandb:
            check_destination(sweep.wandb)

        def on_begin() -> None:
            set_destination(store, sweep.wandb)
            if sweep.wandb:
                writers.append(start_writer(store, detached=True))
            held.enter_context(while_running(store.root))

        executor = RayExecutor(held.enter_context(attached_ray(ray))) if ray else LocalExecutor()
        with launched(plan_work(store, sweep, executor, redo), executor, on_begin) as planned:
            from whatyear.reports.expectations import all_scores, judge_expectations
            from whatyear.reports.writing import write_results

            results = write_results(store, planned)
    for writer in writers:
        wait_for_upload(writer, store)
    return Result(
        store.root,
        store.report,
        read_progress(store, planned),
        results.tables,
        list(results.result_tables()),
        all_scores(results.sections),
        judge_expectations(planned, results.sections),
    )


def wait_for_upload(writer: subprocess.Popen[bytes], store: Store) -> None:
    try:
        if writer.wait(_UPLOAD_SECONDS):
            log.warning("wandb was not updated: see %s, then `whatyear sync`", store.wandb_log)
    except subprocess.TimeoutExpired:
        log.warning(
            "wandb is slow; the upload continues in the background: see %s", store.wandb_log
        )
