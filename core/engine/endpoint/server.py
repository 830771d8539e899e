"""One model on one server: sends requests, and detects if the model is swapped mid-run."""

import re
from collections.abc import Callable, Collection, Mapping
from contextlib import suppress
from typing import Any

from whatyear.core.engine.endpoint.client import Client, ServerError
from whatyear.core.engine.endpoint.dialect import Dialect
from whatyear.core.engine.endpoint.responses import NextTokens, Response, next_tokens, read_response
from whatyear.core.errors import InputError
from whatyear.core.models.template_dates import has_date
from whatyear.core.prompts import Prompt, single_turn

# Suffixes that a server may add to the requested name: a release date, a tag or a file type.
_VERSION = r"(?:[-@:]\d{4}-\d\d-\d\d|[-@:](?:\d{8}|\d{3,4})|[-:]latest|\.gguf)*"
# OpenAI's reasoning models answer 400, not an empty reply, when the token limit runs out.
_RAN_OUT = re.compile(r"(?:max_\w*tokens|output limit).{0,40}\breached", re.IGNORECASE)
_NO_REPLY = Response(None, "", "", (), True, ())
_DECODING_FIELD = re.compile("temperature|penalty|bias|format|grammar|guided|structured|min_tokens")
_SWAPPED = "Running the command again measures the new model from the start"


class ServedModel:
    def __init__(
        self,
        client: Client,
        name: str,
        extra_body: Mapping[str, Any],
        answers_as: Collection[str] | None,
    ) -> None:
        """`answers_as` holds the model names that the server reported when the run was planned."""
        self.client, self.name, self._extra_body = client, name, extra_body
        self._pinned_names, self.names_seen = answers_as, set[str]()

    @property
    def alters_decoding(self) -> bool:
        """Whether `extra_body` asks for something other than greedy decoding."""
        return any(map(_DECODING_FIELD.search, self._extra_body))

    def complete[Result](
        self,
        request: tuple[str, Mapping[str, Any]],
        prompt: Prompt,
        read: Callable[[Response], Result],
        **fixed: Any,
    ) -> Result:
        """Send one request. Its fields are overridden by `extra_body`, and then by `fixed`."""
        path, body = request

        def checked(document: Mapping[str, Any]) -> Result:
            response = read_response(document, prompt.text)
            self._check_name(response.model)
            return read(response)

        merged = {"model": self.name, "temperature": 0, **body, **self._extra_body, **fixed}
        try:
            return self.client.request(path, merged, checked)
        except ServerError as error:
            if error.is_refusal and _RAN_OUT.search(str(error)):
                return read(_NO_REPLY)
            raise

    def list_next_tokens[Result](
        self,
        dialect: Dialect,
        prompt: Prompt,
        count: int,
        read: Callable[[NextTokens | None], Result],
    ) -> Result:
        """Get the top next tokens at temperature 1, as some servers apply it to the logprobs."""
        request = dialect.request(prompt, 1, count)
        fixed = {**dialect.neutral_fields, "temperature": 1}
        return self.complete(request, prompt, lambda r: read(next_tokens(r, count)), **fixed)

    def weights(self) -> str | None:
        """An identifier of the served weights: their path on vLLM, their size on llama.cpp."""

        def read(document: Mapping[str, Any]) -> str | None:
            cards = document.get("data") or []
            card: Any = next((c for c in cards if len(cards) == 1 or c["id"] == self.name), {})
            meta = card.get("meta") or {}
            facts = filter(None, [card.get("root"), meta.get("n_params"), meta.get("size")])
            return " ".join(map(str, facts)) or None

        return self.client.request("/models", None, read)

    def check_weights(self, pinned: str | None) -> None:
        if pinned is not None and (now := self.weights()) != pinned:
            raise InputError(
                f"the server's weights have changed from {pinned} to {now}. {_SWAPPED}"
            )

    def template_facts(self) -> dict[str, Any]:
        """How the server renders a chat, and whether it adds a date; vLLM and llama.cpp only."""
        root = self.client.base_url.removesuffix("/v1")
        chat = {"model": self.name, "messages": single_turn(None, "Hello")}

        def post(path: str, body: Mapping[str, Any], field: str) -> Any:
            return self.client.request_once(root + path, body, lambda document: document[field])

        def detokenised() -> Any:
            tokens = post("/tokenize", chat, "tokens")
            return post("/detokenize", {"model": self.name, "tokens": tokens}, "prompt")

        renderers: list[Callable[[], Any]] = [
            lambda: post("/apply-template", chat, "prompt"),
            detokenised,
        ]
        for render in renderers:
            with suppress(ServerError):
                if "Hello" in (prompt := str(render())):
                    return {"server_prompt": prompt, "server_writes_date": has_date(prompt)}
        return {"server_prompt": None, "server_writes_date": None}

    def _check_name(self, answered: str | None) -> None:
        if answered is None:
            return
        self.names_seen.add(answered)
        if self._pinned_names and answered not in self._pinned_names:
            was = " and ".join(self._pinned_names)
            raise InputError(f"the server answered as {was}, and now as {answered}. {_SWAPPED}")


def is_same_model(asked: str, answered: str) -> bool:
    """`gpt-4o-2024-08-06` and `openai/gpt-4o` are `gpt-4o`; `gpt-4o-mini` is not."""
    asked, answered = re.sub("[-:]latest$", "", asked.lower()), answered.lower()
    names = f"(?:.*/)?{re.escape(asked)}|{re.escape(asked.rpartition('/')[2])}"
    return re.fullmatch(f"(?:{names}){_VERSION}", answered) is not None
