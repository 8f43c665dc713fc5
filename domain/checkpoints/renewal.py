"""Stores again the older parts that a new checkpoint still uses, so that retention doesn't take them from the thread.

Retention counts a message's age from when it was stored. That is right for a chat message, which is never renewed.
Other state is as young as the last checkpoint that holds it.
"""

import re
from collections.abc import Callable, Iterable, Iterator
from functools import cached_property
from itertools import groupby
from typing import Any

from msgspec.structs import replace

from mnemolog.domain.checkpoints import items
from mnemolog.domain.checkpoints.index import Index, StoredPart
from mnemolog.domain.checkpoints.items import Ancestor, Cells, Node, Saved, Stretch, StructureRecord, Written
from mnemolog.domain.errors import Conflict
from mnemolog.domain.ids import parse_reference
from mnemolog.domain.ports import Streams

MINUTE_MICROS = 60 * 10**6
_DAY_MICROS = 24 * 60 * MINUTE_MICROS
_SMALL_PARTS, _SMALL_BYTES = 32, 2**15
_NOTHING: items.Value = "null", None
_SHORTEST_COPY = 6  # a shorter value, such as "ok", equals a chat message by chance
_ORIGINAL = re.compile(rb',"metadata":\{"renews":"(\w+\.\d{1,18})"\}\}$')
_ORIGINAL_BYTES = 128


def renewal(index: Index, saved: Saved, keep_micros: Callable[[], int | None]) -> list[dict[str, Any]]:
    """Make the messages that renew a checkpoint's old parts.

    `keep_micros` gives the shortest time for which retention keeps a message, if there is one. A small state is renewed
    after a minute. Any other is renewed after a day, or after a quarter of that time if that is less.
    """
    chosen = _Renewal(index, saved, index.now - MINUTE_MICROS)
    if not chosen.is_small():
        period = _DAY_MICROS if (keep := keep_micros()) is None else min(keep // 4, _DAY_MICROS)
        chosen = _Renewal(index, saved, index.now - period)
    structure = [items.structure_message(chosen.records)] if chosen.records else []
    return [*(items.part_message(stored.part) for stored in chosen.parts.values()), *structure]


def citing(message: dict[str, Any], original: str) -> dict[str, Any]:
    """Add to a renewed part the id of the message that it repeats."""
    return {**message, "metadata": {"renews": original}}


def without_citation(payload: bytes) -> bytes:
    cited = _citation(payload)
    return payload[: cited.start()] + b"}" if cited else payload


def require_originals(streams: Streams, payloads: Iterable[bytes]) -> None:
    """Refuse a renewal of a part that has been erased. The caller must hold the write lock.

    An erasure adds nothing to a session, so `expected_last` doesn't notice one.
    """
    for cited in filter(None, map(_citation, payloads)):
        stream, version = parse_reference(cited[1].decode())
        if (original := streams.event(stream, version or 1)) and original.payload is None:
            raise Conflict("A value that this write renews has been erased since it was read. Read the session again.")


def _citation(payload: bytes) -> re.Match[bytes] | None:
    return _ORIGINAL.search(payload, max(len(payload) - _ORIGINAL_BYTES, 0))


class _Renewal:
    def __init__(self, index: Index, saved: Saved, before: int) -> None:
        self._index, self._before = index, before
        self.parts: dict[str, StoredPart] = {}
        self.records: list[StructureRecord] = []
        self._cells: dict[tuple[str, int], Node] = {}
        self._visit([*items.nodes_of(saved), *self._delta_history(saved)])
        places = enumerate(sorted(self._cells))
        for _, group in groupby(places, lambda pair: (pair[1][0], pair[1][1] - pair[0])):
            adjacent = [place for _, place in group]
            self.records.append(Cells(*adjacent[0], tuple(self._cells[place] for place in adjacent)))

    def is_small(self) -> bool:
        count = len(self.parts) + len(self.records) + len(self._cells)
        return count <= _SMALL_PARTS and sum(len(stored.raw) for stored in self.parts.values()) <= _SMALL_BYTES

    @cached_property
    def _chat_texts(self) -> set[str]:
        return {stored.chat.text for stored in self._index.parts.values() if stored.chat}

    def _visit(self, waiting: list[Node | Stretch]) -> None:
        while waiting:
            node = waiting.pop()
            if isinstance(node, Stretch):
                waiting += self._cells_of(node)
            elif not isinstance(node, str):
                waiting += items.children(node)
            elif (stored := self._index.parts.get(node)) and stored.stored_at < self._before and self._is_state(stored):
                self.parts[node] = stored

    def _cells_of(self, stretch: Stretch) -> Iterator[Node]:
        cells = self._index.cells.get(stretch.series, {})
        for place in filter(cells.__contains__, range(stretch.start, stretch.stop)):
            node, stored_at = cells[place]
            if not _is_message(node):  # a message's cell is never older than the message
                yield node
                if stored_at < self._before:
                    self._cells[stretch.series, place] = node

    def _is_state(self, stored: StoredPart) -> bool:
        """Whether a part is renewed. A value that only repeats a chat message isn't: it ages with that message."""
        tree = stored.part.tree
        is_copy = type(tree) is str and len(tree) >= _SHORTEST_COPY and tree in self._chat_texts
        return not is_copy and not _is_message(stored.part.token)

    def _delta_history(self, saved: Saved) -> list[Node]:
        """List the nodes of each `DeltaChannel`'s state, which is its last snapshot and the writes since then."""
        unseeded, nodes = set(saved.deltas) - saved.values.keys(), []
        for ancestor in self._index.ancestors(saved):
            if not unseeded:
                break
            key = ancestor.namespace, ancestor.id
            for write in self._index.writes(*key):
                if write.channel in unseeded:
                    nodes.append(write.value[1])
                    if write.stored_at < self._before:
                        entry = write.place, write.channel, write.value
                        self.records.append(Written(*key, write.task, write.path, (entry,)))
            seeds = {channel: ancestor.values[channel] for channel in unseeded & ancestor.values.keys()}
            nodes += (node for _, node in seeds.values())
            if self._index.saved_at[key] < self._before:
                self.records.append(Ancestor(replace(ancestor, checkpoint=_NOTHING, metadata=_NOTHING, values=seeds)))
            unseeded -= seeds.keys()
        return nodes


def _is_message(node: Node) -> bool:
    return isinstance(node, str) and node.startswith(items.MESSAGE)
