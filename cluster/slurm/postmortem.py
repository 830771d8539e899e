"""Explain unfinished units whose Slurm job died before it could record a failure."""

from collections.abc import Sequence
from pathlib import Path

from whatyear.cluster.slurm.commands import Job, log_tail
from whatyear.cluster.slurm.stages import Stage, submitted_stages
from whatyear.jobs.store.run_folder import Store

_FAILED_STATES = {"BOOT_FAIL", "DEADLINE", "NODE_FAIL", "OUT_OF_MEMORY", "TIMEOUT", "FAILED"}


def abandoned_units(store: Store, jobs: Sequence[Job]) -> dict[str, tuple[str, Path]]:
    """The cause and log file for each work unit, finished or not, whose latest Slurm job died."""
    if not jobs:
        return {}
    began = {event["stage"] for event in store.events() if event["event"] == "began"}
    causes: dict[str, tuple[str, Path] | None] = {}
    for stage in sorted(submitted_stages(store), key=lambda stage: int(stage.job_id or 0)):
        stage_jobs = [job for job in jobs if job.name == stage.name]
        causes |= dict.fromkeys(stage.unit_keys(), _cause(stage, stage_jobs, stage.name in began))
    return {key: cause for key, cause in causes.items() if cause}


def _cause(stage: Stage, jobs: Sequence[Job], began: bool) -> tuple[str, Path] | None:
    if any(job.is_live or job.state == "CANCELLED" for job in jobs):
        return None
    for job in jobs:
        # Slurm soon drops a job's final state, but a log file shows that the job ran.
        if stage.logs_its_start and not began and job.log.exists():
            return f"job {job.id} ended before whatyear started: {log_tail(job.log)}", job.log
        if job.state in _FAILED_STATES:
            return f"job {job.id} ended as {job.state}: {log_tail(job.log)}", job.log
    return None
