"""List and cancel a run's Slurm jobs. Uses squeue only, since many sites have no accounting."""

import re
import shutil
import subprocess
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from tenacity import retry, retry_if_exception, stop_after_attempt, wait_exponential

from whatyear.cluster.slurm.environment import query_environment
from whatyear.cluster.slurm.stages import submitted_stages
from whatyear.core.errors import ClusterError
from whatyear.jobs.store.run_folder import Store

_BUSY = re.compile(r"timed out|Unable to contact|temporarily|Zero Bytes|Connection re", re.I)
_TAIL_BYTES, _TAIL_LINES = 4096, 3
_ENDED = {
    *("BOOT_FAIL", "CANCELLED", "COMPLETED", "DEADLINE", "ENDED", "FAILED", "NODE_FAIL"),
    *("OUT_OF_MEMORY", "PREEMPTED", "TIMEOUT"),
}


class QueueRow(NamedTuple):
    id: str
    name: str
    state: str
    elapsed: str = ""
    nodes: str = ""
    reason: str = "None"


@dataclass(frozen=True)
class Job:
    # `12` or, for an element of an array, `12_3`.
    id: str
    name: str
    kind: str
    # The job state as squeue reports it, or ENDED once Slurm no longer lists the job.
    state: str
    reason: str
    log: Path
    # As squeue prints them; empty for a job that has not started or is no longer listed.
    nodes: str = ""
    elapsed: str = ""

    @property
    def is_live(self) -> bool:
        return self.state not in _ENDED

    @property
    def element(self) -> int | None:
        """The Slurm array index. None for a plain job, or an array that squeue lists as one row."""
        index = self.id.partition("_")[2]
        return int(index) if index.isdigit() else None


@retry(
    retry=retry_if_exception(lambda error: bool(_BUSY.search(str(error)))),
    wait=wait_exponential(max=8),
    stop=stop_after_attempt(6),
    reraise=True,
)
def slurm(*command: str) -> str:
    """Run a Slurm command and return its output. Retries when the controller times out."""
    try:
        return subprocess.run(
            command, capture_output=True, text=True, check=True, env=query_environment()
        ).stdout
    except subprocess.CalledProcessError as error:
        raise ClusterError(f"{command[0]} failed: {error.stderr.strip()}") from error


def squeue(*selection: str) -> list[QueueRow]:
    listing = ("--noheader", "--all", "--array", "--states=all", "--format=%i|%j|%T|%M|%N|%r")
    lines = slurm("squeue", *listing, *selection).splitlines()
    return [QueueRow(*line.split("|", 5)) for line in lines]


def log_path(store: Store, job_id: str) -> Path:
    return store.logs / f"{job_id}_0_log.out"


def log_tail(log: Path) -> str:
    if not log.exists():
        return "the job left no log"
    with log.open("rb") as file:
        file.seek(max(0, log.stat().st_size - _TAIL_BYTES))
        lines = file.read().decode(errors="replace").splitlines()
    messages = [line.strip() for line in lines if line.strip() and not line.startswith("srun: ")]
    return " / ".join(messages[-_TAIL_LINES:]) or "its log is empty"


def list_jobs(store: Store) -> list[Job]:
    stages = {stage.name: stage for stage in submitted_stages(store)}
    rows = squeue(f"--name={','.join(stages)}") if stages and shutil.which("squeue") else []
    listed = {row.name for row in rows}
    rows += [
        QueueRow(f"{stage.job_id}_0" if stage.jobs > 1 else stage.job_id, name, "ENDED")
        for name, stage in stages.items()
        if stage.job_id and name not in listed
    ]
    jobs = [
        Job(
            row.id,
            row.name,
            stages[row.name].kind,
            row.state,
            "" if row.reason == "None" else row.reason,
            log_path(store, row.id),
            row.nodes,
            row.elapsed if row.nodes else "",
        )
        for row in rows
    ]
    return sorted(jobs, key=lambda job: (int(job.id.partition("_")[0]), job.element or 0))


def live_jobs(store: Store) -> list[Job]:
    return [job for job in list_jobs(store) if job.is_live]


def base_ids(jobs: Sequence[Job]) -> list[str]:
    """The distinct job ids without array indices: an array's id covers all its elements."""
    return list(dict.fromkeys(job.id.partition("_")[0] for job in jobs))


def cancel_jobs(jobs: Sequence[Job]) -> None:
    # Newest first, so that cancelling a dependency does not start the job that waits for it.
    if jobs:
        slurm("scancel", *reversed(base_ids(jobs)))
