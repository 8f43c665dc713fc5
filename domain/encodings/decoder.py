"""Decodes the encoded parts of a JSON value, and encodes them again after an edit."""

import re
import zlib
from collections.abc import Iterator
from typing import Any

from mnemolog.domain.encodings.archives import CONTAINERS, Allowance, Archive, is_archive
from mnemolog.domain.encodings.binary import displayable
from mnemolog.domain.encodings.catalog import ENCODINGS
from mnemolog.domain.encodings.chunks import possible_texts
from mnemolog.domain.encodings.encoding import Decoded, Final, Parts
from mnemolog.domain.errors import Invalid

_DECODERS = {kind: [each.decode for each in ENCODINGS if each.kind is kind] for kind in (str, list, dict)}
_MARKS = list(dict.fromkeys(mark for each in ENCODINGS for mark in each.marks))
# A pattern is fast only if it starts with one fixed character, so marks are joined only to those that start alike.
_QUOTED_MARK = '"(?:' + "|".join(mark[1:] for mark in _MARKS if mark[0] == '"') + ")"
_SEARCHES = [re.compile(mark.encode()).search for mark in (_QUOTED_MARK, *(m for m in _MARKS if m[0] != '"'))]


def may_be_encoded(json: bytes) -> bool:
    """Whether some JSON may hold an encoded value. It is far quicker than parsing, and False is always right."""
    for search in _SEARCHES:  # noqa: SIM110 (a generator would cost as much as the searches)
        if search(json):
            return True
    return False


def decode(value: Any, allowance: Allowance | None) -> Decoded | None:
    """Decode the value itself and not its parts, or return None if it is not encoded.

    One `allowance` serves all the values of a body. Without one, archives stay closed.
    """
    if type(value) is Archive:
        return None if allowance is None else _opened(value, allowance)
    for decoder in _DECODERS.get(type(value), ()):
        if (decoded := decoder(value)) is not None:
            return decoded
    return None


def _opened(archive: Archive, allowance: Allowance) -> Decoded:
    """Inflate an archive. One inside it makes the body unreadable, and isn't opened, since it could hold itself."""
    plain = allowance.inflate(archive.data)
    inner = archive.read(plain, str)
    if allowance.is_unreadable or is_archive(plain) or _holds_archive(inner.value):
        allowance.is_unreadable = True
        return Decoded(archive.read(plain, Final).value)  # writing it back could lose the part that was not read
    encode, container = inner.encode, CONTAINERS[archive.data[:2]]
    return Decoded(
        inner.value, encode and (lambda value: archive._replace(data=zlib.compress(encode(value), wbits=container)))
    )


def _holds_archive(value: Any) -> bool:
    waiting = [value]
    while waiting:
        if type(part := waiting.pop()) is Archive:
            return True
        if (decoded := decode(part, None)) is not None:
            waiting.append(decoded.value)
        elif isinstance(part, list | dict):
            waiting += part.values() if isinstance(part, dict) else part
    return False


def readable(value: Any, allowance: Allowance) -> Any:
    """Copy a value, with each encoded part replaced by its content."""
    if (decoded := decode(value, allowance)) is not None:
        return readable(decoded.value, allowance)
    if isinstance(value, list):
        return [readable(item, allowance) for item in value]
    if isinstance(value, dict):
        return {displayable(key): readable(item, allowance) for key, item in value.items()}
    return displayable(str(value)) if isinstance(value, str) else value


def decoded_parts(value: Any, allowance: Allowance, *, in_step: bool = False) -> Iterator[Any]:
    """Yield the content that a value's JSON doesn't show. In a step, any list may be the chunks of a text."""
    waiting = [value]
    while waiting:
        part = waiting.pop()
        if (decoded := decode(part, allowance)) is None:
            if in_step and type(part) is list:
                yield from _joined(part)
            if isinstance(part, list | dict):
                waiting += reversed(part.values() if isinstance(part, dict) else part)
        elif decoded.revealed is None:
            yield readable(decoded.value, allowance)
        else:
            yield readable(decoded.revealed, allowance)
            waiting.append(_without(decoded.value, decoded.revealed))


def joined_lists(value: Any) -> Iterator[str]:
    """Do the same as `decoded_parts`, but faster, for a step's value in which nothing is encoded."""
    waiting = [value]
    for part in waiting:
        if type(part) is dict:
            waiting += part.values()
        elif type(part) is list:
            waiting += part
            if sum([type(item) is not dict or "role" not in item for item in part]) > 1:  # a chat's messages are whole
                yield from _joined(part)


def _joined(items: list[Any]) -> list[str]:
    return [displayable("".join([slot.text for slot in slots])) for slots in possible_texts(items)]


def _without(value: Any, revealed: Any) -> Any:
    """Return the rest of a decoded value, which may hold further encoded parts."""
    seen = {id(revealed), *map(id, revealed if isinstance(revealed, Parts) else ())}
    return Parts(part for part in value if id(part) not in seen) if isinstance(value, Parts) else value


def encoded_again(original: Any, decoded: Decoded, edited: Any) -> Any:
    """Encode a value whose text may have been edited. An unedited value keeps its exact form."""
    if edited == decoded.value:
        return original
    if decoded.encode is None:
        raise Invalid(
            "An encoded value holds text that must be redacted, and it can't be rewritten. Take the text out."
        )
    return decoded.encode(edited)
