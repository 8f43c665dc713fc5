"""Group commit: writers that arrive while the disk is busy share the next sync. There is no background thread."""

import os
import threading
from collections.abc import Callable

from mnemolog.domain.batch import Batch
from mnemolog.domain.errors import Unavailable
from mnemolog.domain.events import Event

_GROUP_WRITES = 256


class Write:
    """One command, waiting for a leader to decide and commit it."""

    __slots__ = ("decide", "durable", "error", "events", "finished", "purges", "wake")

    def __init__(self, decide: Callable[[Batch], object], durable: bool) -> None:
        self.decide = decide
        self.durable = durable
        self.events: list[Event] = []
        self.purges: list[tuple[int, list[Event]]] = []
        self.error: BaseException | None = None
        self.finished = False
        self.wake = threading.Lock()
        self.wake.acquire()


class CommitQueue:
    """The thread of the first write in the queue is the leader. It commits all that wait, and wakes the next leader."""

    _queue: list[Write]

    def __init__(self, commit: Callable[[list[Write]], None]) -> None:
        self._commit = commit
        self._reset()

    def submit(self, write: Write) -> list[Event]:
        if self._pid != os.getpid():
            self._reset()  # the writers that were waiting at a fork are the parent's
        try:
            with self._guard:
                self._queue.append(write)
                leads = len(self._queue) == 1
            if not leads:
                write.wake.acquire()
            if not write.finished:
                self._lead()
        except BaseException:
            self._abandon(write)
            raise
        if write.error is not None:
            raise write.error
        return write.events

    def _lead(self) -> None:
        with self._guard:
            group = self._queue[:_GROUP_WRITES]
        try:
            self._commit(group)
        except BaseException as error:
            for write in group:
                write.error = write.error or _shared(error)
            raise
        finally:
            with self._guard:
                self._queue = [write for write in self._queue if write not in group]
                for write in group:
                    write.finished = True
                for write in group[1:] + self._queue[:1]:
                    write.wake.release()

    def _abandon(self, write: Write) -> None:
        """Take an interrupted write out of the queue. If it was leading, the next write leads."""
        with self._guard:
            if write in self._queue:
                led = self._queue[0] is write
                self._queue.remove(write)
                if led and self._queue:
                    self._queue[0].wake.release()

    def _reset(self) -> None:
        self._pid = os.getpid()
        self._guard = threading.Lock()
        self._queue = []


def _shared(error: BaseException) -> Exception:
    failure = Unavailable(f"The commit that this write shared failed ({error!r}). Retry, with an idempotency key.")
    failure.__cause__ = error
    return failure
