"""Load a causal LM from a folder, and raise on missing, mismatched or unused weights."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any, cast

import torch
import transformers
from torch import Tensor
from transformers import (
    AutoConfig,
    AutoModelForCausalLM,
    AutoModelForImageTextToText,
    AutoTokenizer,
    PreTrainedModel,
    PreTrainedTokenizerBase,
)
from transformers.quantizers.auto import AutoHfQuantizer

from whatyear.core.errors import InputError, first_line
from whatyear.core.models.arithmetic import compute_in_float32
from whatyear.core.models.checkpoint import restore_wider_tensors
from whatyear.core.models.deltas import Update, read_update
from whatyear.core.models.devices import require_cuda
from whatyear.core.models.files import (
    NOT_FOR_TEXT,
    TEMPLATE_FILE,
    UPDATE_FILE,
    is_quantised,
    read_json,
    stored_dtype,
    without_adapter,
)
from whatyear.core.models.formatter import ChatFormatter
from whatyear.core.models.internals import cause_of_failed_load
from whatyear.core.models.shape import Device, Dtype, loaded_dtype
from whatyear.core.process import model_work
from whatyear.core.tokens import MAX_PROMPT_TOKENS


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
    # A multimodal model may keep the chat template with its processor.
    if not tokenizer.chat_template:
        tokenizer.chat_template = read_json(folder / "chat_template.json").get("chat_template")
    return tokenizer


def load_formatter(
    folder: Path,
    model: PreTrainedModel,
    updates: Sequence[Path] = (),
    *,
    chat: bool,
    separator: str = "\n",
    trust_remote_code: bool = False,
) -> ChatFormatter:
    """Load the tokenizer in `folder` as a prompt formatter, with any chat template of `updates`."""
    tokenizer = load_tokenizer(folder, trust_remote_code=trust_remote_code)
    for template in (update / TEMPLATE_FILE for update in updates):
        if template.exists():  # The update made a chat model of a base model.
            tokenizer.chat_template = template.read_text("utf-8")
            chat = chat or (template.parent / UPDATE_FILE).exists()
    return formatter_for(model, tokenizer, chat=chat, separator=separator)


def formatter_for(
    model: PreTrainedModel, tokenizer: PreTrainedTokenizerBase, *, chat: bool, separator: str
) -> ChatFormatter:
    # peft may make `weight` a property.
    rows = len(cast(Tensor, model.get_input_embeddings().weight))
    if max(tokenizer.encode("In 2024 there was")) >= rows:
        raise InputError(f"its tokenizer is another model's: the model knows only {rows:,} tokens")
    ends = model.generation_config.eos_token_id if model.generation_config else None
    ends = [ends] if isinstance(ends, int) else ends or []
    return ChatFormatter(tokenizer, chat=chat, end_tokens=ends, separator=separator)


def load_update(model: PreTrainedModel, folder: Path) -> Update:
    """Read whatyear's update file, or else a PEFT adapter."""
    if (folder / UPDATE_FILE).exists():
        return read_update(folder)
    from whatyear.core.models.adapters import read_adapter

    return read_adapter(model, folder)


def prompt_limit(model: PreTrainedModel) -> int:
    positions = getattr(model.config.get_text_config(), "max_position_embeddings", None)
    return min(MAX_PROMPT_TOKENS, positions or MAX_PROMPT_TOKENS)


def load_model(
    folder: Path,
    device: Device,
    dtype: Dtype,
    *,
    gpus: Sequence[int] = (0,),
    trust_remote_code: bool = False,
) -> PreTrainedModel:
    """Load onto the CPU, or split across `gpus`. The model computes in fp32 for any `dtype`."""
    held_as = loaded_dtype(dtype, stored_dtype(folder))
    if device == "cpu":
        model = _load(folder, held_as, trust_remote_code)
    else:
        model = _load_on_gpus(folder, held_as, gpus, trust_remote_code)
    if dtype == "stored" and held_as == "bfloat16":
        restore_wider_tensors(model, folder)
    compute_in_float32(model)
    return model


def load_outline(folder: Path, *, trust_remote_code: bool = False) -> PreTrainedModel:
    """Load on the meta device, to check the checkpoint without holding its weights in memory."""
    if is_quantised(folder):
        return _quantised_outline(folder, trust_remote_code)
    return _load(folder, "float32", trust_remote_code, device_map="meta")


def _quantised_outline(folder: Path, trust_remote_code: bool) -> PreTrainedModel:
    """Quantised weights cannot load on the meta device, so check only the quantiser's setup."""
    try:
        config = AutoConfig.from_pretrained(folder, trust_remote_code=trust_remote_code)
        quantiser = AutoHfQuantizer.from_config(config.quantization_config, pre_quantized=True)
        quantiser.validate_environment(device_map=None, weights_only=True)
        with torch.device("meta"):
            outline: PreTrainedModel = _auto_class(folder, trust_remote_code).from_config(
                config, trust_remote_code=trust_remote_code
            )
    except Exception as error:
        raise InputError(f"it is quantised, and does not load: {first_line(error)}") from error
    return outline


def _load_on_gpus(
    folder: Path, dtype: str, gpus: Sequence[int], trust_remote_code: bool
) -> PreTrainedModel:
    require_cuda()
    free = {gpu: torch.cuda.mem_get_info(gpu)[0] for gpu in gpus}
    placement = (
        {"device_map": "balanced", "max_memory": free} if gpus[1:] else {"device_map": gpus[0]}
    )
    model = _load(folder, dtype, trust_remote_code, **placement)
    if any(parameter.device.type != "cuda" for parameter in model.parameters()):
        raise InputError(f"it does not fit on its {len(free)} GPUs: raise gpus_per_worker")
    return model


@model_work()
def _load(folder: Path, dtype: str, trust_remote_code: bool, **placement: Any) -> PreTrainedModel:
    try:
        with without_adapter(folder) as plain:
            model, report = _auto_class(folder, trust_remote_code).from_pretrained(
                plain,
                dtype=getattr(torch, dtype),
                trust_remote_code=trust_remote_code,
                use_kernels=False,  # Hub kernels are remote code, and differ between machines.
                output_loading_info=True,
                ignore_mismatched_sizes=True,  # So that they are reported below, by name.
                **placement,
            )
    except (torch.OutOfMemoryError, MemoryError):
        raise
    except Exception as error:
        if "trust_remote_code" in str(error):
            raise InputError("it needs its own code: set trust_remote_code to run it") from error
        cause = cause_of_failed_load(error)
        raise InputError(f"it does not load as a causal LM: {cause}") from error
    if missing := sorted(report["missing_keys"]):
        raise InputError(f"{len(missing)} of its weights are missing, such as {missing[0]}")
    if misshapen := sorted(name for name, *_ in report["mismatched_keys"]):
        raise InputError(f"its weights do not match its config, such as {misshapen[0]}")
    if unused := sorted(n for n in report["unexpected_keys"] if not NOT_FOR_TEXT.search(n)):
        raise InputError(f"its config has no use for {len(unused)} weights, such as {unused[0]}")
    frozen: PreTrainedModel = model.eval().requires_grad_(False)
    return frozen


def _auto_class(folder: Path, trust_remote_code: bool) -> Any:
    """Some multimodal models, such as Mistral3, have no class for text alone."""
    config = type(AutoConfig.from_pretrained(folder, trust_remote_code=trust_remote_code))
    is_multimodal_only = (
        config not in transformers.MODEL_FOR_CAUSAL_LM_MAPPING
        and config in transformers.MODEL_FOR_IMAGE_TEXT_TO_TEXT_MAPPING
    )
    return AutoModelForImageTextToText if is_multimodal_only else AutoModelForCausalLM
