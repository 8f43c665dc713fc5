"""The parts of a step's value that its own event stores, as opposed to those that it shares with earlier steps.

A step that is given a whole history stores only the end of it. Decoding just that keeps a search of a run linear.
"""

from bisect import bisect_left, bisect_right
from collections.abc import Iterator
from itertools import accumulate

import msgspec

Span = tuple[int, int]
_SHARED_BYTES = 4096  # a value that shares no more than this, beyond a multiple of what is new, is taken whole
_NEIGHBOURS = 32  # a name or a phrase may begin this many chunks before the first new one
_elements = msgspec.json.Decoder(list[msgspec.Raw]).decode
_members = msgspec.json.Decoder(dict[str, msgspec.Raw]).decode


def new_values(text: bytes, spans: list[Span]) -> Iterator[bytes]:
    """Yield the JSON values that together cover the `spans` of a compact text. They must be in order and disjoint."""
    new = sum(end - start for start, end in spans)
    if not text.startswith((b"[", b"{")) or len(text) <= _SHARED_BYTES + 4 * new:
        yield text
        return
    if is_list := text.startswith(b"["):
        children = _elements(text)
        ends = list(accumulate(size + 1 for size in map(len, children)))
    else:
        members = _members(text)
        children = list(members.values())
        ends = list(accumulate(len(msgspec.json.encode(key)) + len(raw) + 2 for key, raw in members.items()))
    touched: dict[int, list[Span]] = {}
    for start, end in spans:
        for number in range(bisect_right(ends, start), min(bisect_left(ends, end) + 1, len(children))):
            offset = ends[number] - len(children[number])
            if (low := max(start, offset)) < (high := min(end, ends[number])):
                touched.setdefault(number, []).append((low - offset, high - offset))
    for number, inside in touched.items():
        yield from new_values(bytes(children[number]), inside)
    for first, last in _stretches(list(touched)) if is_list else ():
        if not _is_message(children[first]):
            near = children[max(first - _NEIGHBOURS, 0) : last + _NEIGHBOURS + 1]
            yield msgspec.json.encode([child for child in near if len(child) <= _SHARED_BYTES])


def _stretches(numbers: list[int]) -> list[Span]:
    """Return the first and last of each group of numbers that are near one another."""
    stretches: list[Span] = []
    for number in numbers:
        if stretches and number - stretches[-1][1] <= 2 * _NEIGHBOURS:
            stretches[-1] = (stretches[-1][0], number)
        else:
            stretches.append((number, number))
    return stretches


def _is_message(child: msgspec.Raw) -> bool:
    """A chat's messages are whole, so their neighbours needn't be read again."""
    return bytes(memoryview(child)[:1]) == b"{" and "role" in _members(child)
