"""Read and write a checkpoint's tensors directly, without loading the model."""

from collections.abc import Iterator, Mapping
from hashlib import sha256
from pathlib import Path

import torch
from safetensors.torch import load_file, save_file
from torch import Tensor
from transformers import PreTrainedModel

from whatyear.core.models.files import NOT_FOR_TEXT, weight_files
from whatyear.core.models.internals import in_checkpoint_layout

_SAMPLED_ELEMENTS = 16384
_HASHED_AT_ONCE = 2**24


def read_shard(path: Path) -> dict[str, Tensor]:
    """Memory-map one weight file, so that only the tensors that are used are read."""
    if path.suffix == ".safetensors":
        return load_file(path)
    with path.open("rb") as file:
        is_zip = file.read(2) == b"PK"  # The older format cannot be mapped.
    tensors: dict[str, Tensor] = torch.load(path, "cpu", weights_only=True, mmap=is_zip)
    return tensors


def write_shard(path: Path, tensors: dict[str, Tensor], metadata: dict[str, str] | None) -> None:
    save_file(tensors, path, metadata)
    # safetensors creates owner-only files; use the folder's permissions, since labs share folders.
    path.chmod(path.parent.stat().st_mode & 0o666)


def stored_tensors(folder: Path) -> Iterator[tuple[str, Tensor]]:
    for path in weight_files(folder):
        yield from read_shard(path).items()


def as_stored(model: PreTrainedModel, tensors: Mapping[str, Tensor]) -> dict[str, Tensor]:
    """The tensors under the names, and in the layout, that the model's checkpoint files use."""
    stored = in_checkpoint_layout(model, tensors)
    # Some checkpoints, such as GPT-2's, omit the base model's prefix, so return both names.
    prefix = f"{model.base_model_prefix}."
    return {name.removeprefix(prefix): tensor for name, tensor in stored.items()} | stored


def restore_wider_tensors(model: PreTrainedModel, folder: Path) -> None:
    """Restore the fp32 tensors of a bf16 checkpoint, like Qwen-3.5's, which loading rounds."""
    wider = {
        name: tensor
        for name, tensor in stored_tensors(folder)
        if tensor.dtype in (torch.float32, torch.float16)
    }
    if not wider:
        return
    loaded = model.state_dict(keep_vars=True)
    # `as_stored` keeps each tensor's identity, so meta tensors reveal how the names map.
    placeholders = {
        name: torch.empty_like(tensor, device="meta") for name, tensor in loaded.items()
    }
    parameter_of = {id(placeholder): loaded[name] for name, placeholder in placeholders.items()}
    for name, placeholder in as_stored(model, placeholders).items():
        if name in wider and (tensor := parameter_of.get(id(placeholder))) is not None:
            tensor.data = wider[name].to(tensor.device, torch.float32, copy=True)


def tensor_hashes(shard: Path) -> str:
    """`<dimensions>:<hash>` for each tensor of the language model, joined by spaces. A hash
    survives renaming and a change between fp32 and bf16."""
    return " ".join(
        f"{tensor.dim()}:{_hash(tensor)}"
        for name, tensor in read_shard(shard).items()
        if not NOT_FOR_TEXT.search(name)
    )


def sampled_fingerprint(folder: Path) -> set[str]:
    """Hash the start of each matrix, as whatyear 0.1.0 did to identify an update's base model."""
    return {
        _hash(tensor.flatten()[:_SAMPLED_ELEMENTS])[:10]
        for _, tensor in stored_tensors(folder)
        if tensor.dim() == 2 and tensor.is_floating_point()
    }


def _hash(tensor: Tensor) -> str:
    digest = sha256()
    for piece in tensor.flatten().split(_HASHED_AT_ONCE):
        rounded = piece.bfloat16() if piece.is_floating_point() else piece
        digest.update(rounded.contiguous().view(torch.uint8).numpy().data)
    return digest.hexdigest()
