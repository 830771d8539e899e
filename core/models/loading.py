"""Load a causal LM from a folder, whole or not at all."""

import ctypes
import sys
from pathlib import Path
from typing import Any

import torch
import transformers
from transformers import (
    AutoModelForCausalLM,
    AutoTokenizer,
    PreTrainedModel,
    PreTrainedTokenizerBase,
)

from whatyear.core.errors import InputError, first_line
from whatyear.core.models.linear import speed_up_products
from whatyear.core.models.shape import Device, Dtype

_M_TRIM_THRESHOLD, _M_MMAP_THRESHOLD = -1, -3


def keep_freed_memory() -> None:
    """glibc would hand each layer's activations back to the system, and fault them in again."""
    if sys.platform == "linux":
        ctypes.CDLL(None).mallopt(_M_TRIM_THRESHOLD, 2**30)
        ctypes.CDLL(None).mallopt(_M_MMAP_THRESHOLD, 2**25)


def load_tokenizer(folder: Path, *, trust_remote_code: bool = False) -> PreTrainedTokenizerBase:
    try:
        tokenizer: PreTrainedTokenizerBase = AutoTokenizer.from_pretrained(
            folder, trust_remote_code=trust_remote_code
        )
    except Exception as error:
        raise InputError(f"its tokenizer does not load: {first_line(error)}") from error
    # Without its files, transformers builds an empty tokenizer and says nothing.
    if "2024" not in tokenizer.decode(tokenizer.encode("In 2024 there")):
        raise InputError("its tokenizer files are missing, or the tokenizer cannot spell a year")
    return tokenizer


def load_model(
    folder: Path, device: Device, dtype: Dtype, *, trust_remote_code: bool = False
) -> PreTrainedModel:
    """Load onto the CPU, or spread over every GPU that this process can see."""
    if device == "cpu":
        keep_freed_memory()
        speed_up_products(model := _load(folder, dtype, trust_remote_code))
        return model
    if not torch.cuda.is_available():
        raise InputError("the run is planned for CUDA, but this worker sees no GPU")
    torch.backends.cudnn.allow_tf32 = False  # Rescoring needs true fp32 convolutions.
    free = {gpu: torch.cuda.mem_get_info(gpu)[0] for gpu in range(torch.cuda.device_count())}
    placement = {"device_map": "balanced", "max_memory": free} if 1 in free else {"device_map": 0}
    model = _load(folder, dtype, trust_remote_code, **placement)
    if any(parameter.device.type != "cuda" for parameter in model.parameters()):
        raise InputError(f"it does not fit on its {len(free)} GPUs: raise gpus_per_worker")
    return model


def load_outline(folder: Path, *, trust_remote_code: bool = False) -> PreTrainedModel:
    """Check the checkpoint against its architecture without holding the weights in memory."""
    return _load(folder, "float32", trust_remote_code, device_map="meta")


def _load(folder: Path, dtype: Dtype, trust_remote_code: bool, **placement: Any) -> PreTrainedModel:
    transformers.logging.disable_progress_bar()
    transformers.logging.set_verbosity_error()
    try:
        loaded: Any = AutoModelForCausalLM.from_pretrained(
            folder,
            dtype=getattr(torch, dtype),
            trust_remote_code=trust_remote_code,
            use_kernels=False,  # Hub kernels are remote code, and differ from machine to machine.
            output_loading_info=True,
            ignore_mismatched_sizes=True,  # So that they are reported below, by name.
            **placement,
        )
    except (torch.OutOfMemoryError, MemoryError):
        raise
    except Exception as error:
        if "trust_remote_code" in str(error):
            raise InputError("it needs its own code: set trust_remote_code to run it") from error
        raise InputError(f"it does not load as a causal LM: {first_line(error)}") from error
    model: PreTrainedModel = loaded[0]
    if missing := sorted(loaded[1]["missing_keys"]):
        raise InputError(f"{len(missing)} of its weights are missing, such as {missing[0]}")
    if misshapen := sorted(name for name, *_ in loaded[1]["mismatched_keys"]):
        raise InputError(f"its weights do not match its config, such as {misshapen[0]}")
    # Gemma's embedding scale is a constant, not a weight: fp32 arithmetic needs it unrounded.
    embedding: Any = model.get_input_embeddings()
    if hasattr(embedding, "scalar_embed_scale"):
        scale = embedding.scalar_embed_scale
        embedding.embed_scale = torch.tensor(scale, device=embedding.weight.device)
    model.eval().requires_grad_(False)
    return model
