"""The vLLM backend. Each model is verified against plain forward passes when it loads."""

import gc
from typing import TYPE_CHECKING

from whatyear.core.engine.backends.backend import Backend, LoadRequest
from whatyear.core.models.files import stored_dtype
from whatyear.core.models.shape import loaded_dtype

if TYPE_CHECKING:
    from whatyear.core.engine.language_model import LanguageModel

# In nats. A larger error cannot be bf16 rounding: vLLM has loaded the model wrongly.
_BFLOAT16_TOLERANCE = 2.0
# A safety factor: the engine's error bound is this multiple of the largest rounding error seen.
_NOISE_HEADROOM = 3.0


class VllmBackend(Backend):
    name = "vllm"
    package = "vllm"
    takes_options = True
    frees_memory = False
    splits_heads = True

    def load(self, request: LoadRequest) -> "LanguageModel":
        import torch

        from whatyear.core.engine.language_model import LanguageModel
        from whatyear.core.engine.reference import plain_reference, sample_prompts
        from whatyear.core.engine.vllm_engine import VllmEngine
        from whatyear.core.models.loading import load_formatter, load_model, prompt_limit

        folder, trusted = request.folder, request.trust_remote_code
        model = load_model(
            folder, request.device, request.dtype, gpus=request.gpus, trust_remote_code=trusted
        )
        formatter = load_formatter(
            request.tokenizer or folder,
            model,
            chat=request.chat,
            separator=request.separator,
            trust_remote_code=trusted,
        )
        reference, positions = (
            plain_reference(model, sample_prompts(formatter)),
            prompt_limit(model),
        )
        del model
        gc.collect()
        torch.cuda.empty_cache()

        gpus = len(request.gpus) if request.device == "cuda" else 0
        dtype = loaded_dtype(request.dtype, stored_dtype(folder))
        options = {**request.options, "trust_remote_code": trusted}
        engine = VllmEngine(folder, dtype, gpus, positions, options)
        if dtype == "float32":
            return LanguageModel(engine, formatter, reference.check(engine))
        error = reference.check(engine, _BFLOAT16_TOLERANCE)
        engine.noise = _NOISE_HEADROOM * error
        return LanguageModel(engine, formatter, error)
