"""Build a run's batch scripts and submit them to Slurm, through submitit."""

import os
import shlex
import shutil
import sys
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any

from submitit import SlurmExecutor
from submitit.core.utils import FailedJobError
from submitit.slurm.slurm import _make_sbatch_string

from whatyear.cluster.slurm.commands import Job, cancel_jobs, live_jobs
from whatyear.cluster.slurm.environment import (
    check_one_cluster,
    inherited_options,
    sbatch_environment,
)
from whatyear.cluster.slurm.job import run_stage
from whatyear.cluster.slurm.profile import Profile
from whatyear.cluster.slurm.snapshot import Snapshot
from whatyear.cluster.slurm.stages import Stage, load_stage
from whatyear.core.errors import InputError
from whatyear.core.process import temporary_environment
from whatyear.jobs.store.plan import Plan
from whatyear.jobs.store.run_folder import Store

_REPORT_GIB = 8
# How long before a job's time limit Slurm signals it. The signal may come up to a minute early.
_WARNING_SECONDS = 45
SHORTEST_MINUTES = 3
_HINTS = {
    "mem": "if the site refuses --mem, set `memory_gib_per_gpu: null`",
    "gres": "if the site refuses --gres, set `gpu_option` to gpus-per-node or none",
}


def check_submittable(store: Store, profile: Profile) -> None:
    check_one_cluster()
    # Slurm expands % and \ in log paths, and : separates PYTHONPATH entries. None can be escaped.
    if not str(store.root).isprintable() or set(str(store.root)) & set("%\\:"):
        raise InputError(f"Slurm cannot use a folder with %, \\ or : in its path: {store.root}")
    if min(profile.placement(r).time_limit for r in ("inference", "training")) < SHORTEST_MINUTES:
        raise InputError(f"with a time_limit under {SHORTEST_MINUTES} minutes no work gets done")


def check_reachable(plan: Plan, profile: Profile) -> None:
    streamed = {model.name for model in plan.models if model.streamed}
    for unit in () if profile.nodes_online else plan.units:
        if unit.online or unit.model in streamed:
            hint = "download its files and name those" if unit.online else "raise disk_budget_gib"
            raise InputError(f"{unit.model} would be streamed to nodes that are offline: {hint}")


def require_slurm() -> None:
    if not shutil.which("sbatch"):
        raise InputError("sbatch is not on the PATH: submit from a Slurm login node")


class Submission:
    def __init__(self, store: Store, plan: Plan, profile: Profile, live: Sequence[Job]) -> None:
        self._store, self._profile = store, profile
        self._snapshot = Snapshot(store.root)
        self._online = any(unit.online for unit in plan.units) or any(
            m.streamed for m in plan.models
        )
        self._parents = {unit.key: unit.parents for unit in plan.units}
        # The job that will compute each unit which is not done yet.
        self._job_of = dict(claimed_units(store, live))
        self._last_in_lane = {
            load_stage(store.root, name).lane: id.partition("_")[0]
            for name, id in {job.name: job.id for job in live}.items()
        }

    def scripts(self, stages: Sequence[Stage]) -> list[str]:
        """The batch scripts for a dry run, with job names in place of the unknown job ids."""
        scripts = []
        logs = self._store.logs
        command = shlex.join([sys.executable, "-u", "-m", "submitit.core._submit", str(logs)])
        for stage in stages:
            options = self._options(stage)
            options["map_count"] = stage.jobs if stage.jobs > 1 else None
            scripts.append(_make_sbatch_string(command, logs, **options))
            self._record_job(stage, stage.name)
        return scripts

    @contextmanager
    def queueing(self, stages: Sequence[Stage]) -> Iterator[None]:
        """Submit all jobs or none. The `with` body runs after sbatch, before any job starts."""
        self._snapshot.write()
        try:
            queued = [self._queue(stage) for stage in stages]
            yield
        except BaseException as error:
            names = {stage.name for stage in stages}
            cancel_jobs([job for job in live_jobs(self._store) if job.name in names])
            if isinstance(error, FailedJobError):
                hints = [hint for word, hint in _HINTS.items() if word in str(error).lower()]
                message = f"Slurm refused the job: {error}".strip()
                raise InputError("\n".join([message, *hints])) from error
            raise
        for stage in queued:
            stage.model_copy(update={"is_draft": False}).save()

    def _queue(self, stage: Stage) -> Stage:
        # Save before submitting: if this process dies, the job can still be found by its name.
        (stage := stage.model_copy(update={"is_draft": True})).save()
        executor, variables = SlurmExecutor(self._store.logs), self._variables(stage)
        executor.update_parameters(**self._options(stage))
        with temporary_environment(), executor.batch():  # submitit calls sbatch as the batch ends.
            os.environ.clear()
            os.environ.update(variables)
            jobs = [
                executor.submit(run_stage, stage.root, stage.name, i) for i in range(stage.jobs)
            ]
        job_id = jobs[0].job_id.partition("_")[0]
        (stage := stage.model_copy(update={"job_id": job_id})).save()
        self._record_job(stage, job_id)
        return stage

    def _record_job(self, stage: Stage, job_id: str) -> None:
        self._job_of |= dict.fromkeys(stage.unit_keys(), job_id)
        self._last_in_lane[stage.lane] = job_id

    def _options(self, stage: Stage) -> dict[str, Any]:
        profile, place = self._profile, self._profile.placement(stage.resource)
        gpus, is_report = stage.hardware.gpus_per_node, stage.kind == "report"
        cpus = 1 if is_report else profile.cpus_per_gpu * max(1, gpus)
        memory = (profile.memory_gib_per_gpu or 0) * max(1, gpus)
        if any(name == "mem" or name.startswith("mem-per") for name in place.sbatch):
            memory = 0
        parents = {key for unit in stage.unit_keys() for key in self._parents.get(unit, ())}
        awaited = {job for key, job in self._job_of.items() if is_report or key in parents}
        if stage.lane in self._last_in_lane and stage.lane:
            awaited.add(self._last_in_lane[stage.lane])
        extra = {name: value for name, value in place.sbatch.items() if value is not False}
        if gpus and profile.gpu_option != "none":
            kind = ["gpu"] if profile.gpu_option == "gres" else []
            extra[profile.gpu_option] = ":".join(filter(None, (*kind, profile.gpu_type, str(gpus))))
        requeue = [sys.executable, "-m", "whatyear.cluster.slurm.requeue", str(stage.root)]
        return {
            "job_name": stage.name,
            "partition": place.partition,
            "account": place.account,
            "qos": place.qos,
            "time": stage.minutes,
            "nodes": stage.hardware.nodes,
            "ntasks_per_node": 1,
            "cpus_per_task": cpus,
            "mem": f"{min(memory, _REPORT_GIB) if is_report else memory}G" if memory else None,
            # Not afterok: a failed work unit should fail only its dependents, not the next job.
            "dependency": ":".join(["afterany", *sorted(awaited)]) if awaited else None,
            "array_parallelism": stage.jobs,
            "signal_delay_s": _WARNING_SECONDS,
            "stderr_to_stdout": True,
            "wckey": None,
            "additional_parameters": {"requeue": True, **extra},
            # Under SBATCH_EXPORT=NONE, srun would drop what this script exports.
            "srun_args": [f"--cpus-per-task={cpus}", "--export=ALL", "--kill-on-bad-exit=1"],
            "setup": [*inherited_options(self._variables(stage)), *profile.setup, *self._exports()],
            "teardown": None if is_report else [shlex.join([*requeue, stage.name])],
        }

    def _variables(self, stage: Stage) -> dict[str, str]:
        """sbatch's environment, without the SBATCH_ variables for options that the profile sets."""
        profile, place = self._profile, self._profile.placement(stage.resource)
        options = {
            "partition": place.partition,
            "account": place.account,
            "qos": place.qos,
            "mem": profile.memory_gib_per_gpu,
            "gres": profile.gpu_option != "none",
        }
        decided = {name for name, value in options.items() if value} | place.sbatch.keys()
        export = place.sbatch.get("export")
        return sbatch_environment(decided, str(export) if export else None)

    def _exports(self) -> list[str]:
        code = shlex.quote(str(self._snapshot.folder))
        return [
            "set +ex",
            f'export PYTHONPATH={code}"${{PYTHONPATH:+:$PYTHONPATH}}"',
            *([] if self._online else ["export HF_HUB_OFFLINE=1"]),
            # The token is generated when the job starts, so it is never written to a file.
            "export RAY_AUTH_TOKEN=$(od -An -N32 -tx1 /dev/urandom | tr -d ' \\n')",
        ]


def claimed_units(store: Store, live: Sequence[Job]) -> Mapping[str, str]:
    """For each unit that a live job has been given, that job's id."""
    ids = {job.name: job.id.partition("_")[0] for job in live}
    return {key: id for name, id in ids.items() for key in load_stage(store.root, name).unit_keys()}
