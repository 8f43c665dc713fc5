"""A thread's checkpoints and parts, folded from the messages of its session."""

from collections.abc import Iterable, Iterator, Mapping
from functools import cached_property
from typing import Any, NamedTuple

from mnemolog.domain.checkpoints import items, trees
from mnemolog.domain.checkpoints.chat import Chat, chat_of
from mnemolog.domain.checkpoints.items import (
    Ancestor,
    Cells,
    Dropped,
    Node,
    Part,
    Saved,
    Stretch,
    StructureRecord,
    Value,
    Written,
)

Key = tuple[str, str]
"""A checkpoint's namespace and id."""


class StoredPart:
    def __init__(self, part: Part, message_id: str, stored_at: int) -> None:
        self.part, self.message_id, self.stored_at = part, message_id, stored_at

    @cached_property
    def raw(self) -> bytes:
        return trees.raw_of(self.part.tree)

    @cached_property
    def chat(self) -> Chat | None:
        return chat_of(self.part.tree) if self.part.token.startswith(items.MESSAGE) else None


class Cell(NamedTuple):
    node: Node
    stored_at: int


class Write(NamedTuple):
    path: str
    task: str
    place: int
    channel: str
    value: Value
    stored_at: int


class Index:
    """Everything that a thread's messages hold. Its times are in microseconds, by the store's clock."""

    def __init__(self) -> None:
        self.saved: dict[Key, Saved] = {}
        """Dropped ones too, because a `DeltaChannel` is built from them."""
        self.saved_at: dict[Key, int] = {}
        self.live: dict[str, dict[str, Saved]] = {}
        self.parts: dict[str, StoredPart] = {}
        self.cells: dict[str, dict[int, Cell]] = {}
        self.ends: dict[str, int] = {}
        """Where each series goes on. A stretch counts too, so the place of a lost cell is never given to another."""
        self.said: set[str] = set()
        """The ids of the session's plain messages."""
        self.now = 0
        self._writes: dict[Key, dict[tuple[str, int], Write]] = {}

    def take(self, fields: Mapping[str, Any], where: str, stored_at: int) -> None:
        """Add one message of the session to the index. `where` is the message's id."""
        self.now = max(self.now, stored_at)
        item = items.from_message(fields, where)
        if isinstance(item, Part):
            self.parts[item.token] = StoredPart(item, where, stored_at)
        elif item is not None:
            for record in item:
                self._apply(record, stored_at)
        else:
            self.note_plain(fields)

    def note_plain(self, fields: Mapping[str, Any]) -> None:
        if isinstance(said := fields.get("id"), str):
            self.said.add(said)

    def part(self, token: str) -> StoredPart | None:
        """Find a part by its token. One that was stored after its plain message counts as lost once that has gone."""
        stored = self.parts.get(token)
        has_outlasted = stored and stored.part.said and stored.chat and stored.chat.id not in self.said
        return None if has_outlasted else stored

    def expand(self, members: Iterable[Node | Stretch]) -> list[Node]:
        """List a list's members. Each cell that is lost gives a token that names no part."""
        nodes: list[Node] = []
        for member in members:
            if isinstance(member, Stretch):
                cells = map(self.cells.get(member.series, {}).get, range(member.start, member.stop))
                nodes += (cell.node if cell else items.MESSAGE for cell in cells)
            else:
                nodes.append(member)
        return nodes

    def find(self, namespace: str, checkpoint: str | None) -> Saved | None:
        """Find a checkpoint that hasn't been dropped. Without an id, find the newest."""
        live = self.live.get(namespace, {})
        return live.get(checkpoint or max(live, default=""))

    def checkpoints(self) -> list[Saved]:
        return [saved for live in self.live.values() for saved in live.values()]

    def ancestors(self, saved: Saved) -> Iterator[Saved]:
        seen = {saved.id}
        while (parent := self.saved.get((saved.namespace, saved.parent or ""))) and parent.id not in seen:
            seen.add(parent.id)
            yield (saved := parent)

    def writes(self, namespace: str, checkpoint: str) -> list[Write]:
        return list(self._writes.get((namespace, checkpoint), {}).values())

    def _apply(self, record: StructureRecord, stored_at: int) -> None:
        self._note_stretches(items.nodes_of(record))
        if isinstance(record, Cells):
            cells = self.cells.setdefault(record.series, {})
            cells.update((place, Cell(node, stored_at)) for place, node in enumerate(record.members, record.start))
            self._note_end(record.series, record.start + len(record.members))
        elif isinstance(record, Saved):
            self.saved[record.namespace, record.id] = record
            self.saved_at[record.namespace, record.id] = stored_at
            self.live.setdefault(record.namespace, {})[record.id] = record
        elif isinstance(record, Ancestor):
            self.saved.setdefault((record.saved.namespace, record.saved.id), record.saved)
            self.saved_at[record.saved.namespace, record.saved.id] = stored_at
        elif isinstance(record, Written):
            self._note_writes(record, stored_at)
        elif isinstance(record, Dropped):
            for namespace, checkpoint in record.checkpoints:
                self.live.get(namespace, {}).pop(checkpoint, None)

    def _note_writes(self, written: Written, stored_at: int) -> None:
        writes = self._writes.setdefault((written.namespace, written.id), {})
        for place, channel, value in written.writes:
            earlier = writes.get((written.task, place))
            # LangGraph's rule: an error or an interrupt replaces the last one, and other writes count once.
            if place < 0 or earlier is None or earlier.value == value:
                writes[written.task, place] = Write(written.path, written.task, place, channel, value, stored_at)

    def _note_stretches(self, nodes: Iterable[Node | Stretch]) -> None:
        waiting = list(nodes)
        while waiting:
            if isinstance(node := waiting.pop(), Stretch):
                self._note_end(node.series, node.stop)
            elif type(node) is not str:
                waiting += items.children(node)

    def _note_end(self, series: str, end: int) -> None:
        self.ends[series] = max(self.ends.get(series, 0), end)
