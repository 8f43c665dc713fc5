"""A client for any endpoint that speaks OpenAI's chat completions."""

import random
from collections.abc import Mapping, Sequence
from datetime import UTC, datetime
from email.utils import parsedate_to_datetime
from time import monotonic, sleep
from typing import Any, NamedTuple
from urllib.parse import urlsplit

import msgspec
from msgspec import Struct

from mnemolog.domain.errors import Invalid, Unavailable
from mnemolog.domain.values import check_count, check_json, check_name, encode
from mnemolog.infrastructure import logs

_ANSWER_BYTES = 8 * 2**20
_LONGEST_WAIT_SECONDS = 60
_LONGEST_TIMEOUT_SECONDS = 86_400
_MOST_RETRIES = 10
_PASSING = frozenset({408, 409, 429, 500, 502, 503, 504, 529})
# What providers call an answer that came to its natural end. Any other reason, or none, may hide half an answer.
_FINISHED = frozenset({"stop", "stop_sequence", "end_turn", "eos", "eos_token", "complete"})
_OUT_OF_TOKENS = frozenset({"length", "max_tokens", "model_length"})
_ADVICE = {
    400: "Check the model's name and options, and that its context holds 4,000 tokens.",
    401: "Check the API key.",
    403: "Check that the API key may use this model.",
    404: "Check the model's name, and the base URL, which usually ends in /v1.",
}


class BadAnswer(Unavailable):
    """The model answered, but not with what was asked for."""


class _Message(Struct):
    content: str | None = None
    refusal: Any = None
    tool_calls: Any = None


class _Choice(Struct):
    message: _Message
    finish_reason: str | None = None
    error: Any = None


class _Completion(Struct):
    choices: list[_Choice]
    error: Any = None  # a gateway that has already sent its status 200 reports a failure here, or in the choice


class _Setback(NamedTuple):
    """A failure that may pass."""

    what: str
    wait_seconds: float | None = None


class ChatModel:
    """A language model behind any endpoint that speaks OpenAI's chat completions.

    Call it with a list of messages to get the text of the answer. An answer is given only if the endpoint says that the
    model finished it, and any other raises `Unavailable`. Errors never quote a response, since servers repeat keys and
    prompts in theirs.

    Args:
        base_url: The endpoint's address, such as `https://HOST/v1`. It must hold no user or password.
        model: The name of the model, as the endpoint knows it.
        api_key: The key to send as a bearer token. Leave it out if the endpoint needs none.
        timeout: How many seconds one attempt may take.
        retries: How many more attempts to make, up to 10, after a failure that may pass, such as a rate limit.
        options: More fields for each request, such as `{"temperature": 0}`.

    Raises:
        Invalid: An argument is malformed or out of range.
    """

    def __init__(
        self,
        base_url: str,
        model: str,
        *,
        api_key: str | None = None,
        timeout: float = 60.0,
        retries: int = 3,
        options: Mapping[str, Any] | None = None,
    ) -> None:
        self.name = check_name(model, "model")
        self._url, self._host = _endpoint(base_url)
        self._headers = {"content-type": "application/json", **_authorization(api_key)}
        if not isinstance(timeout, int | float) or not 0 < timeout <= _LONGEST_TIMEOUT_SECONDS:
            raise Invalid(f"timeout must be a number of seconds, above 0 and up to {_LONGEST_TIMEOUT_SECONDS:,}.")
        if check_count(retries, "retries") > _MOST_RETRIES:
            raise Invalid(f"retries can be {_MOST_RETRIES} at most.")
        if not isinstance(options, Mapping | None):
            raise Invalid("options must be a dict, such as {'temperature': 0}.")
        self._timeout, self._retries, self._options = timeout, retries, dict(options or {})
        check_json(self._options, "options")
        self._tls: Any = None

    def __repr__(self) -> str:
        return f"<ChatModel {self.name!r} at {self._host}>"

    def __call__(self, messages: Sequence[Mapping[str, Any]]) -> str:
        """Ask the model, and return the text of its answer.

        Args:
            messages: The prompt, as OpenAI's chat messages.

        Raises:
            Unavailable: The endpoint failed or refused, or the model did not finish its answer.
        """
        request = encode({**self._options, "model": self.name, "messages": messages, "stream": False}, "The prompt")
        attempt = 0
        while isinstance(outcome := self._post(request), _Setback):
            attempt += 1
            wait = outcome.wait_seconds
            if wait is not None and wait > _LONGEST_WAIT_SECONDS:
                raise Unavailable(f"{self._host} {outcome.what}, and asks for {wait:,.0f} s of rest. Try again then.")
            if attempt > self._retries:
                raise Unavailable(f"{self._host} {outcome.what} (attempts: {attempt}). Check it, or try again later.")
            logs.info("model_retry", attempt=attempt)
            sleep(min(2.0**attempt, _LONGEST_WAIT_SECONDS) * random.uniform(0.25, 0.5) if wait is None else wait)
        return self._text_of(outcome)

    def _post(self, request: bytes) -> bytes | _Setback:
        try:
            import httpx2
        except ImportError:
            raise Unavailable("ChatModel needs httpx2. Install Mnemolog with its `llm` extra.") from None
        self._tls = self._tls or httpx2.create_ssl_context()
        deadline = monotonic() + self._timeout
        try:
            with httpx2.stream(
                "POST", self._url, content=request, headers=self._headers, timeout=self._timeout, verify=self._tls
            ) as response:
                return self._body_of(response, deadline)
        except httpx2.TimeoutException:
            return self._timed_out()
        except httpx2.InvalidURL:
            raise Invalid("base_url is not a valid URL. Check its host.") from None
        except httpx2.HTTPError as error:
            return _Setback(f"could not be reached: {type(error).__name__}")

    def _body_of(self, response: Any, deadline: float) -> bytes | _Setback:
        status = response.status_code
        if status in _PASSING:
            return _Setback(f"answered {status}", _seconds(response.headers.get("retry-after", "")))
        if status != 200:
            raise Unavailable(f"{self._host} answered {status}. {_ADVICE.get(status, 'Check the base URL.')}")
        body = bytearray()
        for chunk in response.iter_bytes():
            body += chunk
            if monotonic() > deadline:
                return self._timed_out()
            if len(body) > _ANSWER_BYTES:
                raise BadAnswer(f"{self._host} sent over {_ANSWER_BYTES:,} bytes. Check the base URL.")
        return bytes(body)

    def _timed_out(self) -> _Setback:
        return _Setback(f"did not answer within the timeout of {self._timeout:g} s")

    def _text_of(self, body: bytes) -> str:
        try:
            completion = msgspec.json.decode(body, type=_Completion)
            choice = completion.choices[0]
        except (ValueError, IndexError, RecursionError):
            raise Unavailable(f"{self._host} sent no chat completion. Check the base URL.") from None
        message, reason = choice.message, (choice.finish_reason or "").lower()
        if reason in _OUT_OF_TOKENS:
            raise BadAnswer(f"The answer from {self._host} was cut off. Raise its max_tokens, or use another model.")
        if message.content is None or message.refusal or reason in ("content_filter", "refusal"):
            raise BadAnswer(f"The model at {self._host} declined to answer. Try again, or use another model.")
        if reason not in _FINISHED or message.tool_calls or choice.error or completion.error:
            raise BadAnswer(
                f"{self._host} did not say that the model finished its answer, so it was not used. Try again, or "
                'check that the endpoint sends "finish_reason": "stop".'
            )
        return message.content


def _endpoint(base_url: object) -> tuple[str, str]:
    """Return the URL to post to, and the part of it that is safe to show."""
    try:
        parts = urlsplit(check_name(base_url, "base_url").strip())
        is_usable = parts.scheme in ("http", "https") and parts.hostname and parts.port != 0
    except ValueError:
        is_usable = False
    if not is_usable or "@" in parts.netloc:
        raise Invalid("base_url must look like https://HOST/v1, with no user or password. A key goes in api_key=.")
    path = parts.path.rstrip("/").removesuffix("/chat/completions")
    return parts._replace(path=f"{path}/chat/completions", fragment="").geturl(), parts.netloc


def _authorization(api_key: object) -> dict[str, str]:
    if api_key is None:
        return {}
    key = api_key.strip() if isinstance(api_key, str) else ""
    if not (key and key.isascii() and key.isprintable()):
        raise Invalid("api_key must be one line of ASCII text. Leave it out if the endpoint needs none.")
    return {"authorization": f"Bearer {key}"}


def _seconds(retry_after: str) -> float | None:
    """Read a Retry-After header, which holds either seconds or a date."""
    try:
        return max(0.0, float(retry_after))
    except ValueError:
        try:
            moment = parsedate_to_datetime(retry_after)
        except (ValueError, OverflowError):
            return None
        return max(0.0, (moment.replace(tzinfo=moment.tzinfo or UTC) - datetime.now(UTC)).total_seconds())
