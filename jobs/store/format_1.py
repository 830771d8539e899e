"""Read run folders in the oldest on-disk format (version 1), migrating their records."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from whatyear.core.models.files import UPDATE_FILE
from whatyear.jobs.io.digest import files_digest, folder_digest
from whatyear.jobs.io.secrets import is_secret
from whatyear.jobs.sources.models import PinnedModel
from whatyear.jobs.store.seal import Damaged

_ARTIFACT_OF_STEP = {"source": "yardstick.pt", "layers": "layers.json", "make": UPDATE_FILE}
_HASHED_FILES = ("*.json", "*.safetensors", "*model*.bin", "*.model", "*.txt", "*.jinja", "*.py")


def migrated_plan(plan: dict[str, Any]) -> dict[str, Any]:
    if plan["format"] != 1:
        return plan
    for config in (plan["config"], *plan["parts"].values()):
        options = config.pop("vllm_options", {})  # May contain an access token.
        config["backend_options"] = {name: options[name] for name in options if not is_secret(name)}
    # Format 1 stored no task class. A blank is safe: any rerun first makes a new plan.
    units = [{"task": "", **unit} for unit in plan["units"]]
    return plan | {"units": units, "computed_in_dtype": True}


def migrated_stage(stage: Any) -> Any:
    """Upgrade a format 1 record of an sbatch call, whose arrays had one job per work unit."""
    if not isinstance(stage, dict) or "shifts" not in stage:
        return stage
    groups = (stage := dict(stage)).pop("shifts")
    jobs = len(groups[0]["keys"]) if stage["kind"] == "array" else 1
    return stage | {"groups": groups, "jobs": jobs, "minutes": 0, "logs_its_start": False}


def migrated_model(model: PinnedModel, format: int) -> PinnedModel:
    """Recompute a local model's hashes, which covered a different set of files in format 1. This
    reads the weights, so it is done on demand and not when a run folder is opened."""

    def current(folder: Path | None, digest: str | None) -> str | None:
        if folder is None:
            return digest
        hashed = {path for pattern in _HASHED_FILES for path in folder.glob(pattern)}
        is_unchanged = digest == files_digest(folder, filter(Path.is_file, hashed))
        return folder_digest(folder) if is_unchanged else digest

    if format != 1:
        return model
    commit = current(model.folder if model.stamp else None, model.commit)
    update_digest = current(model.update, model.update_digest)
    return model.model_copy(update={"commit": commit, "update_digest": update_digest})


def check_unsealed_artifacts(folder: Path, experiment: str, parameters: Mapping[str, Any]) -> None:
    """Check that a work unit's output files exist. Format 1 stored no list or checksums of them."""
    for name in _expected_artifacts(experiment, parameters):
        if not (folder / name).exists():
            raise Damaged(f"{folder / name} is missing")


def _expected_artifacts(experiment: str, parameters: Mapping[str, Any]) -> list[str]:
    if experiment == "das" and not parameters["untrained"]:
        return [f"layer-{layer}.safetensors" for layer in parameters["layers"]]
    if experiment == "updates" and parameters["step"] == "covariance":
        return [f"{layer}.safetensors" for layer in parameters["layers"]]
    if experiment == "updates" and parameters["step"] in _ARTIFACT_OF_STEP:
        return [_ARTIFACT_OF_STEP[parameters["step"]]]
    return []
