"""Runs at the end of each batch script, and requeues the job if units are left.

A job that was cancelled, or that Slurm is requeueing itself, never gets this far or is no longer
RUNNING, and is left alone.
"""

import os
import sys
import time
from pathlib import Path

from whatyear.cluster.queue import MAX_ATTEMPTS
from whatyear.cluster.slurm.claims import Claims
from whatyear.cluster.slurm.commands import log_path, log_tail, slurm, squeue
from whatyear.cluster.slurm.job import attempt_name
from whatyear.cluster.slurm.stages import Stage, load_stage
from whatyear.core.errors import ClusterError
from whatyear.jobs.store.run_folder import Failure, Store

_KILL_SECONDS = 60


def requeue_if_needed(root: Path, name: str) -> bool:
    """Returns whether the job should exit with success."""
    stage, index = load_stage(root, name), os.environ.get("SLURM_ARRAY_TASK_ID")
    job_id = f"{os.environ['SLURM_ARRAY_JOB_ID']}_{index}" if index else os.environ["SLURM_JOB_ID"]
    store, claims, log = (
        stage.store(),
        Claims(stage, int(index or 0)),
        log_path(Store(root), job_id),
    )

    def fail(keys: set[str], cause: str) -> None:
        for key in keys:
            store.save_failure(key, Failure(cause=f"{cause}; see {log}"))

    try:
        if claims.held or claims.free:
            if [row.state for row in squeue(f"--jobs={job_id}")] != ["RUNNING"]:
                return False
            if _count_crashes(store, job_id, claims.held) >= MAX_ATTEMPTS:
                cause = f"its job crashed {MAX_ATTEMPTS} times: {log_tail(log)}"
                if not claims.held:
                    raise ClusterError(cause)
                # The work unit that was running may have caused the crashes, so fail only it.
                fail(claims.held, cause)
                claims.held.clear()
        if claims.held or claims.free:
            _requeue(stage, job_id)
            return False
    except ClusterError as error:
        store.log_event("gave_up", stage=name)
        jobs_given_up = sum(e["event"] == "gave_up" and e["stage"] == name for e in store.events())
        fail(claims.held | claims.free if jobs_given_up >= stage.jobs else claims.held, str(error))
        return False
    return not (store.failures().keys() - store.done()) & set(stage.unit_keys())


def _count_crashes(store: Store, job_id: str, running: set[str]) -> int:
    """How often this job has crashed while running these units. A signal is not a crash."""
    events, crash = store.events(), {"job": job_id, "keys": sorted(running)}
    if any(e["event"] == "interrupted" and e["job"] == attempt_name() for e in events):
        return 0
    store.log_event("crashed", **crash)
    return 1 + sum(e["event"] == "crashed" and crash.items() <= e.items() for e in events)


def _requeue(stage: Stage, job_id: str) -> None:
    if int(os.environ.get("SLURM_RESTART_COUNT", "0")) >= stage.max_requeues:
        raise ClusterError(f"its job used up its {stage.max_requeues} requeues")
    slurm("scontrol", "requeue", job_id)
    # Wait for Slurm to kill the script: exiting first could mark the job as finished.
    time.sleep(_KILL_SECONDS)


if __name__ == "__main__":
    sys.exit(not requeue_if_needed(Path(sys.argv[1]), sys.argv[2]))
