"""Find by trial which request fields a server accepts, since hosted APIs reject unknown ones."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import replace
from itertools import product
from typing import Any

from whatyear.core.engine.endpoint.client import ServerError
from whatyear.core.engine.endpoint.dialect import Dialect
from whatyear.core.engine.endpoint.responses import Response
from whatyear.core.engine.endpoint.server import ServedModel
from whatyear.core.prompts import Prompt, PromptWriter

_LIMIT_FIELDS = ("max_tokens", "max_completion_tokens")
_TOKEN_LIMITS = (16, 256, 4096)
_TOP_LOGPROBS = (20, 5)
# Tries at getting top log-probabilities: llama.cpp returns none if it happens to sample EOS.
_LISTING_TRIES = 3
# Values that turn off sampling filters, else vLLM and SGLang use the model's generation config.
_NEUTRAL: Mapping[str, float] = {
    "top_p": 1,
    "top_k": -1,
    "min_p": 0,
    "repetition_penalty": 1,
    "repeat_penalty": 1,
    "presence_penalty": 0,
    "frequency_penalty": 0,
}


class Discovery:
    def __init__(self, model: ServedModel, writer: PromptWriter) -> None:
        self._model, self._writer = model, writer
        self._question = writer.question(None, "Hello")

    def dialect(self) -> Dialect:
        self._minimal = dialect = self._minimal_dialect()
        dialect = self._with_optional_fields(dialect)
        if self._thinks(dialect):
            quiet = replace(dialect, takes_no_reasoning=True)
            dialect = quiet if self._accepts(quiet) else dialect
            dialect = replace(dialect, always_thinks=self._thinks(dialect))
        shortest = replace(dialect, least_tokens=1)
        if dialect.least_tokens == _TOKEN_LIMITS[0] and self._accepts(shortest):
            dialect = shortest
        dialect = replace(dialect, listed_after_text=self._top_logprobs(dialect, Prompt("In")))
        prefilled = self._writer.opening("Be brief.", "Hello").then("In")
        if self._writer.chat and self._accepts(dialect, prefilled):
            listed = self._top_logprobs(dialect, prefilled)
            dialect = replace(dialect, takes_prefill=True, listed_after_prefill=listed)
        return dialect

    def _minimal_dialect(self) -> Dialect:
        refusals = []
        for limit, field in product(_TOKEN_LIMITS, _LIMIT_FIELDS):
            try:
                self._ask(dialect := Dialect(field, limit))
            except ServerError as error:
                if not error.is_refusal or error.status == 404:
                    raise
                refusals.append(error)
            else:
                return dialect
        # Prefer an error that is not about the token limit, since every form of that was tried.
        raise next((error for error in refusals if "max_" not in str(error)), refusals[-1])

    def _with_optional_fields(self, dialect: Dialect) -> Dialect:
        """Add the optional fields that the server accepts: try all at once, then one by one."""
        flags = ["takes_seed", "takes_logprobs", "takes_template_options"]

        def adding(known: Dialect, names: Iterable[str]) -> Dialect:
            neutral = {name: _NEUTRAL[name] for name in names if name in _NEUTRAL}
            changes: dict[str, Any] = {name: True for name in names if name in flags}
            return replace(known, neutral_fields={**known.neutral_fields, **neutral}, **changes)

        if self._accepts(whole := adding(dialect, [*flags, *_NEUTRAL])):
            return whole
        for name in [*flags, *_NEUTRAL]:
            if self._accepts(wider := adding(dialect, [name])):
                dialect = wider
        return dialect

    def _thinks(self, dialect: Dialect) -> bool:
        if not self._writer.chat:
            return False
        reply = self._ask(replace(dialect, least_tokens=self._minimal.least_tokens))
        is_hidden = reply.reached_limit and not reply.text
        return is_hidden or reply.thought is not None

    def _top_logprobs(self, dialect: Dialect, prompt: Prompt) -> int:
        for length in _TOP_LOGPROBS:
            arguments = self._model.list_next_tokens, dialect, prompt, length, bool
            answers = (self._unless_refused(*arguments) for _ in range(_LISTING_TRIES))
            if next((listed for listed in answers if listed is not False), False):
                return length
        return 0

    def _ask(self, dialect: Dialect, prompt: Prompt | None = None) -> Response:
        prompt = prompt or self._question
        request = dialect.request(prompt, 1, 0 if dialect.takes_logprobs else None)
        seed = {"seed": 0} if dialect.takes_seed else {}
        return self._model.complete(request, prompt, lambda response: response, **seed)

    def _accepts(self, dialect: Dialect, prompt: Prompt | None = None) -> bool:
        return self._unless_refused(self._ask, dialect, prompt) is not None

    def _unless_refused[Result](self, ask: Callable[..., Result], *arguments: Any) -> Result | None:
        for is_second_try in (False, True):
            try:
                return ask(*arguments)
            except ServerError as error:
                if not error.is_refusal:
                    raise
                if error.status != 404 or is_second_try:
                    break
                # A gateway also answers 404 while its server restarts. Wait until a request that is
                # known to work succeeds, and then try once more.
                self._ask(self._minimal)
        return None
