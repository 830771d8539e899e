"""Record which weights an update was trained on, so that it is applied only to those, and once."""

import json
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from huggingface_hub import try_to_load_from_cache

from whatyear.core.errors import InputError
from whatyear.core.models.checkpoint import sampled_fingerprint, tensor_hashes
from whatyear.core.models.deltas import read_metadata
from whatyear.core.models.files import (
    ADAPTER_CONFIG,
    has_weights,
    read_json,
    weight_files,
)
from whatyear.jobs.io.digest import digest_of, file_digest, folder_digest
from whatyear.jobs.sources.models import PinnedModel
from whatyear.jobs.store.run_folder import Store

# Names the base-weights record: a key in an update's metadata, or a merged model's JSON file.
_RECORD = "whatyear"


class Lineage(NamedTuple):
    """A checkpoint's fingerprint, and the digests of the updates on top of it."""

    weights: list[str]
    updates: list[str]
    # A hash of all the checkpoint's tensors. None in records of v0.1.0, which hashed only samples.
    digest: str | None = None

    def is_same(self, other: "Lineage") -> bool:
        if self.digest and other.digest:
            return (self.digest, self.updates) == (other.digest, other.updates)
        # One copy of a model may lack tensors that another has, such as a vision tower.
        own, others = set(self.weights), set(other.weights)
        return self.updates == other.updates and (own <= others or others <= own)


def lineage_of(folder: Path, updates: list[Path]) -> Lineage:
    sample, applied = sorted(sampled_fingerprint(folder)), list(map(folder_digest, updates))
    return Lineage(sample, applied, _weights_digest(folder))


def _weights_digest(folder: Path) -> str:
    """Hash the weights, however sharded. Equal matrices count once: a tied head may be absent."""
    with ThreadPoolExecutor() as pool:
        shards = pool.map(lambda path: file_digest(path, tensor_hashes), weight_files(folder))
        hashes = " ".join(shards).split()
    matrices = {each for each in hashes if each.startswith("2:")}
    return digest_of(sorted([*matrices, *(each for each in hashes if each not in matrices)]))


def update_metadata(model: PinnedModel) -> dict[str, str]:
    return {_RECORD: json.dumps(lineage_of(model.folder, model.updates)._asdict())}


def record_merge(merged: Path, source: Path, updates: list[Path]) -> None:
    (merged / f"{_RECORD}.json").write_text(json.dumps(lineage_of(source, updates)._asdict()))


def is_updated(model: PinnedModel) -> bool:
    """Whether the model has an update on it, or a record that one was merged into it."""
    return bool(model.updates) or (model.is_local and (model.folder / f"{_RECORD}.json").exists())


def check_lineage(folder: Path, update: Path) -> None:
    record = read_json(folder / f"{_RECORD}.json")
    merged_from = Lineage(
        record.get("weights", []), record.get("updates", []), record.get("digest")
    )
    if folder_digest(update) in merged_from.updates:
        raise InputError(f"it already holds the update in {update}")
    made_for = _made_for(update)
    if made_for and not made_for.is_same(
        merged_from if made_for.updates else lineage_of(folder, [])
    ):
        raise InputError(f"the update in {update} was made for other weights")


def check_adapter_beside(folder: Path, updates: list[Path]) -> None:
    """Raise if a PEFT adapter stored beside full weights would be applied twice, or ignored. It
    counts as already merged unless the weights equal its base model's."""
    base = read_json(folder / ADAPTER_CONFIG).get("base_model_name_or_path")
    if not base:
        return
    with suppress(ValueError):  # `base` is not a valid hub id.
        if isinstance(cached := try_to_load_from_cache(base, "config.json"), str):
            base = Path(cached).parent
    if not has_weights(Path(base)):
        return
    if _weights_digest(Path(base)) != _weights_digest(folder):
        if folder in updates:
            raise InputError("its weights already hold the adapter beside them")
    elif not updates:
        raise InputError(
            "its folder holds both an adapter and that adapter's base: to apply the adapter, give "
            "the folder as `update` too; to measure the weights alone, move the adapter away"
        )


def _made_for(update: Path) -> Lineage | None:
    record = read_metadata(update).get(_RECORD)
    recorded = Lineage(**json.loads(record)) if record else None
    if recorded and recorded.digest:
        return recorded
    # An older update has no hash of its base weights, so look them up in its run folder's plan.
    with suppress(InputError, KeyError):
        model = Store(update.parent.parent).model_of(update.name)
        model.check_unchanged()
        if has_weights(model.folder):
            return lineage_of(model.folder, model.updates)
    return recorded
