"""The engine interface on vLLM, with tensor parallelism over the GPUs that this process sees."""

import os
from collections.abc import Mapping, Sequence
from itertools import count
from pathlib import Path
from typing import Any

from whatyear.core.engine.interface import Generation, IsFinished, Query, Sampling
from whatyear.core.tokens import Tokens

_ENVIRONMENT = {
    "VLLM_ENABLE_V1_MULTIPROCESSING": "0",
    "VLLM_WORKER_MULTIPROC_METHOD": "spawn",
    "VLLM_LOGGING_LEVEL": "WARNING",
    "VLLM_LOGGING_STREAM": "ext://sys.stderr",
    # A worker never spans nodes, so its processes need only the loopback interface.
    "VLLM_HOST_IP": "127.0.0.1",
    "GLOO_SOCKET_IFNAME": "lo",
    # FlashInfer's sampler is compiled at startup, and compute nodes seldom have nvcc.
    "VLLM_USE_FLASHINFER_SAMPLER": "0",
    # vLLM's fp32 attention is a Triton kernel, which would otherwise use TF32 matmuls.
    "TRITON_F32_DEFAULT": "ieee",
}
_MOST_TOKENS_READ = 128


class VllmEngine:
    method = "vLLM"
    # vLLM does its own batching, and is fastest when given all requests at once.
    batch_tokens = 2**20

    def __init__(
        self, folder: Path, dtype: str, gpus: int, positions: int, options: Mapping[str, Any]
    ) -> None:
        os.environ.update({**_ENVIRONMENT, **os.environ, "VLLM_NO_USAGE_STATS": "1"})
        from vllm import LLM, SamplingParams

        self.noise = 0.0
        self._sampling, self._requests = SamplingParams, count()
        settings = {
            "dtype": dtype,
            "hf_overrides": {"head_dtype": "float32"},
            "generation_config": "vllm",
            "max_model_len": positions,
            # vLLM's default needs more recurrent states than fit one H100 for a 27B hybrid model.
            "max_num_seqs": 128,
            "max_logprobs": _MOST_TOKENS_READ,
            "enable_prefix_caching": True,
            # vLLM's default kernel for Qwen-3.5's linear attention needs nvcc, often missing.
            "gdn_prefill_backend": "triton",
            "skip_tokenizer_init": True,
            "language_model_only": True,
            "tensor_parallel_size": max(1, gpus),
            # vLLM's Ray executor would request GPUs beyond those given to this worker.
            "distributed_executor_backend": "mp" if gpus > 1 else None,
        }
        self._llm = LLM(str(folder), **{**settings, **options})

    def forget(self) -> None:
        self._llm.reset_prefix_cache()

    def score(self, queries: Sequence[Query]) -> list[list[float]]:
        wanted = [sorted(set(query.tokens)) for query in queries]
        outputs = self._llm.generate(
            [{"prompt_token_ids": list(query.context)} for query in queries],
            [self._settings(1, logprob_token_ids=ids, logprobs=len(ids)) for ids in wanted],
            use_tqdm=False,
        )
        return [
            [output.outputs[0].logprobs[0][token].logprob for token in query.tokens]
            for query, output in zip(queries, outputs, strict=True)
        ]

    def likeliest(self, context: Tokens, count: int) -> dict[int, float]:
        prompt, settings = {"prompt_token_ids": list(context)}, self._settings(1, logprobs=count)
        [output] = self._llm.generate([prompt], settings, use_tqdm=False)
        return {token: each.logprob for token, each in output.outputs[0].logprobs[0].items()}

    def generate(
        self,
        prompts: Sequence[Tokens],
        max_tokens: int,
        is_finished: IsFinished,
        sampling: Sampling | None = None,
    ) -> list[Generation]:
        # Step vLLM's engine by hand, since its stop conditions cannot call `is_finished`.
        engine, names = self._llm.llm_engine, [f"reply-{next(self._requests)}" for _ in prompts]
        for index, (name, prompt) in enumerate(zip(names, prompts, strict=True)):
            drawn = sampling and {
                "temperature": sampling.temperature,
                "seed": sampling.seeds[index],
            }
            request = {"prompt_token_ids": list(prompt)}
            engine.add_request(name, request, self._settings(max_tokens, logprobs=0, **drawn or {}))
        generations: dict[str, Generation] = {}
        checked = dict.fromkeys(names, 0)
        while engine.has_unfinished_requests():
            for output in engine.step():
                name, reply = output.request_id, output.outputs[0]
                tokens = tuple(reply.token_ids)
                lengths = range(checked[name] + 1, len(tokens) + 1)
                end = next((length for length in lengths if is_finished(tokens[:length])), None)
                checked[name] = len(tokens)
                if end or output.finished:
                    engine.abort_request([name])
                    steps = zip(tokens[:end], reply.logprobs, strict=False)
                    logprobs = tuple(step[token].logprob for token, step in steps)
                    generations[name] = Generation(tokens[:end], logprobs)
        return [generations[name] for name in names]

    def _settings(self, max_tokens: int, **overrides: Any) -> Any:
        usual = {"temperature": 0, "ignore_eos": True, "detokenize": False}
        return self._sampling(max_tokens=max_tokens, **usual | overrides)
