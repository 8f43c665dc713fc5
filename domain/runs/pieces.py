"""Storing a JSON text as pieces, some of which are ranges of earlier texts of the same stream.

A step that is handed the whole history thus costs only what is new in it.
"""

from collections import OrderedDict
from collections.abc import Callable
from hashlib import sha256
from typing import NamedTuple

import msgspec

Pieces = list[str | tuple[int, int, int]]  # A piece is text, or an earlier version and a range of its bytes.

_SMALLEST_VALUE = 24
_SMALLEST_RANGE = 96  # Below this, a reference and its lineage cost as much as the text.
_HEAD_BYTES = 64
_BASES_PER_HEAD = 4
_KEPT_BYTES = 64 * 2**20
_KEPT_VALUES = 500_000
_elements = msgspec.json.Decoder(list[msgspec.Raw]).decode
_members = msgspec.json.Decoder(dict[str, msgspec.Raw]).decode


class _Base(NamedTuple):
    text: bytes
    version: int
    start: int


class _Range(NamedTuple):
    start: int
    end: int
    version: int
    source: int


class Split(NamedTuple):
    pieces: Pieces
    values: list[tuple[bytes, int, bytes]]  # The hash, start and text of each sizeable value in it.


class Sharer:
    """Splits texts into pieces. It remembers the values of recent texts, and one that it forgets is stored again."""

    def __init__(self) -> None:
        self._places: dict[bytes, tuple[int, int]] = {}
        self._bases: OrderedDict[bytes, list[_Base]] = OrderedDict()
        self._kept_bytes = 0

    def split(self, text: bytes) -> Split:
        """Split a text of compact JSON, as msgspec writes it."""
        ranges: list[_Range] = []
        split = Split([], [])
        self._visit(text, 0, ranges, split)
        done = 0
        for start, end, version, source in ranges:
            if end - start >= _SMALLEST_RANGE:
                split.pieces.extend([text[done:start].decode(), (version, source, source + end - start)])
                done = end
        split.pieces.append(text[done:].decode())
        return split._replace(pieces=[piece for piece in split.pieces if piece])

    def learn(self, split: Split, version: int) -> None:
        """Call once the text is in the log, so that nothing ever refers to a write that failed."""
        if len(self._places) > _KEPT_VALUES:
            self._places.clear()
        for digest, start, text in split.values:
            self._places[digest] = (version, start)
            if len(text) >= 2 * _SMALLEST_RANGE:
                before = self._bases.pop(text[:_HEAD_BYTES], [])
                others = [base for base in before if not text.startswith(memoryview(base.text)[:-1])]
                after = self._bases[text[:_HEAD_BYTES]] = [_Base(text, version, start), *others[: _BASES_PER_HEAD - 1]]
                self._kept_bytes += _size(after) - _size(before)
        while self._kept_bytes > _KEPT_BYTES and len(self._bases) > 1:
            self._kept_bytes -= _size(self._bases.popitem(last=False)[1])

    def _visit(self, text: bytes, start: int, ranges: list[_Range], split: Split) -> None:
        if len(text) < _SMALLEST_VALUE:
            return
        digest = sha256(text).digest()[:20]
        if place := self._places.get(digest):
            _add_range(ranges, _Range(start, start + len(text), *place))
        else:
            bases = self._bases.get(text[:_HEAD_BYTES], [])
            shared, base = max(((_shared(base.text, text), base) for base in bases), default=(0, None))
            if shared and base:
                _add_range(ranges, _Range(start, start + shared, base.version, base.start))
            for offset, child in _children(text, shared):
                self._visit(child, start + offset, ranges, split)
        split.values.append((digest, start, text))


def _size(bases: list[_Base]) -> int:
    return sum(len(base.text) for base in bases)


def _add_range(ranges: list[_Range], new: _Range) -> None:
    # One byte between two values is a comma, here and in the source.
    last = ranges[-1] if ranges else None
    if last and last.version == new.version and new.start - last.end == 1 == new.source - _source_end(last):
        ranges[-1] = last._replace(end=new.end)
    else:
        ranges.append(new)


def _source_end(found: _Range) -> int:
    return found.source + found.end - found.start


def _shared(base: bytes, text: bytes) -> int:
    """How much of the start of `text` to take from `base`: all its elements or none, or any part of a string."""
    view = memoryview(base)
    if not text.startswith(b'"'):
        return len(base) - 1 if text.startswith(view[:-1]) and text[len(base) - 1 : len(base)] == b"," else 0
    low, high = 0, min(len(base), len(text)) - 1
    while low < high:
        middle = (low + high + 1) // 2
        low, high = (middle, high) if text.startswith(view[low:middle], low) else (low, middle - 1)
    while text[low] & 0xC0 == 0x80:  # This byte is inside a UTF-8 character.
        low -= 1
    return low


def _children(text: bytes, after: int) -> list[tuple[int, bytes]]:
    """The elements of a list, or the values of an object, that follow the comma at `after`; with their offsets."""
    rest = text[:1] + text[after + 1 :] if after else text
    if text.startswith(b"["):
        labelled = [(0, raw) for raw in _elements(rest)]
    elif text.startswith(b"{"):
        labelled = [(len(msgspec.json.encode(key)) + 1, raw) for key, raw in _members(rest).items()]
    else:
        return []
    children, offset = [], after + 1
    for label, raw in labelled:
        children.append((offset + label, bytes(raw)))
        offset += label + len(raw) + 1
    return children


class Joiner:
    """Puts texts together again. If they are asked for in order, each costs no more than its own length."""

    def __init__(self, pieces_of: Callable[[int], Pieces]) -> None:
        self._pieces_of = pieces_of
        self._texts: OrderedDict[int, bytes] = OrderedDict()
        self._kept_bytes = 0

    def text(self, version: int) -> bytes:
        if version not in self._texts:
            parts: list[bytes] = []
            wanted = [piece.encode() if isinstance(piece, str) else piece for piece in self._pieces_of(version)[::-1]]
            while wanted:
                part = wanted.pop()
                if isinstance(part, bytes):
                    parts.append(part)
                elif part[0] in self._texts:
                    parts.append(self._texts[part[0]][part[1] : part[2]])
                else:
                    wanted += self._parts(*part)
            self._texts[version] = b"".join(parts)
            self._kept_bytes += len(self._texts[version])
            while self._kept_bytes > _KEPT_BYTES // 4 and len(self._texts) > 2:
                self._kept_bytes -= len(self._texts.popitem(last=False)[1])
        return self._texts[version]

    def _parts(self, version: int, start: int, end: int) -> list[bytes | tuple[int, int, int]]:
        """List the bytes and references that make up a range of one text, last first."""
        parts: list[bytes | tuple[int, int, int]] = []
        offset = 0
        for piece in self._pieces_of(version):
            data = piece.encode() if isinstance(piece, str) else piece
            size = len(data) if isinstance(data, bytes) else data[2] - data[1]
            low, high = max(start - offset, 0), min(end - offset, size)
            if low < high:
                parts.append(data[low:high] if isinstance(data, bytes) else (data[0], data[1] + low, data[1] + high))
            offset += size
        return parts[::-1]
