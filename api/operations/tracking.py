"""Publish a run to wandb."""

import logging
import time
from pathlib import Path

from whatyear.cluster.slurm.commands import live_jobs
from whatyear.cluster.slurm.stages import submitted_stages
from whatyear.core.errors import ClusterError, InputError
from whatyear.jobs.config.schema import WandbSettings
from whatyear.jobs.store.lease import LIFETIME_SECONDS, LeaseTaken, is_held, lease
from whatyear.jobs.store.run_folder import Store
from whatyear.jobs.store.wandb_writer import (
    check_destination,
    is_written_from_jobs,
    load_destination,
    set_destination,
)

_POLL_SECONDS = 3
# Polling a submitted run queries Slurm's shared controller, so do it less often.
_SLURM_POLL_SECONDS = 30

log = logging.getLogger(__name__)


def sync(
    folder: str | Path,
    *,
    project: str | None = None,
    entity: str | None = None,
    follow: bool = False,
    view: bool = False,
) -> None:
    """Upload a run's events and results that wandb does not have yet.

    Args:
        folder: The run folder.
        project, entity: The wandb destination, if the run names no project.
        follow: Keep uploading until the run ends, waiting out outages and other writers.
        view: Also save a workspace view to the project.

    Raises:
        InputError: There is no project or no key, or another process is writing.
        ClusterError: wandb could not be reached.
    """
    store = Store(folder)
    store.plan()
    if project:
        settings = WandbSettings(project=project, entity=entity)
    elif destination := load_destination(store):
        settings = destination.settings
    else:
        raise InputError(f"{store.root} names no wandb project: give --project")
    check_destination(settings)
    while True:
        try:
            return _write(store, settings if project else None, follow, view)
        except (LeaseTaken, ClusterError) as error:
            if not (follow and _is_live(store)):
                raise
            log.info("%s", error)
        time.sleep(_SLURM_POLL_SECONDS)


def sync_from_job(folder: Path) -> None:
    """Final wandb sync; waits for a killed writer's lease to expire."""
    store = Store(folder)
    deadline = time.monotonic() + 2 * LIFETIME_SECONDS
    while is_written_from_jobs(store) and time.monotonic() < deadline:
        try:
            _write(store, None, follow=False, view=False)
            return
        except LeaseTaken:
            time.sleep(_POLL_SECONDS)


def _write(store: Store, settings: WandbSettings | None, follow: bool, view: bool) -> None:
    store.wandb.mkdir(exist_ok=True)
    with lease(store.wandb / ".lease"):
        from whatyear.reports.tracker import tracking

        set_destination(store, settings)
        with tracking(store) as tracker:
            if view:
                log.info("Workspace view: %s", tracker.save_view())
            while follow and _is_live(store):
                tracker.update(final=False)
                time.sleep(_SLURM_POLL_SECONDS if submitted_stages(store) else _POLL_SECONDS)
            tracker.update(final=True)


def _is_live(store: Store) -> bool:
    """Whether work may still run. Ignores the Slurm report job, which waits for this uploader."""
    try:
        jobs = live_jobs(store)
        return is_held(store.lease) or any(job.kind != "report" for job in jobs)
    except ClusterError:  # If Slurm does not answer, assume that the jobs still run.
        return True
