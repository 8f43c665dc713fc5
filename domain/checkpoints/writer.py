"""Turns LangGraph's checkpoints and writes into the messages of a session."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple

from mnemolog.domain.checkpoints import items, trees
from mnemolog.domain.checkpoints.chat import chat_of
from mnemolog.domain.checkpoints.index import Index, Key
from mnemolog.domain.checkpoints.items import Elements, Node, Saved, Stretch, StructureRecord, Value, Written
from mnemolog.domain.checkpoints.packer import Known, Packer, ValueName, message_key
from mnemolog.domain.checkpoints.renewal import MINUTE_MICROS, renewal
from mnemolog.domain.checkpoints.shapes import Loader, Shape, Typed, readable_raw

_CHECKPOINT_KEYS = frozenset({"v", "ts", "channel_versions", "versions_seen", "updated_channels"})
_DELTA_COUNTERS = "counters_since_delta_snapshot"
_METADATA_KEYS = frozenset({"source", "step", "parents", _DELTA_COUNTERS})
_RESUME = "__resume__"  # the answers to a task's interrupts, which are matched by position
_REMEMBERED_NAMESPACES = 32
_MOST_RECENT = 4096


class Put(NamedTuple):
    """The serialized arguments of a call of the saver's `put`."""

    namespace: str
    id: str
    parent: str | None
    checkpoint: Typed
    metadata: Typed
    values: Mapping[str, Typed]


class PutWrites(NamedTuple):
    """The serialized arguments of a call of the saver's `put_writes`."""

    namespace: str
    id: str
    task: str
    path: str
    writes: Sequence[tuple[int, str, Typed]]


class Shapes(NamedTuple):
    """A checkpoint's values, as the graph had them."""

    id: str = ""
    checkpoint: Shape | None = None
    metadata: Shape | None = None
    values: Mapping[str, Shape] = {}


class AppendDraft:
    """The messages of one append to the session, while they are being put together."""

    def __init__(self, index: Index, packer: Packer) -> None:
        self._index, self.packer = index, packer
        self.shapes: dict[str, Shapes] = {}
        self.written: dict[Key, list[tuple[str, Value]]] = {}
        self._records: list[StructureRecord] = []
        self._said: dict[str, dict[str, Any]] = {}

    def put(self, put: Put, parent: Shapes) -> Saved:
        checkpoint = self._described(put.checkpoint, _CHECKPOINT_KEYS, parent.checkpoint)
        metadata = self._described(put.metadata, _METADATA_KEYS, parent.metadata)
        shapes = {
            channel: self._pack(typed, channel, parent.values.get(channel)) for channel, typed in put.values.items()
        }
        values = {channel: (put.values[channel][0], shape.node) for channel, shape in shapes.items()}
        described = (put.checkpoint[0], checkpoint.node), (put.metadata[0], metadata.node)
        self._records.append(saved := Saved(put.namespace, put.id, put.parent, *described, values, _deltas(metadata)))
        self.shapes[put.namespace] = Shapes(put.id, checkpoint, metadata, shapes)
        return saved

    def put_writes(self, put: PutWrites) -> list[tuple[str, Value]]:
        writes = tuple((place, name, (typed[0], self._pack(typed, name).node)) for place, name, typed in put.writes)
        self._records.append(Written(put.namespace, put.id, put.task, put.path, writes))
        written = [(channel, value) for _, channel, value in writes]
        self.written.setdefault((put.namespace, put.id), []).extend(written)
        return written

    def say_state(self, namespace: str, parent: Shapes) -> None:
        """Add the chat messages that the checkpoint's lists have gained as plain messages, which search can find."""
        for channel, shape in self.shapes[namespace].values.items():
            if isinstance(shape.node, Elements) and shape is not (before := parent.values.get(channel)):
                self._say(_gained(shape.members, before.members if before else ()), needs_id=False)

    def say_writes(self, values: Iterable[Value]) -> None:
        """Add the chat messages in some writes as plain messages, since a `DeltaChannel` has them nowhere else.

        A message with no id is left out, because it couldn't be told from a later copy.
        """
        for _, node in values:
            self._say(self.packer.layout.expand(node.members) if isinstance(node, Elements) else [node], needs_id=True)

    def messages(self) -> list[dict[str, Any]]:
        """List what to append. A part comes before its plain message, and both before the structure that names them."""
        parts = map(items.part_message, self.packer.parts.values())
        structure = items.structure_message([*self.packer.layout.records(), *self._records])
        return [*parts, *self._said.values(), structure]

    def _pack(self, typed: Typed, channel: str, before: Shape | None = None) -> Shape:
        if before and typed[0] == "msgpack" and before.raw == typed[1]:
            return before
        if (raw := readable_raw(typed)) is None:
            # The strings in a pickle can be read where they lie.
            return self.packer.opaque(
                trees.encode(typed[1]), ValueName(channel), before, unreadable=typed[0] != "pickle"
            )
        if channel == _RESUME and trees.form_of(raw) == "list":
            return self.packer.row(trees.elements(raw), ValueName(channel), None)
        return self.packer.pack(raw, ValueName(channel), before)

    def _described(self, typed: Typed, constants: frozenset[str], before: Shape | None) -> Shape:
        raw = readable_raw(typed)
        return self._pack(typed, "checkpoint", before) if raw is None else self.packer.described(raw, constants, before)

    def _say(self, nodes: Iterable[Node], needs_id: bool) -> None:
        for token in (node for node in nodes if isinstance(node, str) and node.startswith(items.MESSAGE)):
            stored = self._index.part(token)
            part = stored.part if stored else self.packer.parts.get(token)
            message = part and chat_of(part.tree)
            if message and message.text and message.spelling != "pair" and (message.id or not needs_id):
                key = message.id or token
                if key not in self._index.said:
                    speaker = {"name": message.name} if message.name and message.role != "tool" else {}
                    self._said.setdefault(key, {"role": message.role, "content": message.text, "id": key, **speaker})


class Writer:
    """What a process remembers of a thread's recent values, so that each is stored once."""

    def __init__(self) -> None:
        self.index = Index()
        self._shapes: dict[str, Shapes] = {}
        self._messages: Known = {}
        self._recent: Known = {}
        self._lists: dict[str, Shape] = {}
        self._renewed_at: dict[str, int] = {}

    def start_again(self, index: Index) -> None:
        """Switch to a new index, because something has gone from the session.

        The lost parts are forgotten, so a caller who gives the same content again, outside a running graph, has it
        stored again.
        """
        self.index = index
        self._messages = {key: token for key, token in self._messages.items() if index.part(token)}
        self._lists.clear()
        self._recent.clear()

    def forget_run(self, namespace: str) -> None:
        """Forget a namespace's values, because its next checkpoint doesn't come from the graph that had them."""
        self._shapes.pop(namespace, None)

    def draft(self) -> AppendDraft:
        return AppendDraft(self.index, Packer(self.index, self._messages, self._recent, self._lists))

    def commit(self, draft: AppendDraft) -> None:
        """Remember what a draft holds, once its messages have been stored."""
        if len(self._recent) > _MOST_RECENT:
            self._recent.clear()
        self._messages.update(draft.packer.messages)
        self._recent.update(draft.packer.recent)
        for namespace, shapes in draft.shapes.items():
            self._shapes.pop(namespace, None)
            self._shapes[namespace] = shapes
            self._lists.update((name, shape) for name, shape in shapes.values.items() if _is_long_list(shape))
        while len(self._shapes) > _REMEMBERED_NAMESPACES:
            self._renewed_at.pop(oldest := next(iter(self._shapes)), None)
            del self._shapes[oldest]

    def parent(self, key: Key) -> Shapes:
        remembered, saved = self._shapes.get(key[0]), self.index.saved.get(key)
        if saved is None:
            return Shapes()
        return remembered if remembered and remembered.id == saved.id else self.load(saved)

    def load(self, saved: Saved) -> Shapes:
        """Load a checkpoint's values. Recent parts are forgotten, since by now they may be too old to share."""
        self._recent.clear()
        self._lists.clear()
        loader = Loader(self.index)
        values = {channel: shape for channel, value in saved.values.items() if (shape := loader.value(value))}
        for members in (shape.members for shape in values.values() if isinstance(shape.node, Elements)):
            for member, history in zip(members, [0, *(each.history for each in members)], strict=False):
                if isinstance(member.node, str) and (stored := self.index.part(member.node)) and stored.chat:
                    self._messages[message_key(stored.chat, member.raw, history)] = member.node
        return Shapes(saved.id, loader.value(saved.checkpoint), loader.value(saved.metadata), values)

    def is_due_renewal(self, namespace: str) -> bool:
        """Whether to look for old parts. That takes longer as the state grows, so it is done at most once a minute."""
        return self.index.now - self._renewed_at.get(namespace, 0) >= MINUTE_MICROS

    def renewal(self, key: Key, keep_micros: Callable[[], int | None] = lambda: None) -> list[dict[str, Any]]:
        return renewal(self.index, self.index.saved[key], keep_micros) if key in self.index.saved else []

    def commit_renewal(self, namespace: str) -> None:
        self._renewed_at[namespace] = self.index.now
        self._recent.clear()


def _gained(members: Sequence[Shape], earlier: Sequence[Shape]) -> Iterator[Node]:
    if members[: len(earlier)] == earlier:
        return (member.node for member in members[len(earlier) :])
    old = {member.node for member in earlier}
    return (member.node for member in members if member.node not in old)


def _is_long_list(shape: Shape) -> bool:
    return isinstance(shape.node, Elements) and any(isinstance(member, Stretch) for member in shape.node.members[:1])


def _deltas(metadata: Shape) -> tuple[str, ...]:
    if _DELTA_COUNTERS.encode() not in metadata.raw or trees.form_of(metadata.raw) != "map":
        return ()
    counters = dict(trees.entries(metadata.raw)).get(trees.encode(_DELTA_COUNTERS))
    return tuple(trees.decode(counters) or ()) if counters else ()
