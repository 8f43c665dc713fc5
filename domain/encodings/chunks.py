"""Finds which strings in a list of chunks are pieces of one text.

Pieces belong together when they are at the same place in their chunks. A place is a path of field names, with the
numbers and ids by which providers tell apart choices, blocks and tool calls that arrive interleaved.
"""

import re
from collections import defaultdict
from collections.abc import Hashable, Iterable, Iterator, Sequence
from os.path import commonprefix
from typing import Any, NamedTuple

_TEXT_FIELDS = frozenset(
    {"delta", "content", "text", "refusal", "transcript", "completion", "response", "answer", "value", "chunk", "token"}
    | {"arguments", "args", "partial_json", "input", "output", "stdout", "stderr", "logs"}
    | {"thinking", "reasoning", "reasoning_content", "summary", "content_delta", "args_delta"}
)
_POSITIONS = ("index", "output_index", "content_index", "summary_index", "command_index", "item_id")
# The first piece of a block comes in its opening event, under another name than the rest.
_SAME_PLACE = {"content_block": "delta", "part": "delta", "content_delta": "content", "args_delta": "args"}
_ENDING_CHARACTERS = 16
_ASCII_ESCAPE = re.compile(r"\\u00([2-7][0-9a-fA-F])")


class Slot(NamedTuple):
    """Where a piece is, so that it can be replaced."""

    holder: Any
    key: str | int

    @property
    def text(self) -> str:
        return self.holder[self.key]  # type: ignore[no-any-return]

    def put(self, text: str) -> None:
        self.holder[self.key] = text


def split_texts(events: list[Any]) -> list[list[Slot]]:
    """Find the pieces of each text that a stream's events have split, in order."""
    return _grouped(found for event in events if isinstance(event, dict) for found in _event_slots(event))


def possible_texts(items: list[Any]) -> list[list[Slot]]:
    """Find the pieces of each text in a step's list. Nothing says whether its items are chunks or separate values."""
    return _grouped(_item_slots(items))


def may_spell(json: str, wanted: Sequence[str]) -> bool:
    """Whether the strings of some JSON text could be joined, in any order, to hold one of `wanted`.

    It can be wrong only by saying True. Nothing is parsed, and it looks only for the last few characters of each wanted
    text, which bounds the number of passes over the JSON.
    """
    if not wanted:
        return False
    # Without backslashes, an escaped slash or backslash reads the same in the text as in what is wanted.
    text = _ASCII_ESCAPE.sub(lambda escape: chr(int(escape[1], 16)), json).replace("\\", "")
    if not all(each.isascii() and each.isprintable() and '"' not in each for each in wanted):
        return True
    endings = {each.replace("\\", "")[-_ENDING_CHARACTERS:] for each in wanted}
    return "\\\\u00" in json or any(_can_be_pieced(ending, text) for ending in endings)


def _can_be_pieced(wanted: str, text: str) -> bool:
    """Whether `wanted` is the end of one quoted string, then any whole ones, and then the start of another."""
    cuts, reached = [0], {0}
    for cut in cuts:
        opening = '"' if cut else ""
        for end in range(cut + 1, len(wanted) + 1):
            if (piece := opening + wanted[cut:end]) not in text:
                break
            if end == len(wanted):
                return True
            if end not in reached and f'{piece}"' in text:
                reached.add(end)
                cuts.append(end)
    return not wanted


def spread(pieces: Sequence[str], text: str) -> list[str]:
    """Cut an edited text into as many pieces as it had. Those before the first edit and after the last don't change."""
    old = "".join(pieces)
    head = len(commonprefix([old, text]))  # noqa: RUF071 - these are texts, not paths
    tail = len(commonprefix([old[head:][::-1], text[head:][::-1]]))  # noqa: RUF071
    cut, done, end = [], 0, 0
    for piece in pieces[:-1]:
        end += len(piece)
        new_end = end if end <= head else len(text) - min(tail, len(old) - end)
        cut.append(text[done:new_end])
        done = new_end
    return [*cut, text[done:]]


def copied(value: Any) -> Any:
    """Copy lists and dicts, so that the copy's slots can be written without changing the original."""
    if isinstance(value, list):
        return [copied(item) for item in value]
    return {key: copied(item) for key, item in value.items()} if isinstance(value, dict) else value


def fields_of(chunk: dict[str, Any]) -> dict[str, Any]:
    """Return a dictionary's own fields, or those of an object that a step recorded."""
    if "$" not in chunk:
        return chunk
    return fields if chunk["$"] in ("object", "model") and isinstance(fields := chunk.get("v"), dict) else {}


def _grouped(found: Iterable[tuple[Hashable, Slot]]) -> list[list[Slot]]:
    places: defaultdict[Hashable, list[Slot]] = defaultdict(list)
    for place, slot in found:
        places[place].append(slot)
    return [slots for slots in places.values() if len(slots) > 1]


def _item_slots(items: list[Any]) -> Iterator[tuple[Hashable, Slot]]:
    for number, item in enumerate(items):
        if isinstance(item, str):
            yield (), Slot(items, number)
        elif isinstance(item, dict) and "role" not in (fields := fields_of(item)):  # a chat's messages are whole
            yield from ((n, Slot(fields, n)) for n, v in fields.items() if n in _TEXT_FIELDS and isinstance(v, str))


def _event_slots(event: dict[str, Any]) -> Iterator[tuple[Hashable, Slot]]:
    kind = fields_of(event).get("type")
    if kind == "event_delta":  # Anthropic's agent sessions; OpenAI's `event_id` is different in every event
        yield from _slots(event, (str(fields_of(event).get("event_id")),))
    elif not isinstance(kind, str) or "." not in kind:
        yield from _slots(event, ())
    elif kind.endswith((".delta", ".chunk")):
        # Responses events all call their piece `delta`, and their type says which text it belongs to.
        # Events of its other types hold whole values.
        yield from _slots(event, (kind,))


def _slots(chunk: dict[str, Any], place: tuple[Hashable, ...]) -> Iterator[tuple[Hashable, Slot]]:
    fields = fields_of(chunk)
    place += tuple(at for name in _POSITIONS if isinstance(at := fields.get(name), int | str))
    for name, value in fields.items():
        inner = (*place, _SAME_PLACE.get(name, name))
        if isinstance(value, str) and value and name in _TEXT_FIELDS:
            yield inner, Slot(fields, name)
        elif isinstance(value, dict) and name != "logprobs":
            yield from _slots(value, inner)
        elif isinstance(value, list) and name != "logprobs":
            for number, child in enumerate(value):
                if isinstance(child, dict):
                    yield from _slots(child, inner if "index" in fields_of(child) else (*inner, number))
