"""The config that repeats a run: every default written out, and each model at its commit."""

from collections.abc import Mapping
from typing import Any

from whatyear.jobs.config.schema import Config, ModelEntry
from whatyear.jobs.store.plan import Plan

_SHARED = Config.model_fields.keys() - {"experiment", "models", "expect"}


def pinned_config(plan: Plan) -> dict[str, Any]:
    parts = {
        name: {**part, "models": [_pinned(entry, plan) for entry in part["models"]]}
        for name, part in plan.parts.items()
    }
    if "" in parts:
        return parts[""]
    experiments = {
        name: {k: v for k, v in part.items() if k not in _SHARED} for name, part in parts.items()
    }
    return {k: v for k, v in plan.config.items() if k != "models"} | {"experiments": experiments}


def unpinned_models(plan: Plan) -> list[str]:
    """The models that cannot be pinned to a commit: folders, servers, adapters and branch globs."""
    entries = (_pinned(entry, plan) for entry in plan.config["models"])
    commits = {model.commit for model in plan.models}
    return [str(ModelEntry(**entry)) for entry in entries if entry.get("revision") not in commits]


def _pinned(given: Mapping[str, Any], plan: Plan) -> dict[str, Any]:
    entry = ModelEntry(**given)
    model, fields = plan.model_named.get(str(entry)), entry.model_dump(exclude_defaults=True)
    is_on_hub = model and plan.backend.reads_checkpoint and not model.is_local
    if model and is_on_hub and model.source == entry.id.partition("@")[0]:
        return fields | {"id": model.source, "revision": model.commit, "name": model.name}
    return fields
