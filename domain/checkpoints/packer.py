"""Takes a serialized value apart, into parts and the structure that names them."""

from collections.abc import Container, Hashable, Mapping, Sequence
from contextlib import suppress
from secrets import token_urlsafe
from typing import Any, NamedTuple

from mnemolog.domain.checkpoints import chat, growth, items, trees
from mnemolog.domain.checkpoints.chat import Chat
from mnemolog.domain.checkpoints.index import Index
from mnemolog.domain.checkpoints.items import Constant, Elements, Fields, KeyedRows, Node, Object, Part, Pieces, Row
from mnemolog.domain.checkpoints.series import Layout
from mnemolog.domain.checkpoints.shapes import Shape, history_after

Known = dict[Hashable, str]
"""The tokens of parts that needn't be stored again."""
_LITERALS: dict[bytes, Node] = {trees.encode(value): value for value in (None, True, False)}
_LANGGRAPH_OBJECT = b"\xaflanggraph.types"  # such as Send, which can hold a whole state
_SEND = [trees.encode("langgraph.types"), trees.encode("Send")]
_NUMPY_ARRAY = 6  # LangGraph's extension code


class ValueName(NamedTuple):
    """The name of the channel, field or key that a value is under."""

    name: str
    keyed: bool = False


def message_key(message: Chat, raw: bytes, history: int) -> Hashable:
    """Make the key by which a stored message is recognised.

    A message with no id is the same as another only if the same history comes before both, since "yes" can be said
    twice.
    """
    return raw if message.id else (history, raw)


class Packer:
    """Packs the values of one write to the session. It changes nothing that it is given, because the write may fail.

    Each method takes `before`, the shape that the same place had in the parent checkpoint. Whatever is unchanged keeps
    its node, even if its part has been erased since: a running graph must not store that content again.
    """

    def __init__(self, index: Index, messages: Known, recent: Known, lists: Mapping[str, Shape]) -> None:
        """`lists` has the last value of each channel that holds a long list."""
        self._lists = lists
        self._index = index
        self._old_messages, self._old_recent = messages, recent
        self.messages: Known = {}
        self.recent: Known = {}
        self.layout = Layout(index)
        self.parts: dict[str, Part] = {}

    def pack(self, raw: bytes, under: ValueName, before: Shape | None = None) -> Shape:
        if before and before.raw == raw:
            return before
        form = trees.form_of(raw)
        if raw in _LITERALS:
            return Shape(raw, _LITERALS[raw])
        if form == "scalar" or (form == "list" and growth.is_numbers(raw)):
            return self._growing(raw, under, before)
        if _is_message(raw):
            with suppress(trees.TooDeep):
                return self._whole(raw, under)
        if form == "object":
            return self._object(raw, under, before)
        return self._list(raw, under, before) if form == "list" else self._map(raw, before)

    def row(
        self, raws: Sequence[bytes], under: ValueName, before: Shape | None, constants: Container[int] = ()
    ) -> Shape:
        earlier = dict(enumerate(before.members)) if before and isinstance(before.node, Row) else {}
        members = [
            _constant(raw) if place in constants else self.pack(raw, under, earlier.get(place))
            for place, raw in enumerate(raws)
        ]
        return Shape(trees.raw_list(raws), Row(tuple(member.node for member in members)), members)

    def described(self, raw: bytes, constants: frozenset[str], before: Shape | None) -> Shape:
        """Pack a checkpoint or its metadata. `constants` are LangGraph's own keys, and any others are the caller's."""
        if trees.form_of(raw) != "map":
            return self.pack(raw, ValueName("checkpoint"), before)
        if (tree := trees.as_plain_json(raw)) is not None and constants.issuperset(tree):
            return Shape(raw, Constant(tree))
        return self._map(raw, before, constants)

    def opaque(self, raw: bytes, under: ValueName, before: Shape | None, *, unreadable: bool) -> Shape:
        """Pack bytes whose encoding can't be taken apart, as one part."""
        if before and before.raw == raw:
            return before
        return Shape(raw, self._store(items.BYTES, trees.tree_of(raw), under, unreadable=unreadable))

    def _store(self, letter: str, tree: Any, under: ValueName, **options: Any) -> str:
        token = letter + token_urlsafe(8)
        self.parts[token] = Part(token, {under.name: tree}, under.keyed, **options)
        return token

    def _whole(self, raw: bytes, under: ValueName, history: int = 0) -> Shape:
        """Pack a value as one part. A write and the next checkpoint usually hold the same values, and share parts."""
        key: Hashable = under, raw
        if token := self._old_recent.get(key) or self.recent.get(key) or self._known_message(raw):
            return Shape(raw, token)
        tree = trees.tree_of(raw)
        if (message := chat.chat_of(tree)) is None:
            token = self.recent[key] = self._store(_letter(tree), tree, under)
        elif message.is_stand_in:
            token = items.MESSAGE
        elif not (token := self._known_message(key := message_key(message, raw, history))):
            said = message.id in self._index.said
            token = self.messages[key] = self._store(items.MESSAGE, tree, ValueName("message"), said=said)
        return Shape(raw, token)

    def _known_message(self, key: Hashable) -> str | None:
        return self._old_messages.get(key) or self.messages.get(key)

    def _growing(self, raw: bytes, under: ValueName, before: Shape | None) -> Shape:
        is_whole = before and not before.has_gaps and isinstance(before.node, str | Pieces)
        if before is None or not is_whole or (grown := growth.appended(before.raw, raw)) is None:
            return self._whole(raw, under)
        earlier = list(before.members) or [before]
        holds = _letter(trees.tree_of(grown.piece))
        overlap = grown.overlap and trees.tree_of(grown.overlap)
        token = self._store(holds, trees.tree_of(grown.piece), under, after=earlier[-1].node, overlap=overlap)
        members = [*earlier, Shape(grown.piece, token)]
        return Shape(raw, Pieces(holds, self.layout.of(members, before, len(before.members))), members)

    def _list(self, raw: bytes, under: ValueName, before: Shape | None) -> Shape:
        before = before if before and isinstance(before.node, Elements) else None
        # A tool's task and a subgraph are each given a copy of the whole chat.
        if before is None and (channel := self._lists.get(under.name)) and _has_only_grown(channel, raw):
            before = channel
        members, rest = _unchanged_start(raw, before, 1)
        kept = len(members)
        matcher = _Matcher(before.members if before and not kept else ())
        history = members[-1].history if members else 0
        for each in rest:
            member = matcher.next(each) or self._element(each, under, history)
            members.append(member._replace(history=(history := history_after(history, each))))
        return Shape(raw, Elements(self.layout.of(members, before, kept)), members)

    def _element(self, raw: bytes, under: ValueName, history: int) -> Shape:
        """Pack a list's element as one part, unless it holds chat messages. Each of those is erased on its own."""
        if raw in _LITERALS:
            return Shape(raw, _LITERALS[raw])
        if token := self._known_message(raw):
            return Shape(raw, token)
        is_container = trees.form_of(raw) != "scalar" and any(mark in raw for mark in (*chat.MARKS, _LANGGRAPH_OBJECT))
        if not is_container or _is_message(raw):
            with suppress(trees.TooDeep):
                return self._whole(raw, under, history)
        return self.pack(raw, under)

    def _map(self, raw: bytes, before: Shape | None, constants: Container[str] = ()) -> Shape:
        before = before if before and isinstance(before.node, KeyedRows) else None
        members, rest = _unchanged_start(raw, before, 2)
        kept = len(members)
        earlier = {entry.members[0].raw: entry.members for entry in before.members} if before and not kept else {}
        for key, value in zip(rest[::2], rest[1::2], strict=True):
            name = trees.decode(key) if trees.form_of(key) == "scalar" else None
            old_key, old_value = earlier.get(key, (None, None))
            if type(name) is str and name in constants:
                pair = [_constant(key), _constant(value)]
            else:
                under = ValueName(name, True) if type(name) is str else ValueName("value")
                pair = [old_key or self._element(key, ValueName("key"), 0), self.pack(value, under, old_value)]
            members.append(Shape(key + value, Row((pair[0].node, pair[1].node)), pair))
        return Shape(raw, KeyedRows(self.layout.of(members, before, kept)), members)

    def _object(self, raw: bytes, under: ValueName, before: Shape | None) -> Shape:
        code, payload = trees.opened(raw)
        earlier = before.members[0] if before and isinstance(before.node, Object) else None
        if code == _NUMPY_ARRAY:
            return self._whole(raw, under)
        if not trees.names_a_class(code):
            inner = self.pack(payload, under, earlier)
            return Shape(raw, Object(code, inner.node), [inner])
        raws = trees.elements(payload)
        old = earlier.members[2] if earlier and isinstance(earlier.node, Row) and len(earlier.members) > 2 else None
        if (arguments := self._arguments(code, raws, under, old)) is None:
            return self._whole(raw, under)
        members = [arguments if place == 2 else _constant(each) for place, each in enumerate(raws)]
        inner = Shape(payload, Row(tuple(member.node for member in members)), members)
        return Shape(raw, Object(code, inner.node), [inner])

    def _arguments(self, code: int, raws: list[bytes], under: ValueName, before: Shape | None) -> Shape | None:
        """Pack what an object was made from.

        The result is None for an object that is one value, such as a date or a UUID, because it couldn't be made again
        from a placeholder.
        """
        raw = raws[2]
        if raws[:2] == _SEND:
            return self.row(trees.elements(raw), under, before, constants=(0,))
        if trees.form_of(raw) == "list" and code == 0:  # a set or a deque
            return self.pack(raw, under, before)
        if trees.form_of(raw) != "map":
            return None
        pairs = [(trees.tree_of(key), value) for key, value in trees.entries(raw)]
        if not all(type(name) is str for name, _ in pairs):
            return self.pack(raw, under, before)
        named = dict(pairs)
        earlier: dict[str, Shape] = {}
        if before and isinstance(before.node, Fields):
            earlier.update(zip(before.node.names, before.members, strict=True))
        members = [self.pack(value, ValueName(name), earlier.get(name)) for name, value in named.items()]
        return Shape(raw, Fields(tuple(named), tuple(member.node for member in members)), members)


class _Matcher:
    """Finds a list's elements in its previous version. Order counts, so words that are said a second time are new."""

    def __init__(self, earlier: Sequence[Shape]) -> None:
        self._earlier, self._last = earlier, -1
        self._places: dict[bytes, list[int]] = {}
        for place in range(len(earlier) - 1, -1, -1):
            self._places.setdefault(earlier[place].raw, []).append(place)

    def next(self, raw: bytes) -> Shape | None:
        places = self._places.get(raw, [])
        while places and places[-1] <= self._last:
            place = places.pop()
            if not places and not _is_message(raw):  # it has only moved
                return self._earlier[place]
        if not places:
            return None
        self._last = places.pop()
        return self._earlier[self._last]


def _unchanged_start(raw: bytes, before: Shape | None, width: int) -> tuple[list[Shape], list[bytes]]:
    """Split a list or a map into its old members and the raw values after them. Unless it only grew, none is old."""
    count, joined = trees.contents(raw)
    if before and _has_only_grown(before, raw):
        old_count, old = trees.contents(before.raw)
        return list(before.members), trees.split(width * (count - old_count), joined[len(old) :])
    return [], trees.split(width * count, joined)


def _has_only_grown(before: Shape, raw: bytes) -> bool:
    start = len(raw) - len(trees.contents(raw)[1])
    return not before.has_gaps and raw.startswith(trees.contents(before.raw)[1], start)


def _is_message(raw: bytes) -> bool:
    """Only the outermost level is decoded, so a large state that holds messages is not mistaken for one."""
    form = trees.form_of(raw)
    if form == "list":
        return raw.startswith(chat.PAIR_STARTS)
    if form == "scalar" or not any(mark in raw for mark in chat.MARKS):
        return False
    if form == "object":
        code, payload = trees.opened(raw)
        raw = trees.elements(payload)[2] if trees.names_a_class(code) else b"\xc0"
    return trees.form_of(raw) == "map" and chat.is_message([trees.tree_of(key) for key, _ in trees.entries(raw)])


def _constant(raw: bytes) -> Shape:
    return Shape(raw, Constant(trees.tree_of(raw)))


def _letter(tree: Any) -> str:
    if type(tree) is dict:
        return {trees.BINARY: items.BYTES, "float": items.NUMBER}.get(tree.get("$", ""), items.OTHER)
    return items.TEXT if type(tree) is str else items.LIST if type(tree) is list else items.NUMBER
