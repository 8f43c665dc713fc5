"""One live request, from its step's start to its end. Both transports share this; it does no network I/O."""

import sys
from typing import Any

import httpx2

from mnemolog import Step
from mnemolog.integrations.http import responses, usage
from mnemolog.integrations.http.credentials import Credentials
from mnemolog.integrations.http.errors import unwrapped

_ON_THE_WIRE = ("content-encoding", "content-length", "transfer-encoding")
_ERROR_BYTES = 2000


class Exchange:
    def __init__(self, step: Step, inputs: dict[str, Any], credentials: Credentials) -> None:
        self.chunks: list[bytes] = []
        self.over = False
        self._step = step
        self._asked = inputs.get("json")
        self._credentials = credentials
        self._head: dict[str, Any] = {}

    def failed(self, error: Exception) -> Exception:
        """Record that no response came. Return the error to raise, without any header that its text quotes."""
        text = self._credentials.scrub_text(str(error), error=True)
        if text != str(error):
            error = type(error)(text) if isinstance(error, httpx2.RequestError) else httpx2.TransportError(text)
            error.__suppress_context__ = True
        with unwrapped():
            self._step.report(model=usage.report_of(self._asked, b"", "")["model"])
            self._step.fail(error)
        return error

    def opened(self, live: httpx2.Response, stream: httpx2.SyncByteStream | httpx2.AsyncByteStream) -> httpx2.Response:
        """Make the response for the caller. `stream` is already decompressed."""
        self._head = responses.head_of(live, self._credentials)
        headers = [(name, value) for name, value in live.headers.raw if name.decode().lower() not in _ON_THE_WIRE]
        return httpx2.Response(live.status_code, headers=headers, stream=stream, extensions=live.extensions)

    def refused(self, live: httpx2.Response) -> httpx2.Response:
        """Record an error status that has been read whole.

        The caller gets it scrubbed too: clients quote it in exceptions, which reach prompts and the run's status.
        """
        self.chunks.append(self._credentials.scrub(live.content, error=True))
        response = self.opened(live, httpx2.ByteStream(self.chunks[0]))
        self.ended()
        return response

    def ended(self, error: Exception | None = None, *, early: bool = False) -> None:
        if self.over:
            return
        self.over = True
        status, content_type = self._head["status"], self._head["headers"].get("content-type", "").lower()
        content = responses.without_issued(b"".join(self.chunks), content_type, self._credentials)
        self.chunks.clear()
        stored = self._head | responses.body_of(content, content_type)
        report = usage.report_of(self._asked, content, content_type)
        if status >= 400:
            report["error"] = f"HTTP {status}: {report['error'] or content[:_ERROR_BYTES].decode(errors='replace')}"
        if error is not None:
            message = self._credentials.scrub_text(str(error), error=True)
            stored["broke"] = {"type": type(error).__name__, "message": message}
            report["error"] = f"{type(error).__name__}: {message}"
        elif early and not content.rstrip().endswith(b"data: [DONE]"):  # where openai stops reading
            stored["closed_early"] = True
        with unwrapped():
            self._step.report(**report)
            self._step.finish(stored)


def interrupted() -> bool:
    """Whether Ctrl-C, an exit or a cancellation is what closes a stream.

    Its step must then stay unfinished: a resumed run has to ask again, not get half an answer.
    """
    error = sys.exception()
    while isinstance(error, GeneratorExit):
        error = error.__context__
    return error is not None and not isinstance(error, Exception)
