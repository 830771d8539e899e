"""Memory estimates for each kind of work. Needs no torch and no weights.

tests/core/test_memory.py checks these estimates against counted peaks, backward passes included.
"""

from collections.abc import Sequence
from typing import NamedTuple

from whatyear.core.models.shape import BYTES, CPU_BATCH_TOKENS, Device, Shape

# The memory budget for the ROME and MEMIT key covariances summed in one pass over the text.
COVARIANCE_BYTES = 2**33
# Training all weights keeps each in fp32, with its gradient and Adam's two moments.
TRAINED_WEIGHT_BYTES = 16
# The smallest batch worth running on a GPU, and the one that a CPU always uses.
_BATCH_TOKENS = {"cuda": 256, "cpu": CPU_BATCH_TOKENS}
# Fixed overhead in bytes. On a GPU: the CUDA context, fragmentation and one converted matrix. On a
# CPU: the libraries, oneDNN's kernels, and what the allocator keeps for reuse.
OVERHEAD = {"cuda": 3 * 2**30, "cpu": 2 * 2**30}
# On a CPU, training keeps fp32 activations, and their changing sizes fragment the heap. The factor
# is fitted to the peak resident memory of `set-year` and `clock` on a 135M model.
_EXTRA_FACTOR = {"cuda": 1.0, "cpu": 2.5}
# DAS caches the prompts of all years, and reruns each from the intervened token on.
_DAS_CACHED_TOKENS, _TOKENS_FROM_YEAR_ON = 1400, 2
# Tokens in a small ROME or MEMIT batch (about 16 edits); larger ones are halved until they fit.
_EDITING_TOKENS = 200


class Memory(NamedTuple):
    """What a task needs, beyond the weights as they are loaded."""

    # Split across a worker's GPUs, as the layers are.
    extra_bytes: int = 0
    # Bytes that every GPU needs however many share the work, as for layers that FSDP gathers. Used
    # if their total over several GPUs exceeds `extra_bytes`.
    bytes_per_gpu: int = 0
    # Bytes per parameter in training; used if that is more than a loaded weight takes.
    bytes_per_weight: int = 0

    def total(self, shape: Shape, device: Device, loaded_as: str, gpus: int = 1) -> int:
        weights = shape.parameters * max(BYTES[loaded_as], self.bytes_per_weight)
        inference = _BATCH_TOKENS[device] * shape.bytes_per_batch_token()
        # Take the maximum: a task never trains and infers at once, and frees its cache in between.
        extra = int(_EXTRA_FACTOR[device] * self.extra_bytes)
        working = max(inference, extra, (gpus > 1) * gpus * self.bytes_per_gpu)
        return weights + working + max(1, gpus) * OVERHEAD[device]


def das_bytes(shape: Shape, positions: Sequence[int], pairs: int) -> int:
    """Memory for a DAS step on `pairs` at each position, counted from the year's last token."""
    tails = sum(max(1, _TOKENS_FROM_YEAR_ON - position) for position in positions)
    tokens = pairs * tails
    # Attention keeps the keys and values that each token fetched, from about four positions.
    fetched = 4 * tokens * shape.cached_bytes(linear_bytes=0)
    cached = _DAS_CACHED_TOKENS * shape.cached_bytes()
    return tokens * shape.layers * _float32_activations(shape) + fetched + cached


def editing_bytes(shape: Shape) -> int:
    """Peak bytes of ROME or MEMIT: optimising z, the Cholesky solve or summing key covariances."""
    optimising = _EDITING_TOKENS * (shape.layers * _float32_activations(shape) + _logits(shape))
    covariances = min(COVARIANCE_BYTES, 4 * shape.mlp**2 * shape.layers)
    return max(optimising, 2 * 8 * shape.mlp**2, covariances)


def tuning_bytes(shape: Shape, tokens: int, rank: int) -> int:
    """Bytes for a step of LoRA training in bf16, with all activations kept."""
    per_token = shape.layers * _mixed_activations(shape) + 5 * shape.vocabulary
    return tokens * per_token + TRAINED_WEIGHT_BYTES * adapter_parameters(shape, rank)


def sft_memory(shape: Shape, device: Device, tokens: int, rank: int | None) -> Memory:
    """Memory to fine-tune a micro-batch: gradient checkpointing on a GPU, plain fp32 on a CPU."""
    if device == "cuda":
        kept = tokens * (4 * shape.hidden * shape.layers + _mixed_activations(shape))
        logits = 5 * shape.vocabulary * tokens
    else:
        kept, logits = tokens * shape.layers * _float32_activations(shape), tokens * _logits(shape)
    if rank:
        return Memory(kept + logits + TRAINED_WEIGHT_BYTES * adapter_parameters(shape, rank))
    head, layer = 4 * shape.vocabulary * shape.hidden, 4 * shape.layer_parameters // shape.layers
    # Tied embeddings hold three copies: two gradients, and their sum.
    at_the_loss, at_the_embedding = kept + logits + 3 * head // 2, (3 if shape.tied else 1) * head
    # Under FSDP each rank also gathers the embeddings, the head and a few layers, in fp32.
    gathered = 4 * (shape.parameters - shape.layer_parameters) + layer
    sharded = gathered + max(at_the_loss + layer, kept + head + 4 * layer, at_the_embedding)
    return Memory(max(at_the_loss - head, at_the_embedding), sharded, TRAINED_WEIGHT_BYTES)


def adapter_parameters(shape: Shape, rank: int) -> int:
    return rank * shape.layers * (11 * shape.hidden + 3 * shape.mlp)


def _float32_activations(shape: Shape) -> int:
    """The activation bytes that one layer saves per token for the backward pass."""
    return 40 * shape.hidden + 16 * shape.mlp


def _mixed_activations(shape: Shape) -> int:
    """Activation bytes per layer and token under autocast; residuals and norms stay in fp32."""
    return 40 * shape.hidden + 8 * shape.mlp


def _logits(shape: Shape) -> int:
    """Bytes for one token's logits, log-probabilities and their gradient, in fp32."""
    return 3 * 4 * shape.vocabulary
