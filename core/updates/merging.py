"""Write a model with its updates applied, as a folder that transformers and vLLM load.

The original model's files are copied with the changed tensors put in, so that whatever a text-only
load leaves out, such as a vision tower, is kept.
"""

import json
import shutil
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import torch

from whatyear.core.errors import InputError
from whatyear.core.models.checkpoint import as_stored, read_shard, write_shard
from whatyear.core.models.deltas import apply_update, merge_terms
from whatyear.core.models.files import (
    ADAPTER_CONFIG,
    TEMPLATE_FILE,
    description_files,
    read_json,
    weight_files,
)
from whatyear.core.models.loading import load_model, load_update
from whatyear.core.models.shape import Dtype


def write_model(
    source: Path,
    updates: Sequence[Path],
    dtype: Dtype,
    out: Path,
    *,
    tokenizer: Path | None = None,
    trust_remote_code: bool = False,
) -> None:
    model = load_model(source, "cpu", "stored", trust_remote_code=trust_remote_code)
    if getattr(model, "is_quantized", False):
        raise InputError("a quantised model cannot be merged: use the adapter on its own")
    shards = [read_shard(path) for path in weight_files(source)]
    stored_names = {name for shard in shards for name in shard}
    parameters = dict(model.named_parameters(remove_duplicate=False))
    changed = set()
    for folder in updates:
        apply_update(model, update := load_update(model, folder))
        if len(set(model.parameters())) != len(set(parameters.values())):
            raise InputError("an update that parts the head from the embeddings cannot be merged")
        for owner, _, part in (name.rpartition(".") for name in update):
            changed.add(parameters[f"{owner}.{'weight' if part in ('up', 'down') else part}"])
    merge_terms(model)
    new = as_stored(model, {name: p.data for name, p in parameters.items() if p in changed})
    if new and not new.keys() & stored_names:
        raise InputError(f"its files hold no tensor named {min(new)}")

    out.mkdir(parents=True)
    shard_of: dict[str, str] = {}
    for number, shard in enumerate(shards, start=1):
        suffix = f"-{number:05}-of-{len(shards):05}" if len(shards) > 1 else ""
        tensors = {name: _cast(new.get(name, old), old, dtype) for name, old in shard.items()}
        write_shard(out / f"model{suffix}.safetensors", tensors, {"format": "pt"})
        shard_of |= dict.fromkeys(tensors, f"model{suffix}.safetensors")
    if len(shards) > 1:
        _write_json(out / "model.safetensors.index.json", {"metadata": {}, "weight_map": shard_of})

    # vLLM looks for the processor's settings beside a multimodal model.
    for path in (*description_files(source), *source.glob("*processor_config.json")):
        if path.name == ADAPTER_CONFIG:  # Left over from an adapter that is already merged.
            continue
        (copy := out / path.relative_to(source)).parent.mkdir(exist_ok=True)
        shutil.copyfile(path, copy)
    for path in description_files(tokenizer) if tokenizer else ():
        if path.name not in ("config.json", "generation_config.json", ADAPTER_CONFIG):
            shutil.copyfile(path, out / path.name)
    for template in filter(Path.exists, (update / TEMPLATE_FILE for update in updates)):
        shutil.copyfile(template, out / TEMPLATE_FILE)
    if dtype != "stored":
        _write_json(out / "config.json", _with_dtype(read_json(out / "config.json"), dtype))


def _cast(tensor: torch.Tensor, stored: torch.Tensor, dtype: Dtype) -> torch.Tensor:
    keeps_its_dtype = dtype == "stored" or not stored.is_floating_point()
    cast = tensor.to(stored.dtype if keeps_its_dtype else getattr(torch, dtype), copy=True)
    return cast.contiguous()


def _with_dtype(config: dict[str, Any], dtype: str) -> dict[str, Any]:
    outer = {name: value for name, value in config.items() if name != "torch_dtype"}
    inner = {
        name: _with_dtype(value, dtype)
        for name, value in config.items()
        if name.endswith("_config") and isinstance(value, dict) and "model_type" in value
    }
    return outer | inner | {"dtype": dtype}


def _write_json(path: Path, content: dict[str, Any]) -> None:
    path.write_text(json.dumps(content, indent=2) + "\n")
