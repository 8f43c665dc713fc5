"""The messages that a thread's session holds. They have no text content, so search and the embedder skip them."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import msgspec
from msgspec import Struct

from mnemolog.domain.errors import Corrupt

SESSION_PREFIX = "langgraph/"
PART, STRUCTURE = "langgraph.value", "langgraph.checkpoint"
# A token's first letter says what its part holds, so that a placeholder of the same type can replace a lost one.
MESSAGE, TEXT, BYTES, NUMBER, LIST, OTHER = "m", "s", "b", "n", "l", "o"


class Part(Struct, frozen=True, omit_defaults=True, forbid_unknown_fields=True):
    """One piece of content. A renewed part is stored again under the same token."""

    token: str
    value: dict[str, Any]
    """One tree, under the name of the channel, field or key that holds it."""
    keyed: bool = False
    """That name is a key of the caller's own dict, and so is content too."""
    said: bool = False
    """It was stored after the session's plain message with the same id, and must not outlast that."""
    after: str | None = None
    """For a later piece of a growing value, the token of the piece before it."""
    overlap: Any = None
    """The end of what comes before that piece, so that words which straddle the two can be found."""
    unreadable: bool = False
    """The first release stored it through a serializer that only the application has."""

    @property
    def tree(self) -> Any:
        return next(iter(self.value.values()))


class _Node(Struct, frozen=True, array_like=True):
    pass


class Constant(_Node, frozen=True, tag="constant"):
    """A value that LangGraph or the program's code chose, such as a class's name. It isn't content."""

    tree: Any

    def __hash__(self) -> int:
        return hash(msgspec.json.encode(self.tree))


class Stretch(_Node, frozen=True, tag="run"):
    """Adjacent cells of a series. A growing list is one stretch that gets longer, so each element is stored once."""

    series: str
    start: int
    stop: int


class Elements(_Node, frozen=True, tag="list"):
    """A list, which leaves out an element that is lost."""

    members: tuple[Node | Stretch, ...]


class KeyedRows(_Node, frozen=True, tag="map"):
    """A dict. Each member is a row of a key and a value."""

    members: tuple[Node | Stretch, ...]


class Pieces(_Node, frozen=True, tag="pieces"):
    """A string, bytes or a list of numbers that has grown at its end."""

    holds: str
    members: tuple[Node | Stretch, ...]


class Row(_Node, frozen=True, tag="row"):
    """A list in which position matters, so a lost element leaves a placeholder."""

    members: tuple[Node, ...]


class Fields(_Node, frozen=True, tag="fields"):
    """A dict whose keys the program's code chose."""

    names: tuple[str, ...]
    members: tuple[Node, ...]


class Object(_Node, frozen=True, tag="object"):
    code: int
    payload: Node


Node = str | bool | None | Constant | Elements | KeyedRows | Pieces | Row | Fields | Object
"""The structure of a value. A string is the token of a part."""
Value = tuple[str, Node]
"""The serializer's name for a value's encoding, and its structure."""


class Cells(_Node, frozen=True, tag="cells"):
    """New elements of a series, which is the store for the elements of long lists."""

    series: str
    start: int
    members: tuple[Node, ...]


class Saved(_Node, frozen=True, tag="saved"):
    namespace: str
    id: str
    parent: str | None
    checkpoint: Value
    metadata: Value
    values: dict[str, Value]
    deltas: tuple[str, ...] = ()
    """The channels whose values are rebuilt from the writes of this checkpoint's ancestors."""


class Ancestor(_Node, frozen=True, tag="ancestor"):
    """What a `DeltaChannel` still needs of an old checkpoint. It doesn't put that checkpoint back in the history."""

    saved: Saved


class Written(_Node, frozen=True, tag="written"):
    namespace: str
    id: str
    task: str
    path: str
    writes: tuple[tuple[int, str, Value], ...]


class Dropped(_Node, frozen=True, tag="dropped"):
    checkpoints: list[tuple[str, str]]


StructureRecord = Cells | Saved | Ancestor | Written | Dropped
_decode_records = msgspec.json.Decoder(list[StructureRecord]).decode


def children(node: Node | Stretch) -> Sequence[Node | Stretch]:
    if isinstance(node, Object):
        return (node.payload,)
    return node.members if isinstance(node, Elements | KeyedRows | Pieces | Row | Fields) else ()


def nodes_of(record: StructureRecord) -> Iterator[Node]:
    if isinstance(record, Cells):
        yield from record.members
    elif isinstance(record, Saved):
        yield from (node for _, node in (record.checkpoint, record.metadata, *record.values.values()))
    elif isinstance(record, Ancestor):
        yield from nodes_of(record.saved)
    elif isinstance(record, Written):
        yield from (node for _, _, (_, node) in record.writes)


def part_message(part: Part) -> dict[str, Any]:
    return {"type": PART, "file_data": msgspec.to_builtins(part)}


def structure_message(records: Sequence[StructureRecord]) -> dict[str, Any]:
    """Make the message for some records. They are one string, or a deep state would pass the limit on nesting."""
    return {"type": STRUCTURE, "file_data": msgspec.json.encode(records).decode()}


def token_of(fields: Mapping[str, Any]) -> str | None:
    return fields["file_data"]["token"] if fields.get("type") == PART else None


def from_message(fields: Mapping[str, Any], where: str) -> Part | list[StructureRecord] | None:
    """Decode the part or the records in a message, or return None for a message of any other type."""
    try:
        if fields.get("type") == STRUCTURE:
            return _decode_records(fields["file_data"])
        if fields.get("type") != PART:
            return None
        if len((part := msgspec.convert(fields["file_data"], Part)).value) != 1:
            raise ValueError("it must hold one value")
    except (KeyError, TypeError, ValueError, RecursionError, msgspec.DecodeError) as error:
        raise Corrupt(f"Message {where} isn't a checkpoint ({error}). Erase it or delete its thread.") from None
    return part
