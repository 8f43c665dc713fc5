"""Ids are random, and say nothing about what they name.

A stream's id is 96 random bits in hex. One event of a stream is `<stream>.<version>`, so any reference can be
followed in the log without an index of its own.
"""

import os
import re
from collections.abc import Iterable

from mnemolog.domain.errors import Invalid

Span = tuple[str, int, int]  # a stream, and the first and last of consecutive versions
_REFERENCE = re.compile(r"([0-9a-f]{24})(?:\.([1-9][0-9]{0,17}))?")


def new_id() -> str:
    return os.urandom(12).hex()


def reference(stream: str, version: int) -> str:
    return f"{stream}.{version}"


def parse_reference(text: object) -> tuple[str, int | None]:
    """Split an id into its stream and version. Text that can't be an id gives a stream that never exists."""
    if not isinstance(text, str):
        raise Invalid(f"An id is a string, not {type(text).__name__}. Pass the item's `.id`.")
    match = _REFERENCE.fullmatch(text)
    if match is None:
        return "", None
    return match[1], int(match[2]) if match[2] else None


def split_reference(text: str) -> tuple[str, int]:
    """Split a reference that the log itself wrote."""
    stream, _, version = text.partition(".")
    return stream, int(version)


def spans_of(versions: Iterable[tuple[str, int]]) -> tuple[Span, ...]:
    """Join consecutive versions into spans, so that the read receipt of a whole session stays small."""
    spans: list[Span] = []
    for stream, version in versions:
        if spans and spans[-1][0] == stream and spans[-1][2] == version - 1:
            spans[-1] = (stream, spans[-1][1], version)
        else:
            spans.append((stream, version, version))
    return tuple(spans)
