"""Read a config: one experiment, or a study of several."""

from collections.abc import Iterator, Mapping, Sequence
from functools import cached_property
from pathlib import Path
from typing import Any

from pydantic import model_validator

from whatyear.jobs.config.schema import Config, ModelEntry, Some, listed
from whatyear.jobs.io.documents import check, find_document, read_mapping, with_overrides
from whatyear.jobs.tasks.experiment import Experiment, Sweep, check_experiment

# Config keys such as device and backend, which a multi-experiment config sets once for all.
_SHARED = Config.model_fields.keys() - {"experiment", "models"}


class Study(Sweep):
    models: Some[ModelEntry] = ()
    # The experiments' configs by name. Users give a list, or a mapping to run one experiment twice.
    experiments: dict[str, dict[str, Any]]

    @model_validator(mode="before")
    @classmethod
    def _settle_parts(cls, given: dict[str, Any]) -> dict[str, Any]:
        parts: dict[str, dict[str, Any]] = {}
        models: dict[str, ModelEntry] = {}
        for name, part in _load_parts(given, given):
            if name in parts or not name.replace("-", "_").isidentifier():
                raise ValueError(f"give experiments as a mapping, with a new plain name for {name}")
            parts[name] = part.model_dump(mode="json", exclude=_SHARED, exclude_unset=True)
            for entry in part.models:
                if models.setdefault(str(entry), entry) != entry:
                    raise ValueError(f"the model {entry} has other settings in {name}: rename it")
        if (
            given.get("models")
            and not {str(ModelEntry.model_validate(m)) for m in listed(given["models"])}
            <= models.keys()
        ):
            raise ValueError("models would go unused: every experiment names its own")
        return {**given, "experiments": parts, "models": tuple(models.values())}

    @cached_property
    def _parts(self) -> Mapping[str, Experiment]:
        shared = self.model_dump(include=_SHARED)
        return {name: check_experiment(part | shared) for name, part in self.experiments.items()}

    def parts(self) -> Mapping[str, Experiment]:
        return self._parts


def load_sweep(config: str | Path | Mapping[str, Any], overrides: Sequence[str] = ()) -> Sweep:
    """Load a sweep from a file, the name of a shipped config, or a mapping."""
    if isinstance(config, Mapping):
        document, origin = config, "config"
    else:
        document, origin = read_mapping(find_document(config, "sweeps")), str(config)
    document = with_overrides(document, overrides)
    name = document.get("experiment", "study" if "experiments" in document else None)
    if str(name).lower() == "study":
        return check(Study, {**document, "experiment": "study"}, origin)
    return check_experiment(document, origin)


def _load_parts(
    listing: Mapping[str, Any], study: Mapping[str, Any]
) -> Iterator[tuple[str, Experiment]]:
    """Yield a study's experiments by name. An experiment without `models` gets the study's."""
    items = listing.get("experiments")
    if not (items and isinstance(items, list | dict)):
        raise ValueError("experiments must list at least one config")
    for name, item in items.items() if isinstance(items, dict) else ((None, i) for i in items):
        if isinstance(item, str | Path):
            item = read_mapping(find_document(item, "sweeps"))
        if not isinstance(item, Mapping):
            raise ValueError(f"experiments: {item!r} is not a config")
        if misplaced := {key for key in item if key in _SHARED or str(key).endswith("_options")}:
            raise ValueError(
                f"experiments: {min(misplaced)} belongs at the top, where it holds for all"
            )
        if "experiments" not in item:
            inherited = {
                key: study[key]
                for key in study
                if key in ("models", "backend") or str(key).endswith("_options")
            }
            inherited = {key: value for key, value in inherited.items() if value}
            part = check_experiment({**inherited, **item})
            yield str(name or part.experiment), part
        elif listing is study:
            yield from _load_parts(item, study)
        else:
            raise ValueError("experiments: studies nest only one deep")
