"""How much memory, how many GPUs and how long, from a model's shape alone."""

import os
from dataclasses import dataclass
from functools import partial
from math import ceil

from whatyear.core.engine.backends import BACKENDS
from whatyear.core.errors import InputError
from whatyear.core.models.memory import Memory
from whatyear.core.models.shape import BYTES, Device, Dtype, loaded_dtype
from whatyear.jobs.config.schema import Config
from whatyear.jobs.sources.models import ModelFacts, naming_model
from whatyear.jobs.tasks.task import DataTask, Task

GIB = 2**30
# Effective FLOP/s, counting each matmul once. On an H100, fp32 accuracy really takes two bf16
# matmuls for a bf16 weight matrix, and three for an fp32 one.
_FLOPS = {("cuda", "bfloat16"): 2e14, ("cuda", "float32"): 1.3e14, ("cpu", "float32"): 2.5e11}
_MOST_GPUS = 1024
_LOAD_BYTES_PER_SECOND = 5e8
_COUNTED_BYTES_PER_SECOND = 3e7
# On a GPU, a small forward pass is bound by kernel launches, at 1.5 ms a layer. A unit makes about
# `_SMALL_PASSES` of them.
_SECONDS_PER_LAYER_AND_PASS, _SMALL_PASSES = 1.5e-3, 20


@dataclass(frozen=True)
class Hardware:
    nodes: int = 1
    gpus_per_node: int = 0
    gpu_bytes: int = 0
    # Host memory per node; 0 if unknown.
    memory_bytes: int = 0

    def worker_capacity(self, gpus: int) -> int:
        """How many workers of that size fit; a worker never spans nodes."""
        return self.nodes * (self.gpus_per_node // gpus)


def cpu_count() -> int:
    """The cores this process may use, which under a scheduler are not all the node's."""
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def local_hardware() -> Hardware:
    from whatyear.core.models.devices import gpu_sizes

    sizes = gpu_sizes()
    return Hardware(gpus_per_node=len(sizes), gpu_bytes=min(sizes, default=0))


def hardware_for(device: str, gpu: int | None = None) -> Hardware:
    """This machine's hardware, limited to the device that the run may use."""
    if gpu is not None:
        from whatyear.core.models.devices import gpu_sizes

        if gpu >= len(sizes := gpu_sizes()):
            raise InputError(f"there is no cuda:{gpu}: torch sees {len(sizes)} GPUs")
        return Hardware(gpus_per_node=1, gpu_bytes=sizes[gpu])
    if device != "cpu":
        return local_hardware()
    import psutil

    return Hardware(memory_bytes=psutil.virtual_memory().total)


def weight_bytes(model: ModelFacts, dtype: Dtype) -> int:
    return model.shape.parameters * BYTES[loaded_dtype(dtype, model.stored_as)]


def memory_needed(
    model: ModelFacts, device: Device, dtype: Dtype, memory: Memory, gpus: int = 1
) -> int:
    return memory.total(model.shape, device, loaded_dtype(dtype, model.stored_as), gpus)


def gpus_per_worker(
    model: ModelFacts,
    memory: Memory,
    config: Config,
    device: Device,
    dtype: Dtype,
    hardware: Hardware,
) -> int:
    """The fewest GPUs that hold the model, or the config's number; refuses what cannot fit."""
    if not BACKENDS[config.backend].reads_checkpoint or (
        device == "cpu" and not hardware.gpus_per_node
    ):
        return 0
    with naming_model(model.name):
        if not hardware.gpus_per_node:
            raise InputError("the run is for CUDA, but there is no GPU; set device=cpu")
        needed, fewest = partial(memory_needed, model, device, dtype, memory), 1
        while device == "cuda" and needed(fewest) > fewest * hardware.gpu_bytes:
            if (fewest := fewest + 1) > _MOST_GPUS:
                raise InputError(
                    f"no number of GPUs of {hardware.gpu_bytes / GIB:.0f} GiB holds it"
                )
        if BACKENDS[config.backend].splits_heads:
            heads = model.shape.heads
            fewest = next((n for n in range(fewest, heads + 1) if heads % n == 0), fewest)
            if heads % (config.gpus_per_worker or 1):
                raise InputError(
                    f"under {config.backend}, gpus_per_worker must divide its {heads} heads"
                )
        gpus = config.gpus_per_worker or fewest
        need = (
            f"it needs {needed(fewest) / GIB:.0f} GiB in {loaded_dtype(dtype, model.stored_as)}, "
            f"which takes {fewest} GPUs of {hardware.gpu_bytes / GIB:.0f} GiB"
        )
        if gpus < fewest:
            raise InputError(f"{need}, but gpus_per_worker is {gpus}")
        if gpus > hardware.gpus_per_node:
            reason = need if gpus == fewest else f"gpus_per_worker is {gpus}"
            raise InputError(f"{reason}, but a node has {hardware.gpus_per_node}")
    return gpus


def worker_count(config: Config, gpus: int, hardware: Hardware) -> int:
    """The number of workers to start, for models that need `gpus` GPUs each."""
    if not gpus:
        return config.workers or (
            hardware.nodes if BACKENDS[config.backend].reads_checkpoint else 1
        )
    fitting = hardware.worker_capacity(gpus)
    if config.workers and config.workers > hardware.nodes * hardware.gpus_per_node:
        raise InputError(
            f"workers is {config.workers}, but each needs a GPU of its own and there are only "
            f"{hardware.nodes * hardware.gpus_per_node}"
        )
    return min(config.workers or fitting, fitting)


def check_host_memory(model: ModelFacts, dtype: Dtype, workers: int, hardware: Hardware) -> None:
    """Raise if a node's RAM cannot hold one copy of the weights for each CPU worker."""
    per_node = ceil(workers / hardware.nodes)
    weights = per_node * weight_bytes(model, dtype)
    if 0 < hardware.memory_bytes < weights:
        raise InputError(
            f"model {model.name}: {per_node} workers need {weights / GIB:.0f} GiB of memory for "
            f"its weights in {dtype}, but a node has {hardware.memory_bytes / GIB:.0f} GiB"
        )


def estimated_seconds(model: ModelFacts | None, device: Device, dtype: Dtype, task: Task) -> float:
    """A rough estimate of one unit's time on one worker, before any timings are known."""
    if model is None:
        return (
            1 + (task.data_bytes() if isinstance(task, DataTask) else 0) / _COUNTED_BYTES_PER_SECOND
        )
    shape, tokens = model.shape, task.tokens(model.shape)
    if device == "cpu":
        return 2 * shape.parameters * tokens / _FLOPS[device, "float32"] + task.host_seconds()
    # Batched work units share their small forward passes, so add no kernel-launch time for them.
    launches = (
        0 if task.batch_name() else shape.layers * _SECONDS_PER_LAYER_AND_PASS * _SMALL_PASSES
    )
    return (
        2 * shape.parameters * tokens / _FLOPS[device, loaded_dtype(dtype, model.stored_as)]
        + launches
        + task.host_seconds()
    )


def load_seconds(model: ModelFacts) -> float:
    return model.stored_bytes / _LOAD_BYTES_PER_SECOND
