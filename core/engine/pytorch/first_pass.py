"""Make decisions with fp16 matmuls, and recompute the near-ties at full precision.

A decision is a choice of tense or a greedy token. It is a near-tie if won by fewer nats than
`band`, a multiple of the largest fp16 error seen so far: first on sample prompts, and then on every
decision that is recomputed. That threshold is empirical, not a proven bound.
"""

from collections.abc import Callable, Sequence
from heapq import nsmallest

import torch
from torch import Tensor

from whatyear.core.engine.interface import Generation, IsFinished, Query, Sampling
from whatyear.core.engine.local import LocalEngine
from whatyear.core.engine.pytorch.decoding import Decoding, Pick, Reply
from whatyear.core.engine.pytorch.drafts import Drafter
from whatyear.core.engine.pytorch.engine import TorchEngine, is_out_of_memory, on_host
from whatyear.core.engine.reference import Reference
from whatyear.core.engine.text import Redo
from whatyear.core.errors import first_line
from whatyear.core.models.anatomy import decoder_of, with_forwards
from whatyear.core.models.arithmetic import fused_norms
from whatyear.core.models.formatter import ChatFormatter
from whatyear.core.models.linear import product_of, projections, use_product
from whatyear.core.models.tensor_cores import HalfProduct
from whatyear.core.tokens import Tokens

_HEADROOM = 3.0
# Limits, in nats, on the logit gap under which an fp16 result is recomputed at full precision.
# Above the upper limit, recomputing costs more than fp16 saves.
_NARROWEST_BAND, _WIDEST_BAND = 0.01, 0.2
_AUDITED = 16
# In tokens. Longer replies skip fp16, which would probably get a token wrong and force a redo.
_LONGEST_REPLY = 256


class FirstPass:
    """Runs in fp16 and recomputes near-ties, so greedy text matches the full-precision engine's.

    Only work passed to `roughly` is scored in fp16; its caller must then call `settle`.
    """

    noise = 0.0

    def __init__(self, exact: TorchEngine, samples: Sequence[Tokens]) -> None:
        self._exact, self._product, self.method = exact, HalfProduct(), exact.method
        self._samples, self._is_calibrated, self._was_rough = samples, False, False
        self.is_on, self.band, self._largest_error = True, _NARROWEST_BAND, 0.0

    def calibrate(self) -> None:
        """On first use, set the near-tie threshold from the fp16 error on the sample prompts."""
        if not self._is_calibrated:
            decoder = decoder_of(self._exact.model)
            self._modules, self._norms = list(projections(decoder).values()), fused_norms(decoder)
            exact = self._exact.within_memory(lambda: _exact_reference(self._exact, self._samples))
            self._note_error(self._in_fp16(lambda: exact.error(self._exact)))
            self._is_calibrated = True

    @property
    def batch_tokens(self) -> int:
        return int(self._exact.batch_tokens * self._exact.runner.scan_growth)

    def forget(self) -> None:
        self._exact.forget()

    def score(self, queries: Sequence[Query]) -> list[list[float]]:
        return self._exact.score(queries)

    def likeliest(self, context: Tokens, count: int) -> dict[int, float]:
        return self._exact.likeliest(context, count)

    def roughly[Result](self, resumable_work: Callable[[], Result]) -> Result:
        """Run with fp16 matmuls. If they fail, as by overflow, finish at full precision."""
        self.calibrate()
        return self._in_fp16(resumable_work)

    def _in_fp16[Result](self, resumable_work: Callable[[], Result]) -> Result:
        self._was_rough = self.is_on
        if self.is_on:
            exact_product = product_of(self._modules[0])
            use_product(self._modules, self._product)
            try:
                with with_forwards(self._norms), self._exact.runner.narrow_cache():
                    return resumable_work()
            except (FloatingPointError, RuntimeError) as error:
                if is_out_of_memory(error):
                    raise
                self._turn_off(first_line(error))
            finally:
                use_product(self._modules, exact_product)
        return resumable_work()

    def settle(self, leads: Sequence[float], redo: Redo, audited: int = _AUDITED) -> None:
        """Recompute at full precision each fp16 decision whose logit gap (`leads`) is a near-tie.

        The `audited` smallest gaps are always recomputed, to keep measuring the fp16 error.
        """
        if not self._was_rough:
            return
        left = set(range(len(leads)))
        close = set(nsmallest(audited, left, key=lambda index: abs(leads[index])))
        while close := close | {index for index in left if abs(leads[index]) < self.band}:
            exact = zip(indices := sorted(close), redo(indices), strict=True)
            self._note_error(max(abs(lead - leads[index]) for index, lead in exact))
            left, close = left - close, set()
        before = self._exact.unit_facts.get("first_pass", {})
        self._exact.unit_facts["first_pass"] = {
            "band": self.band,
            "largest_error": self._largest_error,
            "decisions": before.get("decisions", 0) + len(leads),
            "redone": before.get("redone", 0) + len(leads) - len(left),
        }

    def generate(
        self,
        prompts: Sequence[Tokens],
        max_tokens: int,
        is_finished: IsFinished,
        sampling: Sampling | None = None,
    ) -> list[Generation]:
        if sampling or max_tokens > _LONGEST_REPLY or not self.is_on:
            return self._exact.generate(prompts, max_tokens, is_finished, sampling)
        by_prompt = {prompt: Reply(prompt, index) for index, prompt in enumerate(prompts)}
        replies = list(by_prompt.values())
        how = Decoding(greedy_with_lead, is_finished, max_tokens, Drafter())
        self.roughly(lambda: self._exact.decode(replies, how))
        for reply, length in self._first_wrong_tokens(replies).items():
            reply.tokens, reply.is_done = reply.tokens[:length], False
            del reply.logprobs[length:], reply.leads[length:]
        self._exact.decode(replies, how)
        return [Generation(by_prompt[p].tokens, tuple(by_prompt[p].logprobs)) for p in prompts]

    def _first_wrong_tokens(self, replies: Sequence[Reply]) -> dict[Reply, int]:
        places = [(reply, at) for reply in replies for at in range(len(reply.tokens))]
        wrong: dict[Reply, int] = {}

        def redo(indices: list[int]) -> list[float]:
            chosen = [places[index] for index in indices]
            checks = [Reply(reply.prompt + reply.tokens[:at], 0) for reply, at in chosen]
            self._exact.decode(checks, Decoding(greedy_with_lead, lambda _: True, 1, None))
            leads = []
            for (reply, at), check in zip(chosen, checks, strict=True):
                if not (is_right := check.tokens[0] == reply.tokens[at]):
                    wrong[reply] = min(at, wrong.get(reply, at))
                leads.append(check.leads[0] if is_right else -check.leads[0])
            return leads

        self.settle([reply.leads[at] for reply, at in places], redo)
        return wrong

    def _note_error(self, error: float) -> None:
        self._largest_error = max(self._largest_error, error)
        self.band = max(self.band, _HEADROOM * error)
        if self.is_on and self.band > _WIDEST_BAND:
            self._turn_off(f"{error:.2g} nats off the exact products")

    def _turn_off(self, cause: str) -> None:
        self.is_on = False
        self._exact.facts["fallbacks"].append(f"fp16 first pass: {cause}")


class FirstPassEngine(LocalEngine):
    """The text interface to the engine that runs in fp16 and recomputes near-ties exactly."""

    def __init__(self, first_pass: FirstPass, formatter: ChatFormatter) -> None:
        super().__init__(first_pass, formatter)
        self.first_pass = first_pass

    def roughly(self, resumable_work: Callable[[], None]) -> None:
        def with_larger_scans() -> None:
            self.batch_tokens = self.first_pass.batch_tokens
            resumable_work()

        usual = self.batch_tokens
        try:
            self.first_pass.roughly(with_larger_scans)
        finally:
            self.batch_tokens = usual

    def settle(self, leads: Sequence[float], redo: Redo, *, audit: bool = True) -> None:
        self.first_pass.settle(leads, redo, _AUDITED if audit else 0)


@torch.inference_mode()
def _exact_reference(exact: TorchEngine, prompts: Sequence[Tokens]) -> Reference:
    distinct, runner = sorted(set(prompts)), exact.runner
    logits = [runner.head(features) for features in runner.read(distinct, exact.batch_tokens)]
    return Reference.of(distinct, torch.cat(logits).log_softmax(-1))


def greedy_with_lead(logits: Tensor, _: Sequence[Reply]) -> list[Pick]:
    best, tokens = logits.topk(2)
    columns = tokens[:, 0], best[:, 0] - logits.logsumexp(-1), best[:, 0] - best[:, 1]
    rows = on_host(torch.stack([column.double() for column in columns], -1))
    return [Pick(int(token), logprob, lead) for token, logprob, lead in rows]
