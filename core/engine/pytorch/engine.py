"""Scoring and decoding in torch, over any execution strategy (`Runner`), such as a prefix tree."""

import gc
from collections.abc import Callable, Sequence
from functools import partial
from itertools import islice
from random import Random
from typing import Any

import torch
from torch import Tensor

from whatyear.core.batches import in_batches
from whatyear.core.engine.interface import Generation, IsFinished, Query, Sampling
from whatyear.core.engine.pytorch.decoding import Decoding, Pick, Reply, decode
from whatyear.core.engine.pytorch.drafts import Drafter
from whatyear.core.engine.pytorch.head import LinearHead
from whatyear.core.engine.pytorch.runner import Runner
from whatyear.core.models.devices import rows_of, upload
from whatyear.core.models.shape import TOKENS_PER_ROW
from whatyear.core.tokens import Tokens


class TorchEngine:
    """`head` is None if `LinearHead` cannot reproduce the model's logits from its hidden states."""

    noise = 0.0

    def __init__(self, runner: Runner, batch_tokens: int, head: LinearHead | None = None) -> None:
        self.runner, self.batch_tokens, self.head = runner, batch_tokens, head
        self.method, self.model = runner.method, runner.model
        # Metadata saved with results: the engine's setup, and events in the current work unit.
        self.facts: dict[str, Any] = {}
        self.unit_facts: dict[str, Any] = {}
        self._unhalved: int | None = None

    def forget(self) -> None:
        """Clear the cache, and restore a batch size that was halved after running out of memory."""
        self.runner.forget()
        self.unit_facts.clear()
        self.batch_tokens, self._unhalved = self._unhalved or self.batch_tokens, None

    def score(self, queries: Sequence[Query]) -> list[list[float]]:
        asked: dict[Tokens, list[Query]] = {}
        for query in queries:
            asked.setdefault(query.context, []).append(query)
        answers: dict[Tokens, dict[int, float]] = {}

        def read() -> None:
            unread, passes = iter(contexts := sorted(asked)), []
            for features in self.runner.read(contexts, self.batch_tokens) if asked else ():
                batch = list(islice(unread, len(features)))
                tokens = sorted({t for c in batch for query in asked[c] for t in query.tokens})
                whole = [i for i, c in enumerate(batch) if any(q.normalise for q in asked[c])]
                passes.append((batch, tokens, self._logits(features, tokens, whole)))
            # Copy to the host only after all passes are queued, so that CPU and GPU work overlap.
            for batch, tokens, logits in passes:
                for context, row in zip(batch, on_host(logits), strict=True):
                    answers[context] = dict(zip(tokens, row, strict=True))

        self._halving(read)
        return [[answers[query.context][token] for token in query.tokens] for query in queries]

    def likeliest(self, context: Tokens, count: int) -> dict[int, float]:
        with torch.inference_mode():
            [features] = self.runner.read([context], self.batch_tokens)
            logprobs, tokens = self.runner.head(features)[0].log_softmax(-1).topk(count)
        return dict(zip(tokens.tolist(), logprobs.tolist(), strict=True))

    def generate(
        self,
        prompts: Sequence[Tokens],
        max_tokens: int,
        is_finished: IsFinished,
        sampling: Sampling | None = None,
    ) -> list[Generation]:
        if sampling:
            drawn = [Reply(prompt, index) for index, prompt in enumerate(prompts)]
            self.decode(drawn, Decoding(partial(_sample, sampling), is_finished, max_tokens, None))
            return [Generation(reply.tokens, tuple(reply.logprobs)) for reply in drawn]
        replies = {prompt: Reply(prompt, index) for index, prompt in enumerate(prompts)}
        self.decode(list(replies.values()), Decoding(_greedy, is_finished, max_tokens, Drafter()))
        return [Generation(replies[p].tokens, tuple(replies[p].logprobs)) for p in prompts]

    def decode(self, replies: Sequence[Reply], how: Decoding) -> None:
        self._halving(lambda: decode(self.runner, replies, how, self.batch_tokens))

    def _logits(self, features: Tensor, tokens: list[int], normalised: list[int]) -> Tensor:
        logits = self.runner.head(features, torch.tensor(tokens))
        for rows in in_batches(normalised, self.batch_tokens // TOKENS_PER_ROW):
            totals = self.runner.head(rows_of(features, rows)).logsumexp(-1, keepdim=True)
            logits[upload(rows, logits.device)] -= totals
        return logits

    def _halving(self, resumable_work: Callable[[], None]) -> None:
        with torch.inference_mode():
            self.within_memory(resumable_work)

    def within_memory[Result](self, work: Callable[[], Result]) -> Result:
        """Call `work`; on running out of memory, halve `batch_tokens` and call it again."""
        while True:
            try:
                return work()
            except (RuntimeError, MemoryError) as error:
                self.runner.forget()
                if not is_out_of_memory(error) or self.batch_tokens == 1:
                    raise
            # Free memory outside `except`, where no traceback holds the failed pass's tensors.
            self._unhalved = self._unhalved or self.batch_tokens
            self.batch_tokens //= 2
            self.unit_facts["halved_batch_tokens"] = self.batch_tokens
            gc.collect()
            torch.cuda.empty_cache()


def _greedy(logits: Tensor, _: Sequence[Reply]) -> list[Pick]:
    best, tokens = logits.max(-1)
    both = torch.stack([tokens.double(), (best - logits.logsumexp(-1)).double()], -1)
    return [Pick(int(token), logprob) for token, logprob in on_host(both)]


def _sample(sampling: Sampling, logits: Tensor, owners: Sequence[Reply]) -> list[Pick]:
    draws = [[Random(f"{sampling.seeds[r.index]}:{len(r.tokens)}").random()] for r in owners]
    cumulative = (logits / sampling.temperature).softmax(-1, dtype=torch.float64).cumsum(-1)
    tokens = torch.searchsorted(cumulative, cumulative.new_tensor(draws) * cumulative[:, -1:])
    logprobs = logits.gather(-1, tokens) - logits.logsumexp(-1, keepdim=True)
    both = torch.cat([tokens.double(), logprobs.double()], -1)
    return [Pick(int(token), logprob) for token, logprob in on_host(both)]


def is_out_of_memory(error: BaseException) -> bool:
    # The CPU allocator has no error class of its own.
    return isinstance(error, torch.OutOfMemoryError | MemoryError) or (
        "can't allocate memory" in str(error)
    )


def on_host(values: Tensor) -> list[list[float]]:
    """Copy to the CPU in one transfer, since each transfer synchronises with the device."""
    if not (copied := values.cpu()).isfinite().all():
        raise FloatingPointError("the model's output holds NaN or infinity")
    return copied.tolist()
