"""A stage is one sbatch call. Its record is kept in the run folder."""

from pathlib import Path
from typing import Any, Literal

from pydantic import model_validator

from whatyear.cluster.worker_groups import WorkerGroup
from whatyear.jobs.io.documents import Settings, read_record
from whatyear.jobs.io.files import publish, visible
from whatyear.jobs.planning.sizing import Hardware
from whatyear.jobs.store.format_1 import migrated_stage
from whatyear.jobs.store.run_folder import Store
from whatyear.jobs.tasks.task import Resource

# `sweep`: one Slurm job with Ray workers. `array`: a Slurm job array, with one worker per job.
StageKind = Literal["sweep", "array", "report"]


class Stage(Settings):
    """One sbatch call. `name` is the Slurm job name, and is unique, so squeue can find the job."""

    name: str
    kind: StageKind
    root: Path
    resource: Resource
    # The nodes and GPUs of each job.
    hardware: Hardware
    groups: list[WorkerGroup] = []
    jobs: int = 1
    # The time limit of each job.
    minutes: int
    # Whether the jobs log a `began` event. If it is then missing, a job died in its shell setup.
    logs_its_start: bool = True
    # Slurm submissions with the same value run one after another, to stay within `max_parallel`.
    lane: str = ""
    smoke: bool = False
    max_requeues: int
    job_id: str | None = None
    # True while `whatyear submit` is still writing the run folder; the Slurm job waits meanwhile.
    is_draft: bool = False

    @model_validator(mode="before")
    @classmethod
    def _migrate(cls, given: Any) -> Any:
        return migrated_stage(given)

    def unit_keys(self) -> list[str]:
        return [key for group in self.groups for key in group.keys]

    def store(self) -> Store:
        """The folder for this job's plan and failure records: the run's, or its smoke test's."""
        return Store(self.root).smoke_store() if self.smoke else Store(self.root)

    def save(self) -> None:
        publish(stage_path(self.root, self.name), self.model_dump_json().encode())


def slurm_folder(root: Path) -> Path:
    return root / "slurm"


def stage_path(root: Path, name: str) -> Path:
    return slurm_folder(root) / f"{name}.json"


def load_stage(root: Path, name: str) -> Stage:
    return read_record(Stage, stage_path(root, name))


def submitted_stages(store: Store) -> list[Stage]:
    """The sbatch calls made from this run folder, without records copied from another folder."""
    stages = (
        load_stage(store.root, path.stem) for path in visible(slurm_folder(store.root), "*.json")
    )
    return [stage for stage in stages if stage.root.resolve() == store.root.resolve()]
