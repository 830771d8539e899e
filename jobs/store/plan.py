"""The plan, stored as run.json: a config with its models pinned and its work split into units."""

from collections import defaultdict
from collections.abc import Iterable, Mapping
from functools import cache, cached_property
from importlib.metadata import version
from pathlib import Path
from pkgutil import resolve_name
from typing import Any, NoReturn

from whatyear.core.engine.backends import BACKENDS
from whatyear.core.engine.backends.backend import Backend, LoadRequest
from whatyear.core.errors import InputError
from whatyear.core.models.memory import Memory
from whatyear.core.models.shape import Device, Dtype
from whatyear.core.protocol import SEPARATORS
from whatyear.jobs.config.schema import Config, ModelEntry, WandbSettings
from whatyear.jobs.io.documents import Settings
from whatyear.jobs.sources.models import PinnedModel
from whatyear.jobs.tasks.task import Resource, Task

FORMAT = 3


class Unit(Settings):
    """A work unit: one task on one model. Its results are cached under `key`, a hash of the two."""

    key: str
    # In a multi-experiment config, this unit's experiment, which prefixes table names; else empty.
    part: str
    # The name of the unit's model or, for a task without a model, of its data.
    model: str
    label: str
    # The task's class as `package.module:Class`, and its fields.
    task: str
    parameters: Mapping[str, Any]
    # The keys of the units that this one depends on, and the task field that holds each.
    parents: tuple[str, ...]
    parent_fields: tuple[str, ...] = ()
    seconds: float  # Estimated run time, without loading the model.
    reloads: int = 0
    resource: Resource
    # This and the next two fields give the memory that the task needs beyond the model's weights.
    extra_bytes: int
    bytes_per_gpu: int = 0
    bytes_per_weight: int = 0
    online: bool
    # Units of one model with the same non-empty value can run as one batch.
    batch: str = ""
    data_parallel: bool = False
    cells: Mapping[str, str] = {}

    @property
    def memory(self) -> Memory:
        return Memory(self.extra_bytes, self.bytes_per_gpu, self.bytes_per_weight)


class _AbsentBackend(Backend):
    def __init__(self, name: str) -> None:
        self._name = name

    def load(self, request: LoadRequest) -> NoReturn:
        raise InputError(f"the package of the backend {self._name} is not installed here")


class Plan(Settings):
    format: int = FORMAT
    config: Mapping[str, Any]
    parts: Mapping[str, Mapping[str, Any]]
    device: Device
    dtype: Dtype
    # True in older folders, whose results were computed in the weights' dtype and not in fp32.
    computed_in_dtype: bool = False
    versions: Mapping[str, str]
    models: list[PinnedModel]
    # Hub models that only earlier configs named, kept so that their commits stay pinned.
    former_models: list[PinnedModel] = []
    units: list[Unit]
    # The directory that the config's relative paths are resolved against.
    working_folder: Path | None = None

    @cached_property
    def settings(self) -> Config:
        """The settings that all experiments share, with defaults for keys that an older folder
        lacks. They are not validated again, so that a folder opens even if the rules have changed.
        """
        given = {key: self.config[key] for key in Config.model_fields.keys() & self.config.keys()}
        given["models"] = tuple(ModelEntry.model_construct(**each) for each in given["models"])
        given["wandb"] = given["wandb"] and WandbSettings.model_construct(**given["wandb"])
        return Config.model_construct(**given)

    @property
    def backend(self) -> Backend:
        """A placeholder stands in for a backend that is not installed, so results still open."""
        if self.settings.backend in BACKENDS:
            return BACKENDS[self.settings.backend]
        return _AbsentBackend(self.settings.backend)

    @property
    def has_expectations(self) -> bool:
        return any(config.get("expect") for config in (self.config, *self.parts.values()))

    @cached_property
    def model_named(self) -> Mapping[str, PinnedModel]:
        return {model.name: model for model in self.models}

    @cached_property
    def unit_keyed(self) -> Mapping[str, Unit]:
        """The distinct units by key. Two names for the same weights share their units."""
        return {unit.key: unit for unit in self.units}

    @cached_property
    def _children(self) -> Mapping[str, list[str]]:
        children = defaultdict(list)
        for key, unit in self.unit_keyed.items():
            for parent in unit.parents:
                children[parent].append(key)
        return children

    def descendants(self, key: str) -> set[str]:
        children = self._children.get(key, [])
        return set(children).union(*map(self.descendants, children))

    def load_request(
        self, model: PinnedModel, gpus: int = 0, *, thorough: bool = False
    ) -> LoadRequest:
        settings = self.settings
        first_gpu = settings.gpu or 0
        return LoadRequest(
            model.folder,
            chat=model.kind == "chat",
            name=model.source,
            pin=model.pin,
            tokenizer=model.tokenizer,
            separator=SEPARATORS[settings.base_separator],
            updates=model.updates,
            device=self.device,
            gpus=tuple(range(first_gpu, first_gpu + gpus)),
            dtype=self.dtype,
            batch_tokens=settings.batch_tokens,
            trust_remote_code=settings.trust_remote_code,
            options=settings.backend_options,
            thorough=thorough,
        )

    def is_same_work(self, other: "Plan") -> bool:
        return self.config == other.config and self.unit_keyed.keys() == other.unit_keyed.keys()

    def parents_of(self, unit: Unit) -> dict[str, Task]:
        keys = zip(unit.parent_fields, unit.parents, strict=True)
        return {field: self.task_of(self.unit_keyed[key]) for field, key in keys}

    def task_of(self, unit: Unit) -> Task:
        kind: type[Task] = resolve_name(unit.task)
        return kind.model_validate({**unit.parameters, **self.parents_of(unit)})


def depths(units: Iterable[Unit]) -> dict[str, int]:
    """Each unit's depth in the dependency graph of `units`, which must list parents first."""
    found: dict[str, int] = {}
    for unit in units:
        found[unit.key] = max((found.get(key, -1) + 1 for key in unit.parents), default=0)
    return found


@cache
def library_versions() -> Mapping[str, str]:
    return {name: version(name) for name in ("whatyear", "torch", "transformers")}
