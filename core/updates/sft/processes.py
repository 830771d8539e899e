"""Fine-tune with one process per GPU. They rendezvous through a file and talk over loopback."""

import json
import os
import pickle
import sys
from collections.abc import Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from dataclasses import dataclass
from datetime import timedelta
from pathlib import Path
from subprocess import PIPE, Popen
from tempfile import TemporaryDirectory
from threading import Thread

import torch
from torch import distributed

from whatyear.core.engine.backends.backend import LoadRequest
from whatyear.core.errors import first_line
from whatyear.core.models.deltas import Update, apply_update, read_update, save_update
from whatyear.core.models.loading import load_model, load_update
from whatyear.core.process import configure_own_process, model_work
from whatyear.core.updates.settings import Log, Sft
from whatyear.core.updates.sft.examples import StoredExamples
from whatyear.core.updates.sft.trainer import fine_tune

_CURVE_MARK = b"curve "
# NCCL's default of 10 minutes is too short while one rank loads, saves or hashes a large model.
_TIMEOUT = timedelta(hours=3)


@dataclass(frozen=True)
class Training:
    request: LoadRequest
    examples: Path
    settings: Sft
    checkpoints: Path
    # True to train with FSDP, and false for DDP.
    is_sharded: bool


def fine_tune_in_processes(training: Training, log: Log) -> Update:
    count = len(training.request.gpus)
    environment = os.environ | {"GLOO_SOCKET_IFNAME": "lo", "NCCL_SOCKET_IFNAME": "lo"}
    environment["OMP_NUM_THREADS"] = str(max(1, torch.get_num_threads() // count))
    with TemporaryDirectory() as scratch, ThreadPoolExecutor(count) as pool, ExitStack() as running:
        Path(scratch, "training").write_bytes(pickle.dumps(training))
        processes = []
        for rank in range(count):
            command = [sys.executable, "-m", __name__, scratch, str(rank)]
            process = Popen(command, stdin=PIPE, stdout=None if rank else PIPE, env=environment)
            processes.append(running.enter_context(process))
            running.callback(process.kill)

        def watch(process: Popen[bytes]) -> None:
            """If this process fails, kill the others, which would otherwise wait for it forever."""
            for other in processes if process.wait() else ():
                other.kill()

        ends = [pool.submit(watch, process) for process in processes]
        for line in processes[0].stdout or ():
            if line.startswith(_CURVE_MARK):
                log(*json.loads(line.removeprefix(_CURVE_MARK)))
        for end in ends:
            end.result()
        if any(process.returncode for process in processes):
            causes = sorted(Path(scratch).glob("error-*"), key=lambda path: path.stat().st_mtime_ns)
            raise RuntimeError(causes[0].read_text() if causes else "a training process was killed")
    return read_update(training.checkpoints)


def _train(training: Training, scratch: Path, rank: int) -> None:
    def log(step: int, values: Mapping[str, float]) -> None:
        if rank == 0:
            print(_CURVE_MARK.decode() + json.dumps([step, values]), flush=True)

    request, gpu = training.request, training.request.gpus[rank]
    if request.device == "cuda":
        torch.cuda.set_device(gpu)
    distributed.init_process_group(
        "nccl" if request.device == "cuda" else "gloo",
        init_method=(scratch / "meeting").as_uri(),
        rank=rank,
        timeout=_TIMEOUT,
        world_size=len(request.gpus),
    )
    model = load_model(
        request.folder,
        "cpu" if training.is_sharded else request.device,
        request.dtype,
        gpus=[gpu],
        trust_remote_code=request.trust_remote_code,
    )
    for earlier in request.updates:
        apply_update(model, load_update(model, earlier))
    examples, shard_onto = StoredExamples(training.examples), None
    if training.is_sharded:
        shard_onto = request.device
    update = fine_tune(model, examples, training.settings, training.checkpoints, log, shard_onto)
    if rank == 0:
        save_update(update, training.checkpoints)
    distributed.barrier()


def _end_with_parent() -> None:
    os.read(sys.stdin.fileno(), 1)
    os._exit(1)


def main(scratch: Path, rank: int) -> None:
    Thread(target=_end_with_parent, daemon=True).start()
    configure_own_process()
    try:
        with model_work():
            _train(pickle.loads((scratch / "training").read_bytes()), scratch, rank)
    except Exception as error:
        (scratch / f"error-{rank}").write_text(f"{type(error).__name__}: {first_line(error)}")
        raise
    # torch's communication threads can abort an orderly exit, after all the work is done.
    os._exit(0)


if __name__ == "__main__":
    main(Path(sys.argv[1]), int(sys.argv[2]))
