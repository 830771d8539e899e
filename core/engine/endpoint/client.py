"""HTTP requests to a model server, with retries for transient errors."""

import json
import multiprocessing
import os
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from multiprocessing.pool import ThreadPool
from threading import Event, local
from typing import Any

import httpx2
from tenacity import (
    RetryCallState,
    Retrying,
    retry_if_exception_type,
    wait_exponential,
    wait_random,
)

from whatyear.core.errors import InputError, first_line

_RATE_LIMITED, _NOT_FOUND = 429, 404
_TRANSIENT = {_NOT_FOUND, 408, 409, 425, _RATE_LIMITED}
# Statuses by which a server rejects a field or an endpoint that it does not support.
_UNSUPPORTED = {400, 403, _NOT_FOUND, 405, 415, 422, 501}
# A server that is not known to work gets fewer retries, so that a wrong URL fails soon.
_RETRIES, _FEW_RETRIES = 10, 3
_CONNECT_SECONDS, _LONGEST_WAIT, _WAKE_SECONDS = 10, 120, 0.2
_BACK_OFF = wait_exponential(multiplier=0.2, max=30) + wait_random(0, 0.2)


class ServerError(InputError):
    """A failed request. The message never contains the API key."""

    def __init__(self, message: str, status: int | None = None, wait: float | None = None) -> None:
        super().__init__(message)
        self.status, self.wait = status, wait

    @property
    def is_refusal(self) -> bool:
        return self.status in _UNSUPPORTED


class TransientError(ServerError):
    """A failure after which the same request may succeed."""


class Client:
    def __init__(
        self, base_url: str, concurrency: int, timeout: float, *, known_to_work: bool
    ) -> None:
        """`known_to_work` says that the server has answered before, so it gets more retries."""
        self.base_url, self._concurrency, self._timeout = base_url.rstrip("/"), concurrency, timeout
        self._key = os.environ.get("OPENAI_API_KEY", "").strip() or "no key"
        self._http = httpx2.Client(
            headers={"Authorization": f"Bearer {self._key}", "Content-Type": "application/json"},
            timeout=httpx2.Timeout(timeout, connect=min(timeout, _CONNECT_SECONDS)),
            limits=httpx2.Limits(max_connections=None, max_keepalive_connections=concurrency),
            follow_redirects=True,
        )
        self._known_to_work, self._retries = (
            known_to_work,
            _RETRIES if known_to_work else _FEW_RETRIES,
        )
        self._thread = local()

    def request[Result](
        self, path: str, body: Mapping[str, Any] | None, read: Callable[[Any], Result]
    ) -> Result:
        """POST `body`, or GET if it is None. `read` parses the JSON, and can ask for a retry by
        raising `TransientError`."""
        abandoned: Event = getattr(self._thread, "abandoned", None) or Event()

        def gives_up(state: RetryCallState) -> bool:
            status = _last_error(state).status
            retries = _RETRIES if status == _RATE_LIMITED else self._retries
            return abandoned.is_set() or state.attempt_number > retries

        retrying = Retrying(
            retry=retry_if_exception_type(TransientError),
            stop=gives_up,
            wait=lambda state: min(_last_error(state).wait or _BACK_OFF(state), _LONGEST_WAIT),
            reraise=True,
        )
        try:
            result: Result = retrying(self.request_once, self.base_url + path, body, read)
        except ServerError as error:
            # The server seems to be down, so let later requests fail sooner.
            self._retries = _FEW_RETRIES if isinstance(error, TransientError) else self._retries
            message = str(error).replace(self._key, "<key>")
            raise ServerError(f"the server at {self.base_url} {message}", error.status) from None
        self._retries = _RETRIES if self._known_to_work else _FEW_RETRIES
        return result

    def request_once[Result](
        self, url: str, body: Mapping[str, Any] | None, read: Callable[[Any], Result]
    ) -> Result:
        try:
            content = None if body is None else json.dumps(body)
            response = self._http.request("GET" if body is None else "POST", url, content=content)
        except httpx2.TimeoutException:
            # Retry only once, since each try takes the whole timeout.
            self._retries = 1
            advice = "`openai_options.timeout` sets the limit"
            raise TransientError(f"gave no answer in {self._timeout:g} s; {advice}") from None
        except (httpx2.HTTPError, UnicodeError) as error:
            raise TransientError(f"could not be reached: {first_line(error)}") from None
        text = response.text.replace(self._key, "<key>") if response.is_error else response.text
        try:
            document = json.loads(text)
        except ValueError:
            document = None
        if response.is_error or not isinstance(document, dict) or document.get("error"):
            raise _failure(response, document, text, self._key)
        try:
            return read(document)
        except (AttributeError, LookupError, TypeError, ValueError) as error:
            raise TransientError(f"sent a reply that is not in OpenAI's form: {error!r}") from None

    def each[Item, Result](
        self, work: Callable[[Item], Result], items: Sequence[Item]
    ) -> list[Result]:
        """Map `work` over `items` in daemon threads, so that Ctrl-C does not wait for them."""
        abandoned = Event()

        def numbered(index: int) -> tuple[int, Result]:
            self._thread.abandoned = abandoned
            return index, work(items[index])

        results: dict[int, Result] = {}
        with ThreadPool(max(1, min(self._concurrency, len(items)))) as pool:
            finished = pool.imap_unordered(numbered, range(len(items)))
            try:
                while len(results) < len(items):
                    # polars installs a SIGINT handler under which an untimed wait never ends.
                    with suppress(multiprocessing.TimeoutError):
                        results.update([finished.next(_WAKE_SECONDS)])
            finally:
                abandoned.set()
        return [results[index] for index in range(len(items))]


def _last_error(state: RetryCallState) -> TransientError:
    error = state.outcome and state.outcome.exception()
    assert isinstance(error, TransientError)
    return error


def _failure(response: httpx2.Response, document: Any, text: str, key: str) -> ServerError:
    """Build the exception for a failed request. OpenRouter sends errors with the status 200."""
    error = document.get("error") or document if isinstance(document, dict) else text
    details = error if isinstance(error, dict) else {"message": error}
    code, status = details.get("code"), response.status_code
    if not response.is_error:
        status = code if isinstance(code, int) and code >= 400 else 502
    detail = " ".join(str(details.get("message") or text).replace(key, "<key>").split())[:300]
    message = f"answered {response.status_code}: {detail or response.reason_phrase}"
    is_transient = status in _TRANSIENT or (status >= 500 and status not in _UNSUPPORTED)
    if not is_transient or code == "insufficient_quota":
        return ServerError(message, status)
    wait = response.headers.get("Retry-After", "")
    return TransientError(
        message, status, float(wait) if wait.replace(".", "", 1).isdigit() else None
    )
