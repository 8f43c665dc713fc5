"""Reading a JSON value through its encodings."""

import re
from collections.abc import Iterator
from typing import Any

from mnemolog.domain.encodings.binary import displayable
from mnemolog.domain.encodings.catalog import ENCODINGS
from mnemolog.domain.encodings.chunks import possible_texts
from mnemolog.domain.encodings.encoding import Decoded, Parts
from mnemolog.domain.errors import Invalid

_DECODERS = {kind: [each.decode for each in ENCODINGS if each.kind is kind] for kind in (str, list, dict)}
_MARKS = [re.compile(mark.encode()).search for mark in dict.fromkeys(m for each in ENCODINGS for m in each.marks)]


def may_be_encoded(json: bytes) -> bool:
    return any(mark(json) for mark in _MARKS)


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
        return {displayable(key): readable(item) for key, item in value.items()}
    return displayable(str(value)) if isinstance(value, str) else value


def decoded_parts(value: Any, *, in_step: bool = False) -> Iterator[Any]:
    """What the value says and its JSON doesn't show. In a step, any list may be the chunks of a text."""
    waiting = [value]
    while waiting:
        part = waiting.pop()
        if (decoded := decode(part)) is None:
            if in_step and type(part) is list:
                yield from (displayable("".join(slot.text for slot in slots)) for slots in possible_texts(part))
            if isinstance(part, list | dict):
                waiting += reversed(part.values() if isinstance(part, dict) else part)
        elif decoded.revealed is None:
            yield readable(decoded.value)
        else:
            yield readable(decoded.revealed)
            waiting.append(_without(decoded.value, decoded.revealed))


def _without(value: Any, revealed: Any) -> Any:
    """The rest of a decoded value, which may hide something further."""
    seen = {id(revealed), *map(id, revealed if isinstance(revealed, Parts) else ())}
    return Parts(part for part in value if id(part) not in seen) if isinstance(value, Parts) else value


def encoded_again(original: Any, decoded: Decoded, edited: Any) -> Any:
    """What to store for an encoded value whose text may have been edited. An unedited value keeps its exact form."""
    if edited == decoded.value:
        return original
    if decoded.encode is None:
        raise Invalid(
            "An encoded value holds text that must be redacted, and it can't be rewritten. Take the text out."
        )
    return decoded.encode(edited)
