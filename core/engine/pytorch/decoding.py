"""Batched decoding, with continuous batching and speculative drafts on the prefix tree."""

from collections import deque
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from itertools import islice
from math import inf
from typing import NamedTuple

from torch import Tensor

from whatyear.core.batches import in_batches
from whatyear.core.engine.pytorch.drafts import Drafter
from whatyear.core.engine.pytorch.runner import Runner, row_weight
from whatyear.core.engine.pytorch.tree import TreeRunner, pass_tokens
from whatyear.core.models.shape import TOKENS_PER_ROW
from whatyear.core.tokens import Tokens

# A forward pass of fewer tokens is no faster: kernel launches bound it on a GPU, and memory
# bandwidth on a CPU.
_FREE_TOKENS = {"cuda": 256, "cpu": 48}
# The minimum acceptance probability of a draft: when its tokens slow the pass down (paid), and when
# they fit within `_FREE_TOKENS` (free).
_PAID_DRAFT_CHANCE = {"cuda": 0.8, "cpu": 0.9}
_FREE_DRAFT_CHANCE = 0.1
# Fractions of the KV cache: admit prompts below the first, and preempt replies above the second.
_ADMIT_BELOW, _EVICT_ABOVE = 0.55, 0.8


@dataclass(eq=False)
class Reply:
    prompt: Tokens
    # The prompt's position in the caller's list.
    index: int
    tokens: Tokens = ()
    logprobs: list[float] = field(default_factory=list)
    leads: list[float] = field(default_factory=list)
    is_done: bool = False


class Pick(NamedTuple):
    token: int
    logprob: float
    # The gap in nats between the top two tokens; infinite if it was not computed.
    lead: float = inf


class Decoding(NamedTuple):
    # The next token for each row of logits, given the reply that each row belongs to.
    choose: Callable[[Tensor, Sequence[Reply]], list[Pick]]
    is_finished: Callable[[Sequence[int]], bool]
    max_tokens: int
    # None when sampling: speculative drafts are verified only against greedy choices.
    drafter: Drafter | None

    def picks(
        self, runner: Runner, features: Tensor, owners: Sequence[Reply], rows: int
    ) -> list[Pick]:
        """Choose each next token. The LM head runs on `rows` at a time, since logits are large."""
        parts = zip(features.split(rows), in_batches(owners, rows), strict=True)
        return [pick for part, batch in parts for pick in self.choose(runner.head(part), batch)]

    def append(self, reply: Reply, pick: Pick) -> None:
        if self.drafter:
            self.drafter.learn(reply.prompt, reply.tokens, pick.token)
        reply.tokens += (pick.token,)
        reply.logprobs.append(pick.logprob)
        reply.leads.append(pick.lead)
        reply.is_done = len(reply.tokens) >= self.max_tokens or self.is_finished(reply.tokens)


def decode(runner: Runner, replies: Sequence[Reply], how: Decoding, batch_tokens: int) -> None:
    """Decode the unfinished replies in place. After an error, a second call resumes."""
    waiting = sorted((reply for reply in replies if not reply.is_done), key=lambda r: r.prompt)
    runner.forget()
    if isinstance(runner, TreeRunner):
        _decode_continuously(runner, waiting, how, batch_tokens)
    else:
        _decode_in_batches(runner, waiting, how, batch_tokens)
    runner.forget()


def _decode_in_batches(
    runner: Runner, waiting: list[Reply], how: Decoding, batch_tokens: int
) -> None:
    """Static batching, for execution strategies that cannot add a sequence to a running batch."""
    rows_at_once = max(1, batch_tokens // TOKENS_PER_ROW)
    for live in in_batches(
        waiting, batch_tokens, lambda r: row_weight(len(r.prompt) + how.max_tokens)
    ):
        while live:
            # Sampled replies can be identical, and the runner needs distinct contexts.
            contexts = sorted({reply.prompt + reply.tokens for reply in live})
            read, features = runner.step(contexts, batch_tokens)
            row_of = {contexts[context]: row for row, context in enumerate(read)}
            ready = [reply for reply in live if reply.prompt + reply.tokens in row_of]
            features = features[[row_of[reply.prompt + reply.tokens] for reply in ready]]
            for reply, pick in zip(
                ready, how.picks(runner, features, ready, rows_at_once), strict=True
            ):
                how.append(reply, pick)
            live = [reply for reply in live if not reply.is_done]
        runner.forget()


def _decode_continuously(
    runner: TreeRunner, replies: list[Reply], how: Decoding, batch_tokens: int
) -> None:
    """Continuous batching: a prompt joins as soon as there is room, so passes stay full."""
    capacity, device = runner.cache_ratio * batch_tokens, runner.device.type
    unshared = dict(zip(replies, runner.cached_tokens([r.prompt for r in replies]), strict=True))
    waiting, live = deque(replies), list[Reply]()
    # The cache has extra room for one long prompt, which many replies may share.
    longest = max((len(reply.prompt) for reply in replies), default=1)
    limit = pass_tokens(batch_tokens, longest)

    def cached(reply: Reply) -> int:
        return unshared[reply] + len(reply.tokens)

    def draft(reply: Reply, chance: float) -> Tokens:
        room = how.max_tokens - len(reply.tokens) - 1
        return how.drafter.draft(reply.prompt, reply.tokens, chance, room) if how.drafter else ()

    while waiting or live:
        held = sum(map(cached, live))
        while len(live) > 1 and (held > _EVICT_ABOVE * capacity or len(live) > limit):
            waiting.appendleft(live.pop())
            held -= cached(waiting[0])
        if runner.size > capacity + longest - batch_tokens:
            runner.keep_only(
                [reply.prompt + reply.tokens for reply in (*live, *islice(waiting, 1))]
            )
        if not live:
            unshared[waiting[0]] = runner.prefill(waiting[0].prompt, batch_tokens)

        drafts, cost = dict.fromkeys(live, Tokens()), len(live)
        for reply in live:
            drafts[reply] = draft(reply, _PAID_DRAFT_CHANCE[device])[: max(0, limit - cost)]
            cost += len(drafts[reply])
        while waiting and (
            not live or (held < _ADMIT_BELOW * capacity and cost + cached(waiting[0]) <= limit)
        ):
            live.append(reply := waiting.popleft())
            held, cost = held + cached(reply), cost + cached(reply)
            drafts[reply] = draft(reply, _PAID_DRAFT_CHANCE[device])[: max(0, limit - cost)]
            cost += len(drafts[reply])
        if (spare := (min(_FREE_TOKENS[device], limit) - cost) // len(live)) > 0:
            for reply in live:
                drafts[reply] = draft(reply, _FREE_DRAFT_CHANCE)[: len(drafts[reply]) + spare]

        contexts = [(r.prompt + r.tokens + drafts[r], 1 + len(drafts[r])) for r in live]
        owners = [reply for reply in live for _ in range(1 + len(drafts[reply]))]
        rows_at_once = max(1, batch_tokens // TOKENS_PER_ROW)
        picks = iter(how.picks(runner, runner.extend(contexts, batch_tokens), owners, rows_at_once))
        for reply in live:
            verified = [next(picks) for _ in range(1 + len(drafts[reply]))]
            for pick, guess in zip(verified, (*drafts[reply], None), strict=True):
                how.append(reply, pick)
                if reply.is_done or pick.token != guess:
                    break
        live = [reply for reply in live if not reply.is_done]
