"""Distributed checkpoints of a fine-tuning run, resumable with any number of processes."""

import json
import shutil
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from torch import distributed, nn
from torch.distributed.checkpoint.default_planner import DefaultLoadPlanner
from torch.distributed.checkpoint.state_dict import StateDictOptions, get_state_dict, set_state_dict
from torch.distributed.checkpoint.state_dict_loader import load
from torch.distributed.checkpoint.state_dict_saver import save
from torch.optim import Optimizer

from whatyear.core.integrity import hash_file

_TRAINED_ONLY = StateDictOptions(ignore_frozen_params=True, strict=False)
# Holds the hash of each of a checkpoint's other files, and is written last.
_MARK = "whole"


def rank_and_size() -> tuple[int, int]:
    if distributed.is_initialized():
        return distributed.get_rank(), distributed.get_world_size()
    return 0, 1


def save_checkpoint(model: nn.Module, optimiser: Optimizer, folder: Path, steps: int) -> None:
    step_folder = folder / f"step-{steps}"
    with _state(model, optimiser) as state:
        save(state, checkpoint_id=step_folder)
    hashes = _hashes(step_folder)
    if rank_and_size()[0] == 0:
        (step_folder / _MARK).write_text(json.dumps(hashes))
        for other in set(folder.glob("step-*")) - {step_folder}:
            shutil.rmtree(other)


def load_checkpoint(model: nn.Module, optimiser: Optimizer, folder: Path) -> int:
    """Load the latest complete checkpoint, if any, and return how many steps it has done."""
    marks = filter(_is_whole, sorted(folder.glob(f"step-*/{_MARK}")))
    if steps := max((int(mark.parent.name.removeprefix("step-")) for mark in marks), default=0):
        with _state(model, optimiser) as state:
            # A weight that gets no gradient from text has no optimiser state.
            planner = DefaultLoadPlanner(allow_partial_load=True)
            load(state, checkpoint_id=folder / f"step-{steps}", planner=planner)
        set_state_dict(model, optimiser, **state, options=_TRAINED_ONLY)
    return steps


def _is_whole(mark: Path) -> bool:
    hashes = _hashes(mark.parent)
    try:
        return bool(json.loads(mark.read_bytes()) == hashes)
    except ValueError:
        return False


def _hashes(folder: Path) -> dict[str, str]:
    """A 27B model's checkpoint has over 300 GB, so each process hashes its share of the files."""
    rank, size = rank_and_size()
    files = sorted(path for path in folder.iterdir() if path.name != _MARK)
    shares = [{path.name: hash_file(path) for path in files[rank::size]}] * size
    if size > 1:
        distributed.all_gather_object(shares, shares[rank])
    return {name: digest for share in shares for name, digest in share.items()}


@contextmanager
def _state(model: nn.Module, optimiser: Optimizer) -> Iterator[dict[str, Any]]:
    weights, moments = get_state_dict(model, optimiser, options=_TRAINED_ONLY)
    # torch warns when it saves or loads in a single process.
    with warnings.catch_warnings(action="ignore", category=UserWarning):
        yield {"model_state_dict": weights, "optim_state_dict": moments}
