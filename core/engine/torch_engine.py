"""Scoring and greedy decoding over any runner."""

import gc
from collections.abc import Callable, Sequence
from contextlib import nullcontext
from dataclasses import dataclass, field
from itertools import islice
from typing import NamedTuple, TypeVar

import torch
from torch import Tensor

from whatyear.core.batches import in_batches
from whatyear.core.engine.interface import Generation, IsFinished, Query, Tokens
from whatyear.core.engine.precision import Float32Arithmetic
from whatyear.core.engine.runner import Runner, row_weight
from whatyear.core.models.shape import TOKENS_PER_ROW

Result = TypeVar("Result")


class _Pick(NamedTuple):
    token: int
    logprob: float
    lead: float  # over the runner-up


@dataclass
class _Draft:
    prompt: Tokens
    picks: list[_Pick] = field(default_factory=list)
    confirmed: int = 0

    @property
    def tokens(self) -> Tokens:
        return tuple(pick.token for pick in self.picks)


class TorchEngine:
    def __init__(self, runner: Runner, batch_tokens: int, *, widen: bool = False) -> None:
        self.method = runner.method
        self.batch_tokens = batch_tokens
        self.noise = 0.0
        self.exact: TorchEngine | None = None
        self._runner, self._head = runner, runner.head()
        self._arithmetic = Float32Arithmetic if widen else nullcontext

    def forget(self) -> None:
        self._runner.forget()
        if self.exact:
            self.exact.forget()

    def score(self, queries: Sequence[Query]) -> list[list[float]]:
        asked: dict[Tokens, list[Query]] = {}
        for query in queries:
            asked.setdefault(query.context, []).append(query)

        def read(features: Tensor, contexts: Sequence[Tokens]) -> list[dict[int, float]]:
            tokens = sorted({t for c in contexts for query in asked[c] for t in query.tokens})
            logits = self._head(features, torch.tensor(tokens))
            whole = [i for i, c in enumerate(contexts) if any(q.normalise for q in asked[c])]
            for rows in in_batches(whole, self.batch_tokens // TOKENS_PER_ROW):
                logits[rows] -= self._head(features[rows]).logsumexp(-1, keepdim=True)
            return [dict(zip(tokens, row, strict=True)) for row in _finite(logits).tolist()]

        answers = self._read(list(asked), read)
        return [[answers[query.context][token] for token in query.tokens] for query in queries]

    def logprobs(self, contexts: Sequence[Tokens]) -> Tensor:
        """Each context's whole next-token distribution."""
        rows = self._read(contexts, lambda features, _: list(self._head(features).log_softmax(-1)))
        return torch.stack([rows[context] for context in contexts])

    def generate(
        self, prompts: Sequence[Tokens], max_tokens: int, is_finished: IsFinished
    ) -> list[Generation]:
        def is_open(draft: _Draft) -> bool:
            return not draft.picks or not (
                len(draft.picks) >= max_tokens or is_finished(draft.tokens)
            )

        drafts = {prompt: _Draft(prompt) for prompt in sorted(prompts)}
        while pending := [draft for draft in drafts.values() if is_open(draft)]:
            self._halving(lambda: self._decode(pending, max_tokens, is_open))
            self._confirm(pending)
        return [
            Generation(draft.tokens, tuple(pick.logprob for pick in draft.picks))
            for draft in map(drafts.__getitem__, prompts)
        ]

    def _decode(
        self, drafts: Sequence[_Draft], max_tokens: int, is_open: Callable[[_Draft], bool]
    ) -> None:
        drafts = [draft for draft in drafts if is_open(draft)]
        cached = self._runner.cached_tokens([draft.prompt for draft in drafts])
        for batch in in_batches(
            range(len(drafts)), self.batch_tokens, lambda n: row_weight(cached[n] + max_tokens)
        ):
            live = [drafts[n] for n in batch]
            while live:
                contexts = [draft.prompt + draft.tokens for draft in live]
                rows, features = self._runner.step(contexts, self.batch_tokens)
                for row, pick in zip(rows, self._pick(features), strict=True):
                    live[row].picks.append(pick)
                live = [draft for draft in live if is_open(draft)]
            self._runner.forget()

    def _confirm(self, drafts: Sequence[_Draft]) -> None:
        """Redo close calls in fp32, all in one go, and cut each draft at its first wrong one."""
        if (exact := self.exact) is None:
            return
        doubts = [
            (draft, at, draft.prompt + draft.tokens[:at])
            for draft in drafts
            for at in range(draft.confirmed, len(draft.picks))
            if draft.picks[at].lead <= self.noise
        ]
        truth = exact._read([context for *_, context in doubts], lambda rows, _: exact._pick(rows))
        for draft, at, context in doubts:
            if at < len(draft.picks) and truth[context].token != draft.picks[at].token:
                draft.picks[at:] = [truth[context]]
        for draft in drafts:
            draft.confirmed = len(draft.picks)

    def _pick(self, features: Tensor) -> list[_Pick]:
        picks: list[_Pick] = []
        for rows in features.split(max(1, self.batch_tokens // TOKENS_PER_ROW)):
            logits = self._head(rows)
            best, tokens = logits.max(-1)
            logprobs = _finite(best - logits.logsumexp(-1))
            leads = best - logits.scatter_(-1, tokens[:, None], -torch.inf).amax(-1)
            picks += map(_Pick, tokens.tolist(), logprobs.tolist(), leads.tolist())
        return picks

    def _read(
        self,
        contexts: Sequence[Tokens],
        reader: Callable[[Tensor, Sequence[Tokens]], Sequence[Result]],
    ) -> dict[Tokens, Result]:
        results: dict[Tokens, Result] = {}

        def read_the_rest() -> None:
            if rest := sorted(set(contexts) - results.keys()):
                unread = iter(rest)
                for features in self._runner.read(rest, self.batch_tokens):
                    batch = list(islice(unread, len(features)))
                    results.update(zip(batch, reader(features, batch), strict=True))

        self._halving(read_the_rest)
        return results

    def _halving(self, resumable_work: Callable[[], None]) -> None:
        while True:
            try:
                with torch.inference_mode(), self._arithmetic():
                    return resumable_work()
            except (RuntimeError, MemoryError) as error:
                self.forget()
                if not is_out_of_memory(error) or self.batch_tokens == 1:
                    raise
            # Outside the handler, where the traceback no longer holds the failed pass's tensors.
            self.batch_tokens //= 2
            gc.collect()
            torch.cuda.empty_cache()


def is_out_of_memory(error: BaseException) -> bool:
    # The CPU allocator has no error class of its own.
    return isinstance(error, torch.OutOfMemoryError | MemoryError) or (
        "can't allocate memory" in str(error)
    )


def _finite(values: Tensor) -> Tensor:
    if not values.isfinite().all():
        raise FloatingPointError("the model's output holds NaN or infinity")
    return values
