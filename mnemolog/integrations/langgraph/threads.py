"""A thread's session, and the index of it that a process keeps."""

import threading
import time
import weakref
from collections import OrderedDict, deque
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cache, partial
from itertools import islice
from typing import Any

import msgspec

import mnemolog
from mnemolog.api.recorded_calls import is_recorded
from mnemolog.domain.checkpoints import conversion, first_release, items, renewal
from mnemolog.domain.checkpoints.index import Index, Key
from mnemolog.domain.checkpoints.thread_labels import ThreadLabels
from mnemolog.domain.checkpoints.writer import AppendDraft, PutWrites, Writer
from mnemolog.domain.times import to_micros
from mnemolog.engine import pipeline
from mnemolog.engine.runs.step_calls import current_driver
from mnemolog.operations.sessions import message_retention

Fields = dict[str, Any]
Fill = Callable[[AppendDraft], bool]
_KEPT_THREADS = 256
_KEPT_BYTES = 64 * 2**20
_WRITE_ATTEMPTS = 100
_GIVE_WAY_SECONDS = 0.0002
_BATCH_MESSAGES = 5000
_BATCH_BYTES = 16 * 2**20


@dataclass
class QueuedWrites:
    """A task's writes, whose caller is waiting for the thread's lock. Whoever holds the lock may store them."""

    fill: Fill
    is_taken: bool = False
    is_stored: bool = False


class Thread:
    """One thread's session, and what this process knows of it. A caller holds `lock` while using it."""

    def __init__(self, mem: mnemolog.Memory, name: str) -> None:
        self.name, self.lock = name, threading.Lock()
        self.session = mem.session(items.SESSION_PREFIX + name)
        self.writer = Writer()
        self.size_bytes = self.users = 0
        self.held: dict[Key, list[PutWrites]] = {}
        self._waiting: deque[QueuedWrites] = deque()
        self._mem, self._last, self._count = mem, "", 0
        self._lost: set[Key] = set()
        self._labels = ThreadLabels()
        # The run that has itself read or written every message in the index, if there is one.
        self._reader: weakref.ref[Any] | None = None
        # The messages that a run's recording gave, if they are in the first release's format. Their index names parts
        # that the store doesn't have, so nothing may be written on top of it.
        self._recorded: list[mnemolog.Message] = []

    @property
    def index(self) -> Index:
        return self.writer.index

    def refresh(self) -> Index:
        """Add to the index what others have stored. If anything has been erased or deleted, read the session again."""
        if self._recorded and not is_recorded(partial(self.session.messages, after=self._last)):
            return self._reload()
        if self._last and not self._must_read_whole():
            try:
                added = self.session.messages(after=self._last)
            except mnemolog.Invalid:  # the session was erased, so the id is no longer one of its own
                return self._reload()
            # Only a read of the whole session restates old checkpoints.
            if self._recorded or not any(map(is_old_checkpoint, added)):
                self._take(added)
                if [info.messages for info in self._mem.sessions(name=self.session.name)] == [self._count]:
                    return self.index
        return self._reload()

    def save(self, fill: Fill) -> None:
        """Store what `fill` puts in a draft, if it returns True. It is called again if the session has changed.

        Writes that are waiting go in the same commit. If that is refused, each caller tries alone, for its own error.
        """
        others = self._take_waiting()
        try:
            self._save_with(others, fill)
        except (mnemolog.Invalid, mnemolog.LimitExceeded):
            if not others:
                raise
            self._save_with([], fill)

    def save_writes(self, fill: Fill) -> None:
        """Do as `save` does, for a caller that doesn't hold the lock. It returns once the writes are in the log."""
        waiting = QueuedWrites(fill)
        if current_driver() is None:  # a run's writes are its own steps, with its own labels
            self._waiting.append(waiting)
            # LangGraph starts a task's writes and the next checkpoint together, and the writes get here first.
            time.sleep(_GIVE_WAY_SECONDS)
        with self.lock:
            waiting.is_taken = True
            if not waiting.is_stored:
                self.save(fill)

    def _take_waiting(self) -> list[QueuedWrites]:
        count = len(self._waiting) if current_driver() is None else 0
        waiting = (self._waiting.popleft() for _ in range(count))
        return [each for each in waiting if not each.is_taken]

    def _save_with(self, others: list[QueuedWrites], fill: Fill) -> None:
        drafts: list[AppendDraft] = []

        def plan() -> list[Fields]:
            if self._lost:  # any of them may have to be refused or held back
                others.clear()
            drafts[:] = [self.writer.draft()]
            filled = [*(other.fill(drafts[0]) for other in others), fill(drafts[0])]
            return drafts[0].messages() if any(filled) else []

        self.write(plan)
        self.writer.commit(drafts[0])
        for other in others:
            other.is_stored = True

    def renew(self, key: Key) -> None:
        """Keep the state of a checkpoint that has just been saved from ageing out before the checkpoint does."""
        if not self.writer.is_due_renewal(key[0]):
            return
        keep_micros = cache(partial(pipeline.run, self._mem.transport, message_retention.shortest_micros.bind()))

        def plan() -> list[Fields]:
            if not self.writer.renewal(key, keep_micros):
                return []
            self.refresh()  # what has been erased since the last read must not be stored again
            return [
                renewal.citing(each, self.index.parts[token].message_id) if (token := items.token_of(each)) else each
                for each in self.writer.renewal(key, keep_micros)
            ]

        self.write(plan)
        self.writer.commit_renewal(key[0])

    def write(self, plan: Callable[[], list[Fields]]) -> None:
        """Append what `plan` makes of the index, provided that the session is still as the index has it."""
        if self._recorded or (self._is_new_to_run() and self._labels.restrictions()):
            self._reload()
        is_checked = True
        for _ in range(_WRITE_ATTEMPTS):
            try:
                for batch in batches(self._labelled(plan())):
                    self._take(self.session.extend(batch, expected_last=self._last if is_checked else None))
                return
            except mnemolog.Conflict:
                if not is_checked:
                    raise
                expected = self._last
                self.refresh()
                # With nothing new to see, the newest message is an erased one, whose id no read gives.
                is_checked = self._last != expected
        raise mnemolog.Unavailable(f"Other writers kept changing thread {self.name!r}. Try again.")

    def drop(self, checkpoints: list[Key]) -> None:
        """Retract checkpoints, in the first release's format if that is how the current run recorded it."""
        old = [first_release.message_of(first_release.Dropped(checkpoints))] if self._recorded else []
        if old and is_recorded(extend := partial(self.session.extend, old, expected_last=self._last)):
            self._take(extend())
        else:
            self.write(lambda: [items.structure_message([items.Dropped(checkpoints)])])

    def require_kept(self, namespace: str, checkpoint: str | None, child: str | None = None) -> None:
        """Refuse to build on an erased checkpoint.

        A running graph still holds the state that was erased, and goes on saving after its first error. So the refused
        `child` counts as erased too.
        """
        if (namespace, checkpoint) in self._lost and (namespace, checkpoint) not in self.index.saved:
            if child:
                self._lost.add((namespace, child))
                self.held.pop((namespace, child), None)
            raise mnemolog.Erased(
                f"Thread {self.name!r} was erased or deleted while this run was using it, so the run's state "
                "wasn't saved. Invoke the graph again."
            )

    def hold(self, writes: PutWrites) -> bool:
        """Hold back writes that come before their checkpoint in a thread that has lost one, and say whether it did.

        Only the checkpoint's parent tells whether they were made from erased state.
        """
        key = writes.namespace, writes.id
        if not self._lost or key in self.index.saved or key in self.refresh().saved:
            return False
        self.held.setdefault(key, []).append(writes)
        return True

    def _is_new_to_run(self) -> bool:
        driver = current_driver()
        return driver is not None and (self._reader is None or self._reader() is not driver)

    def _must_read_whole(self) -> bool:
        """Whether the current run has yet to read the whole session.

        A run takes labels, and erasure follows it, only by what it has read from the store, so the index can't stand in
        for that read. A run that the first release recorded may have read only the newest messages, and is replayed as
        it was.
        """
        if not self._is_new_to_run():
            return False
        whole, newest = partial(self.session.messages), partial(self.session.messages, after=self._last)
        return is_recorded(whole) or not is_recorded(newest)

    def _labelled(self, messages: list[Fields]) -> list[Fields]:
        """Give messages the thread's labels. A run's writes inherit the restrictions, which passing could loosen."""
        restrictions = self._labels.restrictions() if messages and current_driver() is None else {}
        return [message | restrictions | self._labels.subjects(message) for message in messages]

    def _reload(self) -> Index:
        is_replayed = is_recorded(partial(self.session.messages))
        messages = self.session.messages()
        if (is_old := is_unconverted(messages)) and not is_replayed:
            raise mnemolog.Unavailable(
                f"Thread {self.name!r} is in the first release's format, and the store hasn't converted it. "
                "Upgrade the server, or read the thread once outside a replay or a fork."
            )
        self._recorded = list(messages) if is_old else []
        index = _index_of_old(messages) if is_old else _extended(Index(), messages)
        self._lost |= self.index.saved.keys() - index.saved.keys()
        self.writer.start_again(index)
        self._last, self._count, self.size_bytes, self._labels = "", 0, 0, ThreadLabels()
        self._reader = weakref.ref(driver) if (driver := current_driver()) else None
        self._count_in(messages)
        return index

    def _take(self, messages: list[mnemolog.Message]) -> None:
        if not self._recorded:
            _extended(self.index, messages)
        elif messages:
            self._recorded += messages
            self.writer.start_again(_index_of_old(self._recorded))
        self._count_in(messages)

    def _count_in(self, messages: list[mnemolog.Message]) -> None:
        if messages and self._reader and self._reader() is not current_driver():
            self._reader = None
        for message in messages:
            self._labels.add(message.fields, message.classification, message.purposes, message.subjects)
            self.size_bytes += _size_bytes(message.fields)
            self._last, self._count = message.id, self._count + 1


class Threads:
    """The threads that were used most recently. One that has been dropped is read again when it is next needed."""

    def __init__(self, mem: mnemolog.Memory) -> None:
        self._mem, self._lock = mem, threading.Lock()
        self._kept: OrderedDict[str, Thread] = OrderedDict()

    def names(self) -> list[str]:
        prefix = items.SESSION_PREFIX
        names = (info.name for info in self._mem.sessions() if info.messages and info.name.startswith(prefix))
        return list(dict.fromkeys(name.removeprefix(prefix) for name in names))

    @contextmanager
    def use(self, thread_id: object) -> Iterator[Thread]:
        """Give a thread, and hold its lock until the block ends."""
        with self.kept(thread_id) as thread, thread.lock:
            yield thread

    @contextmanager
    def kept(self, thread_id: object) -> Iterator[Thread]:
        """Give a thread without taking its lock. It stays in the cache until the block ends."""
        if thread_id is None:
            raise mnemolog.Invalid("The config has no thread. Pass {'configurable': {'thread_id': ...}}.")
        name = str(thread_id)
        with self._lock:
            if name not in self._kept:
                self._make_room()
                self._kept[name] = Thread(self._mem, name)
            self._kept.move_to_end(name)
            thread = self._kept[name]
            thread.users += 1
        try:
            yield thread
        finally:
            with self._lock:
                thread.users -= 1

    def _make_room(self) -> None:
        size = sum(thread.size_bytes for thread in self._kept.values())
        for name, thread in list(self._kept.items()):
            if len(self._kept) < _KEPT_THREADS and size <= _KEPT_BYTES:
                return
            if not (thread.users or thread.held):
                size -= self._kept.pop(name).size_bytes


def is_old_checkpoint(message: mnemolog.Message) -> bool:
    return first_release.item_of(message.fields) is not None


def is_unconverted(messages: list[mnemolog.Message]) -> bool:
    """Whether a thread's newest checkpoint is in the first release's format."""
    checkpoints = (m for m in reversed(messages) if is_old_checkpoint(m) or m.fields.get("type") == items.STRUCTURE)
    return any(map(is_old_checkpoint, islice(checkpoints, 1)))


def _extended(index: Index, messages: list[mnemolog.Message]) -> Index:
    for message in messages:
        index.take(message.fields, message.id, to_micros(message.at, "at"))
    return index


def _index_of_old(messages: list[mnemolog.Message]) -> Index:
    return conversion.index_of((m.fields, conversion.MessageStamp(m.id, to_micros(m.at, "at"))) for m in messages)


def labels_of(message: mnemolog.Message) -> Fields:
    """Get the labels that a copy of a message needs. A run that has read it passes on all but its subjects anyway."""
    if current_driver() is not None:
        return {"subjects": list(message.subjects)} if message.subjects else {}
    labels = {"purposes": message.purposes, "subjects": message.subjects}
    stricter = {"classification": message.classification} if message.classification != "internal" else {}
    return {name: list(names) for name, names in labels.items() if names} | stricter


def batches(messages: Iterable[Fields]) -> Iterator[list[Fields]]:
    batch: list[Fields] = []
    size = 0
    for message in messages:
        batch.append(message)
        size += _size_bytes(message)
        if len(batch) == _BATCH_MESSAGES or size > _BATCH_BYTES:
            yield batch
            batch, size = [], 0
    if batch:
        yield batch


def _size_bytes(fields: Fields) -> int:
    return len(msgspec.json.encode(fields))
