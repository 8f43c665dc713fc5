"""Puts a value together again from its structure and whichever of its parts remain."""

import json
from collections.abc import Sequence
from itertools import accumulate, chain, takewhile
from typing import Any, NamedTuple

import msgspec

from mnemolog.domain.checkpoints import items, trees
from mnemolog.domain.checkpoints.chat import ERASED, Chat, stand_ins
from mnemolog.domain.checkpoints.index import Index
from mnemolog.domain.checkpoints.items import Constant, Elements, Fields, KeyedRows, Node, Object, Pieces, Row, Value

Typed = tuple[str, bytes]
"""A value as LangGraph's serializer gives it."""
NULL = trees.encode(None)
_check_whole = msgspec.msgpack.Decoder(msgspec.Raw).decode
_BYTES = ("bytes", "bytearray")
_STRUCTURED = ("msgpack", "json")
_EMPTY: dict[str, Any] = {items.TEXT: ERASED, items.BYTES: b"", items.NUMBER: 0, items.LIST: []}
_PLACEHOLDERS = {letter: trees.encode(value) for letter, value in _EMPTY.items()}


class Shape(NamedTuple):
    """A value's MessagePack, together with its structure. The next version of the value is compared with it."""

    raw: bytes
    node: Node
    members: Sequence["Shape"] = ()
    has_gaps: bool = False
    """Its node names members that are lost, and so are not in `members`."""
    history: int = 0
    """For an element of a list, a hash of it and of all those before it."""


def history_after(history: int, raw: bytes) -> int:
    return hash((history, raw))


def readable_raw(typed: Typed) -> bytes | None:
    """Convert a serialized value to MessagePack, or return None if only its own serializer can read it."""
    kind, data = typed
    try:
        if kind == "msgpack":
            _check_whole(data)
            return data
        if kind == "json":
            return trees.encode(json.loads(data))
    except (ValueError, OverflowError, RecursionError, msgspec.DecodeError):
        return None
    return NULL if kind == "null" and not data else trees.encode(bytes(data)) if kind in _BYTES else None


def typed_of(kind: str, raw: bytes) -> Typed:
    if kind == "msgpack":
        return kind, raw
    if kind == "json":
        return kind, json.dumps(trees.decode(raw)).encode()
    return kind, trees.decode(raw) or b""


class Loader:
    def __init__(self, index: Index) -> None:
        self._index = index

    def value(self, value: Value) -> Shape | None:
        """Load a value, or return None if it is lost and no placeholder could be loaded in its place."""
        kind, node = value
        if shape := self._shape(node):
            return shape
        has_placeholder = kind in (*_STRUCTURED, *_BYTES) and str(node)[0] != items.MESSAGE
        return _placeholder(node) if has_placeholder else None

    def history(self, values: Sequence[Value], is_cut: bool) -> list[Shape | None]:
        """Load a `DeltaChannel`'s snapshot and writes, oldest first.

        They are mended together, because a tool's call and its result are in different writes. `is_cut` says that the
        writes before these are lost.
        """
        lists = [self._chat_list(node) for _, node in values]
        nodes = [*[items.MESSAGE] * is_cut, *chain.from_iterable(lists)]
        mended = self._mended(nodes, is_history=True)
        if all([shape.node for shape in shapes] == [node] for node, shapes in zip(nodes, mended, strict=True)):
            return list(map(self.value, values))
        starts = accumulate(map(len, lists), initial=int(is_cut))
        return [
            self._rebuilt(value, own, [shape for shapes in mended[start : start + len(own)] for shape in shapes])
            for value, own, start in zip(values, lists, starts, strict=False)
        ]

    def _shape(self, node: Node) -> Shape | None:
        if isinstance(node, str):
            stored = self._index.part(node)
            return Shape(stored.raw, node) if stored else None
        if isinstance(node, Elements):
            return self._list(node)
        if isinstance(node, KeyedRows):
            return self._map(node)
        if isinstance(node, Pieces):
            return self._joined(node)
        if isinstance(node, Row | Fields):
            return self._fixed(node)
        if isinstance(node, Object):
            payload = self._required(node.payload)
            return Shape(trees.raw_object(node.code, payload.raw), node, [payload])
        return Shape(trees.raw_of(node.tree if isinstance(node, Constant) else node), node)

    def _required(self, node: Node) -> Shape:
        return self._shape(node) or _placeholder(node)

    def _fixed(self, node: Row | Fields) -> Shape:
        members = list(map(self._required, node.members))
        if isinstance(node, Row):
            return Shape(trees.raw_list([member.raw for member in members]), node, members)
        named = zip(node.names, members, strict=True)
        return Shape(trees.raw_map([trees.encode(name) + member.raw for name, member in named]), node, members)

    def _list(self, node: Elements) -> Shape:
        nodes = self._index.expand(node.members)
        members = list(filter(None, map(self._shape, nodes)))
        if has_gaps := len(members) < len(nodes):
            members = [shape for shapes in self._mended(nodes) for shape in shapes]
        history = 0
        members = [
            Shape(raw, own, inner, gaps, history := history_after(history, raw)) for raw, own, inner, gaps, _ in members
        ]
        return Shape(trees.raw_list([member.raw for member in members]), node, members, has_gaps)

    def _map(self, node: KeyedRows) -> Shape:
        """Load a dict. An entry whose key is lost is left out, and one whose value is lost gets a placeholder."""
        nodes, members = self._index.expand(node.members), []
        for row in nodes:
            if isinstance(row, Row) and (key := self._shape(row.members[0])):
                value = self._required(row.members[1])
                members.append(Shape(key.raw + value.raw, row, [key, value]))
        return Shape(trees.raw_map([member.raw for member in members]), node, members, len(members) < len(nodes))

    def _joined(self, node: Pieces) -> Shape:
        nodes = self._index.expand(node.members)
        members = list(filter(None, takewhile(bool, map(self._shape, nodes))))
        values, has_gaps = [trees.decode(member.raw) for member in members], len(members) < len(nodes)
        if node.holds == items.TEXT:
            whole: Any = "".join([*values, ERASED * has_gaps])
        else:
            whole = b"".join(values) if node.holds == items.BYTES else [each for piece in values for each in piece]
        return Shape(trees.encode(whole), node, members, has_gaps)

    def _mended(self, nodes: list[Node], is_history: bool = False) -> list[list[Shape]]:
        """List what goes in each node's place: any stand-in for half a tool call, and the node unless it is lost."""
        shapes, chats = list(map(self._shape, nodes)), list(map(self._chat, nodes))
        gaps = [shape is None for shape in shapes]
        inserted = stand_ins(chats, gaps)
        if is_history and any(gaps):  # a reducer refuses to remove a message that it was never given
            ids = {"__remove_all__", *(chat.id for chat in chats if chat and chat.role != "remove")}
            is_idle = [bool(chat and chat.role == "remove" and chat.id not in ids) for chat in chats]
            shapes = [None if idle else shape for idle, shape in zip(is_idle, shapes, strict=True)]
        return [
            [*(Shape(trees.raw_of(tree), items.MESSAGE) for tree in inserted.get(place, ())), *filter(None, [shape])]
            for place, shape in enumerate(shapes)
        ]

    def _chat(self, node: Node) -> Chat | None:
        stored = self._index.part(node) if isinstance(node, str) else None
        return stored.chat if stored else None

    def _chat_list(self, node: Node) -> list[Node]:
        """List the elements of a list, or of a snapshot of one. A single message counts as a list of one."""
        if isinstance(node, Object) and isinstance(node.payload, Elements):
            node = node.payload
        if isinstance(node, Elements):
            return self._index.expand(node.members)
        return [node] if isinstance(node, str) and node.startswith(items.MESSAGE) else []

    def _rebuilt(self, value: Value, nodes: list[Node], members: list[Shape]) -> Shape | None:
        node, raw = value[1], trees.raw_list([member.raw for member in members])
        if not nodes or (isinstance(node, str) and len(members) < 2):
            return next(iter(members), None) if nodes else self.value(value)
        return Shape(trees.raw_object(node.code, raw) if isinstance(node, Object) else raw, node)


def _placeholder(node: Node) -> Shape:
    return Shape(_PLACEHOLDERS.get(str(node)[0], NULL), node)
