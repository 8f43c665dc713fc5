"""Finds what was added to the end of a long string, bytes or list of numbers, so that only that piece is stored."""

from typing import Any, NamedTuple

import msgspec

from mnemolog.domain import secrets
from mnemolog.domain.checkpoints import trees

_SHORTEST_BYTES = 1024
_OVERLAP_CHARACTERS = 256
_LONGEST_SECRET = 2**15  # above what any pattern can match
_numbers = msgspec.msgpack.Decoder(list[int | float]).decode


class Growth(NamedTuple):
    piece: bytes
    overlap: bytes | None


def is_numbers(raw: bytes) -> bool:
    """Whether this is a list of numbers, such as an embedding. That is one part, since one for each would be large."""
    try:
        return bool(_numbers(raw))
    except (msgspec.DecodeError, UnicodeDecodeError):
        return False


def appended(old_raw: bytes, new_raw: bytes) -> Growth | None:
    """Find what was added to the end of a value, or return None if the value has to be stored whole."""
    if len(old_raw) < _SHORTEST_BYTES or not (trees.form_of(old_raw) == "scalar" or is_numbers(old_raw)):
        return None
    old, new = trees.decode(old_raw), trees.decode(new_raw)
    if type(old) is not type(new) or trees.encode(new[: len(old)]) != old_raw:
        return None
    piece = trees.encode(new[len(old) :])
    if isinstance(new, list):
        return Growth(piece, None)
    start = _overlap_start(new, len(old))
    return None if start is None else Growth(piece, trees.encode(new[start : len(old)]))


def _overlap_start(value: Any, cut: int) -> int | None:
    """Choose where the overlap starts, or return None if a secret straddles the cut.

    Screening sees one part at a time, so neither the cut nor the start of the overlap may divide a secret.
    """
    offset = max(cut - _LONGEST_SECRET, 0)
    around = value[offset : cut + _LONGEST_SECRET]
    start = max(cut - _OVERLAP_CHARACTERS, 0)
    for found in secrets.find(around if isinstance(around, str) else around.decode("latin-1")):
        if offset + found.start >= cut:
            break
        if offset + found.end > cut:
            return None
        start = max(start, offset + found.end)
    return start
