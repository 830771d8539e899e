"""Parse chat and text completions of OpenAI's API, tolerating each server's deviations."""

import json
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import accumulate
from math import exp, inf, log
from typing import Any, NamedTuple

from whatyear.core.engine.endpoint.client import TransientError
from whatyear.core.engine.text import Bounds, ToolCall
from whatyear.core.prompts import text_of
from whatyear.core.thinking import thought_length

_ABORTED = {"error", "abort", "aborted", "cancelled", "timeout", "insufficient_system_resource"}
# Servers write minus infinity as null, -9999 or the smallest float.
_MIN_LOGPROB = -700.0
# How far a server's rounding may move a probability or its logarithm.
_ROUNDING = 1e-3


class Step(NamedTuple):
    token: str
    logprob: float | None
    top: Sequence[tuple[str, float]]


@dataclass(frozen=True)
class Response:
    # The model name that the server reported.
    model: str | None
    text: str
    # The reasoning text: empty if the server hides it, and None if the model did not reason.
    thought: str | None
    tool_calls: tuple[ToolCall, ...]
    reached_limit: bool
    steps: Sequence[Step]

    @property
    def is_greedy(self) -> bool:
        """Whether each token was the top one, as far as the returned log-probabilities show."""
        return all(
            step.logprob is None or step.logprob > best - _ROUNDING
            for step in self.steps
            for _, best in step.top
        )

    def probability(self, start: int, end: int) -> float | None:
        """The joint probability of the tokens that spell `text[start:end]`, if it is known."""
        tokens = [step.token for step in self.steps]
        # The tokens may begin with reasoning. If every log-probability is 0, the server computed
        # them after applying temperature 0, and they are useless.
        offset = "".join(tokens).rfind(self.text)
        if offset < 0 or not any(step.logprob for step in self.steps):
            return None
        ends = accumulate(map(len, tokens))
        logprobs = [
            step.logprob
            for step, at in zip(self.steps, ends, strict=True)
            if at > offset + start and at - len(step.token) < offset + end
        ]
        return None if None in logprobs else exp(sum(filter(None, logprobs)))


def read_response(document: Mapping[str, Any], prompt_text: str) -> Response:
    """Parse a server's JSON response, dropping any echo of `prompt_text` (a prompt or prefill)."""
    choice = document["choices"][0]
    if (reason := str(choice.get("finish_reason")).lower()) in _ABORTED or choice.get("error"):
        raise TransientError(f"broke off a reply, with the finish_reason {reason}")
    message = choice.get("message") or {"content": choice["text"]}
    content = message.get("content") or message.get("refusal")
    # A reply that a content filter cut short is discarded.
    text = "" if reason == "content_filter" else _valid(text_of(content))
    text, thought = _split_thought(text.removeprefix(prompt_text), message)
    details = (document.get("usage") or {}).get("completion_tokens_details") or {}
    if thought is None and details.get("reasoning_tokens"):
        thought = ""
    calls = [call["function"] for call in message.get("tool_calls") or ()]
    return Response(
        model=document.get("model") or None,
        text=text,
        thought=thought,
        tool_calls=tuple(ToolCall(_valid(c["name"]), _arguments(c)) for c in calls),
        reached_limit=reason in ("length", "max_tokens"),
        steps=_without_echo(_steps(choice.get("logprobs") or {}), prompt_text),
    )


def _valid(text: str) -> str:
    """Replace lone surrogates, which JSON allows but UTF-8 cannot encode."""
    return text.encode("utf-16", "surrogatepass").decode("utf-16", "replace")


def _arguments(call: Mapping[str, Any]) -> str:
    given = call.get("arguments") or {}
    return _valid(given if isinstance(given, str) else json.dumps(given))


def _split_thought(text: str, message: Mapping[str, Any]) -> tuple[str, str | None]:
    """Separate reply from reasoning, which may be a field, a content part or tagged text."""
    parts = message["content"] if isinstance(message.get("content"), list) else ()
    thoughts = [
        text_of(message.get("reasoning_content") or message.get("reasoning")),
        *(text_of(part.get("thinking")) for part in parts),
        text[: (length := thought_length(text))],
    ]
    return text[length:], _valid("".join(thoughts)) or None


def _steps(logprobs: Mapping[str, Any]) -> list[Step]:
    def step(token: Any, logprob: float | None, top: Sequence[tuple[str, Any]]) -> Step:
        listed = [(_token_text(each), float(score)) for each, score in top if score is not None]
        return Step(_token_text(token or ""), logprob, listed)

    if "content" in logprobs:
        return [
            step(
                each["token"],
                each.get("logprob"),
                [(top["token"], top.get("logprob")) for top in each.get("top_logprobs") or ()],
            )
            for each in logprobs["content"] or ()
        ]
    tokens = logprobs.get("tokens") or []
    chosen = logprobs.get("token_logprobs") or [None] * len(tokens)
    tops = (list((top or {}).items()) for top in logprobs.get("top_logprobs") or [{}] * len(tokens))
    return list(map(step, tokens, chosen, tops))


def _token_text(token: str) -> str:
    """Some servers return raw vocabulary tokens, with a symbol in place of the leading space."""
    return re.sub("^[\u2581\u0120]", " ", _valid(token))


def _without_echo(steps: list[Step], prompt_text: str) -> list[Step]:
    tokens = [step.token for step in steps]
    # A server that echoes the prompt may put a special token, such as BOS, before it.
    echo = re.match(rf"(?:<[^<>]+>)? ?{re.escape(prompt_text)}", "".join(tokens))
    if not (prompt_text and echo and len(steps) > 1):
        return steps
    return [s for s, at in zip(steps, accumulate(map(len, tokens)), strict=True) if at > echo.end()]


@dataclass(frozen=True)
class NextTokens:
    """The likeliest next tokens, which bound the probability of every continuation."""

    probabilities: Mapping[str, float]
    # An upper bound on the probability of any token that is not listed.
    ceiling: float

    def bounds(self, continuation: str) -> Bounds:
        if continuation in self.probabilities:
            return Bounds(exact := log(self.probabilities[continuation]), exact)
        # The server may spell the continuation with several tokens, of which the first is listed.
        as_prefix = sum(
            p for token, p in self.probabilities.items() if continuation.startswith(token)
        )
        return Bounds(-inf, min(0.0, log(max(self.ceiling, 1e-9) + as_prefix)))


NOTHING_LISTED = NextTokens({}, 1.0)


def next_tokens(response: Response, asked_for: int) -> NextTokens | None:
    """The top log-probabilities at the first token, which must be sampled; None if absent."""
    if not response.steps or not (top := list(response.steps[0].top)):
        return None
    chosen, logprob, _ = response.steps[0]
    # Some servers omit the sampled token from the list, and others add it whatever its rank.
    is_missing = chosen not in dict(top) and logprob is not None
    if is_missing and exp(logprob or 0) + sum(exp(score) for _, score in top) < 1 + _ROUNDING:
        top.append((chosen, logprob or 0))
    top = sorted(top, key=lambda pair: -pair[1])[:asked_for]
    if top[0][1] == 0 and all(score < _MIN_LOGPROB for _, score in top[1:]):
        return None  # The server ignored the temperature, and gave a one-hot distribution.
    probabilities: dict[str, float] = {}
    for token, score in top:
        probabilities[token] = probabilities.get(token, 0) + exp(max(score, _MIN_LOGPROB))
    ranked = [exp(score) for token, score in top if token != chosen or len(top) == asked_for]
    ceiling = min([1 - sum(probabilities.values()), *ranked])
    return NextTokens({token: p for token, p in probabilities.items() if token}, ceiling)
