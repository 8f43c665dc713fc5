"""An event's body as plain JSON, whatever its kind."""

from base64 import b64encode
from functools import lru_cache
from typing import Any

import msgspec

from mnemolog.domain.artifacts import ArtifactRegistered
from mnemolog.domain.encodings.archives import Allowance
from mnemolog.domain.encodings.binary import charset_of, decode_bytes, holds_text
from mnemolog.domain.encodings.decoder import decoded_parts, readable
from mnemolog.domain.errors import Erased
from mnemolog.domain.events import Event
from mnemolog.domain.ports import read_stream
from mnemolog.domain.runs.steps import StepEvent
from mnemolog.operations.artifacts import blobs
from mnemolog.operations.reports.inquiry import Inquiry
from mnemolog.replay.runs.recording import Recording

INLINE_BYTES = 2**20
_OPEN_JOURNALS = 32


class Contents:
    def __init__(self, inquiry: Inquiry) -> None:
        self._inquiry = inquiry
        self._journal = lru_cache(_OPEN_JOURNALS)(
            lambda stream: Recording("", stream, read_stream(inquiry.log, stream))
        )

    def of(self, event: Event) -> tuple[dict[str, Any] | None, str | None]:
        """Return an event's content, or else why it is withheld.

        What the content holds in an encoded form is repeated under `decoded`. The key `unreadable` is true if some of
        that could not be decoded.
        """
        if withheld := self._inquiry.withheld(event):
            return None, withheld
        envelope, body = event.envelope, msgspec.json.decode(event.payload or b"{}")
        allowance = Allowance()
        try:
            if isinstance(envelope.facts, StepEvent):
                body.pop("fingerprint", None)
                body["value"] = self._journal(envelope.stream).tree(event)
            decoded = list(filter(None, decoded_parts(body, allowance, in_step=isinstance(envelope.facts, StepEvent))))
            if isinstance(envelope.facts, ArtifactRegistered):
                body.pop("text", None)
                data = self._bytes(event)
                body |= {"size": envelope.facts.size, "base64": None if data is None else b64encode(data).decode()}
                decoded += _file_text(data or b"", body.get("media_type", ""), allowance)
        except Erased:
            return None, "erased"
        body |= {"unreadable": True} if allowance.is_unreadable else {}
        return body | ({"decoded": decoded} if decoded else {}), None

    def _bytes(self, event: Event) -> bytes | None:
        envelope = event.envelope
        if envelope.facts.size > INLINE_BYTES:
            return None
        with blobs.open_blob(self._inquiry.engine, envelope.stream, envelope.version) as file:
            return file.read()


def _file_text(data: bytes, media_type: str, allowance: Allowance) -> list[Any]:
    is_text = data and (media_type.lower().startswith("text/") or holds_text(data))
    decoded = decode_bytes(data, charset_of(media_type)) if is_text else None
    return [readable(decoded.value, allowance)] if decoded else []
