"""A cluster profile: one Slurm site's partitions, GPUs and limits."""

import re
from collections.abc import Collection, Mapping
from math import ceil
from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import AfterValidator, BeforeValidator, Field, model_validator

from whatyear.jobs.config.schema import Count, WandbSettings
from whatyear.jobs.io.documents import Settings, check, find_document, read_mapping
from whatyear.jobs.io.secrets import refuse_secrets
from whatyear.jobs.planning.sizing import GIB, Hardware
from whatyear.jobs.tasks.task import Resource

_TIME = re.compile(r"(?:(\d+)-)?(\d+):(\d\d):(\d\d)")
RESERVED_OPTIONS = {
    # whatyear sets these itself; requeueing, resuming and cancelling depend on them.
    *("array", "chdir", "cpus-per-task", "dependency", "error", "gres", "job-name", "no-requeue"),
    *("nodes", "ntasks", "ntasks-per-node", "open-mode", "output", "signal", "time", "wait"),
    # With these, sbatch does not queue the script here, or does not print the job's id as usual.
    *("clusters", "help", "parsable", "quiet", "test-only", "usage", "version", "wrap"),
}


def _minutes(given: Any) -> Any:
    if not isinstance(given, str):
        return given
    if not (parts := _TIME.fullmatch(given)):
        raise ValueError(f"{given!r} is not minutes, HH:MM:SS or D-HH:MM:SS")
    days, hours, minutes, seconds = (int(part or 0) for part in parts.groups())
    return ceil((days * 24 + hours) * 60 + minutes + seconds / 60)


def _one_line(text: str) -> str:
    if not text.isprintable():
        raise ValueError(f"{text!r} must be one line")
    return text


def _unreserved_option(name: str) -> str:
    name = name.lstrip("-").replace("_", "-")
    # sbatch accepts any prefix of an option's name.
    is_reserved = any(option.startswith(name) for option in RESERVED_OPTIONS)
    if is_reserved or not re.fullmatch(r"[a-z][a-z-]+", name):
        raise ValueError(f"--{name} is not an sbatch option that a profile can set")
    return name


Minutes = Annotated[Count, BeforeValidator(_minutes)]
Line = Annotated[str, AfterValidator(_one_line)]
Options = Mapping[Annotated[str, AfterValidator(_unreserved_option)], bool | int | Line]


class Placement(Settings):
    """Slurm options that a profile sets for all jobs, and may override per resource class."""

    partition: Line | None = None
    account: Line | None = None
    qos: Line | None = None
    time_limit: Minutes = 240
    max_parallel: Count = 16
    sbatch: Annotated[Options, BeforeValidator(refuse_secrets)] = {}


class Profile(Placement):
    gpus_per_node: Annotated[int, Field(ge=0)]
    gpu_memory_gib: Annotated[float, Field(gt=0)] | None = None
    gpu_type: Line | None = None
    nodes: Count = 1
    # A job without GPUs gets the CPUs and memory of a job with one GPU.
    cpus_per_gpu: Count = 4
    # None leaves `--mem` out.
    memory_gib_per_gpu: Count | None = 64
    # The sbatch option that requests GPUs; `none` suits a site that allocates whole nodes.
    gpu_option: Literal["gres", "gpus-per-node", "none"] = "gres"
    max_jobs: Count = 200
    # Another worker is requested only if every worker then has this many minutes of work.
    work_minutes: Annotated[float, Field(ge=0)] = 10
    max_requeues: Annotated[int, Field(ge=0)] = 20
    setup: Annotated[tuple[str, ...], BeforeValidator(refuse_secrets)] = ()
    classes: Mapping[Resource, Placement] = {}
    nodes_online: bool = True
    wandb: WandbSettings | None = None

    @model_validator(mode="after")
    def _gpus_have_a_size(self) -> Self:
        if self.gpus_per_node and not self.gpu_memory_gib:
            raise ValueError("gpu_memory_gib is missing")
        return self

    def hardware(self) -> Hardware:
        memory = (self.memory_gib_per_gpu or 0) * max(1, self.gpus_per_node) * GIB
        return Hardware(
            self.nodes, self.gpus_per_node, int((self.gpu_memory_gib or 0) * GIB), memory
        )

    def placement(self, resource: Resource) -> Placement:
        overrides = self.classes.get(resource, Placement())
        return self.model_copy(update=overrides.model_dump(exclude_unset=True))

    def job_limits(self, resources: Collection[Resource]) -> dict[Resource, int]:
        return {resource: limit for resource, (_, limit) in self.lanes(resources).items()}

    def lanes(self, resources: Collection[Resource]) -> dict[Resource, tuple[str, int]]:
        """For each resource class (inference, training, cpu): the name of its concurrency group
        (lane), and how many of its jobs may run at once. Classes with no `max_parallel` of their
        own divide the profile's, after one slot is set aside for the inference job."""
        lanes: dict[Resource, tuple[str, int]] = {
            resource: (resource, overrides.max_parallel)
            for resource, overrides in self.classes.items()
            if "max_parallel" in overrides.model_fields_set
        }
        sharing = set(resources) - lanes.keys()
        arrays = sharing - {"inference"}
        if len(sharing) > self.max_parallel:
            return lanes | dict.fromkeys(sharing, ("all", self.max_parallel))
        each = (self.max_parallel - len(sharing - arrays)) // max(1, len(arrays))
        return lanes | {resource: (resource, each) for resource in sharing}


def load_profile(profile: str | Path | Mapping[str, Any]) -> Profile:
    if isinstance(profile, Mapping):
        return check(Profile, profile, "profile")
    return check(Profile, read_mapping(find_document(profile, "clusters")), str(profile))
