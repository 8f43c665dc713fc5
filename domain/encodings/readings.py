"""Reading a JSON value through its encodings."""

from collections.abc import Iterator
from typing import Any

from mnemolog.domain.encodings.catalog import ENCODINGS
from mnemolog.domain.encodings.encoding import Decoded
from mnemolog.domain.errors import Invalid

_DECODERS = {kind: [each.decode for each in ENCODINGS if each.kind is kind] for kind in (str, list, dict)}
_MARKS = tuple({mark.encode() for encoding in ENCODINGS for mark in encoding.marks})


def may_be_encoded(json: bytes) -> bool:
    return any(mark in json for mark in _MARKS)


def decode(value: Any) -> Decoded | None:
    """Decode the value itself, not its parts. None if it is not encoded."""
    for decoder in _DECODERS.get(type(value), ()):
        if (decoded := decoder(value)) is not None:
            return decoded
    return None


def readable(value: Any) -> Any:
    """A copy of the value in which each encoded part is replaced by what it says."""
    if (decoded := decode(value)) is not None:
        return readable(decoded.value)
    if isinstance(value, list):
        return [readable(item) for item in value]
    if isinstance(value, dict):
        return {key: readable(item) for key, item in value.items()}
    return value


def decoded_parts(value: Any) -> Iterator[Any]:
    """What each encoded part of the value says, fully decoded."""
    waiting = [value]
    while waiting:
        part = waiting.pop()
        if (decoded := decode(part)) is not None:
            yield readable(decoded.value)
        elif isinstance(part, list | dict):
            waiting += reversed(part.values() if isinstance(part, dict) else part)


def encoded_again(original: Any, decoded: Decoded, edited: Any) -> Any:
    """What to store for an encoded value whose text may have been edited. An unedited value keeps its exact form."""
    if edited == decoded.value:
        return original
    if decoded.encode is None:
        raise Invalid(
            "An encoded value holds text that must be redacted, and it can't be rewritten. Take the text out."
        )
    return decoded.encode(edited)
