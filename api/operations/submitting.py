"""Submit a sweep to Slurm, or cancel its jobs."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path

from whatyear.cluster.slurm.commands import Job, cancel_jobs, live_jobs
from whatyear.cluster.slurm.executor import SlurmExecutor
from whatyear.cluster.slurm.profile import Profile, load_profile
from whatyear.cluster.slurm.submission import (
    check_submittable,
    require_slurm,
)
from whatyear.core.errors import InputError
from whatyear.jobs.io.files import publish
from whatyear.jobs.store.run_folder import Store
from whatyear.jobs.store.wandb_writer import (
    check_destination,
    set_destination,
    set_written_from_jobs,
    start_writer,
)
from whatyear.jobs.tasks.experiment import Sweep
from whatyear.operations.inspecting import report
from whatyear.operations.launching import Document, launched, opened, plan_work, store_for


@dataclass(frozen=True)
class Submitted:
    folder: Path
    jobs: list[Job] = field(default_factory=list)
    # The batch scripts, for a dry run.
    scripts: list[str] = field(default_factory=list)


def submit(
    config: Document,
    cluster: Document | None = None,
    overrides: Sequence[str] = (),
    *,
    out: str | Path | None = None,
    redo: Sequence[str] = (),
    smoke: bool = False,
    dry_run: bool = False,
) -> Submitted:
    """Queue on Slurm the work units that are not done, queued or running, and return at once.

    Args:
        config, overrides, out, redo: As for `run`.
        cluster: The site's profile: a YAML file, a shipped name or a mapping. A run folder
            remembers its last one.
        smoke: Queue only a smoke run: each model briefly, checked against plain forward passes.
        dry_run: Queue nothing, and return the batch scripts.

    Returns:
        The run folder, and the new jobs.

    Raises:
        InputError: The config or profile cannot be used, or Slurm refused a job. Nothing is queued.
        ClusterError: Slurm could not be reached.
    """
    remembered = store_for(config, out).profile
    if not (cluster or remembered.exists()):
        raise InputError("give the site's profile with --cluster")
    profile = load_profile(cluster or remembered)
    with opened(config, overrides, out) as (sweep, store):
        return _submit(sweep, store, profile, redo, smoke=smoke, dry_run=dry_run)


def _submit(
    sweep: Sweep, store: Store, profile: Profile, redo: Sequence[str], *, smoke: bool, dry_run: bool
) -> Submitted:
    tracking = sweep.wandb or profile.wandb
    check_submittable(store, profile)
    if tracking:
        check_destination(tracking)
    if not dry_run:
        require_slurm()
    executor = SlurmExecutor(profile, smoke=smoke)
    work = plan_work(store, sweep, executor, redo)
    if dry_run:
        executor.select(work)
        return Submitted(store.root, scripts=executor.scripts())

    def on_begin() -> None:
        publish(store.profile, profile.model_dump_json(indent=1, exclude_unset=True).encode())
        set_destination(store, tracking)
        set_written_from_jobs(store, bool(tracking) and profile.nodes_online)

    with launched(work, executor, on_begin):
        has_jobs = bool(executor.stages or executor.live)
    if not has_jobs:
        report(store.root)
    if tracking and not (has_jobs and profile.nodes_online):
        start_writer(store, detached=True)
    names = {stage.name for stage in executor.stages}
    return Submitted(store.root, [job for job in live_jobs(store) if job.name in names])


def cancel(folder: str | Path) -> list[Job]:
    """End a run's Slurm jobs, and no others, and write the report of what they finished.

    Args:
        folder: The run folder.

    Returns:
        The jobs that were queued or running.

    Raises:
        InputError: `folder` is not a run folder.
        ClusterError: Slurm could not be reached.
    """
    store = Store(folder)
    store.plan()
    cancel_jobs(jobs := live_jobs(store))
    if jobs:
        report(folder)
    return jobs
