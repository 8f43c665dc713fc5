"""One node among those that share a log: keeping up with the others, and with their erasures."""

import math
import time
import weakref
from collections.abc import Callable, Iterable, Sequence
from functools import partial

from mnemolog.domain.batch import Batch
from mnemolog.domain.catalog import topics_other_than
from mnemolog.domain.errors import Invalid
from mnemolog.domain.event_log import EventLog
from mnemolog.domain.governance import seals
from mnemolog.domain.governance.erasures import BodiesPurged, ranges_of
from mnemolog.domain.ports import Log
from mnemolog.infrastructure import logs
from mnemolog.infrastructure.node_folder import NodeFolder
from mnemolog.infrastructure.postgres.follower import Follower
from mnemolog.infrastructure.postgres.recorder import Recorder
from mnemolog.infrastructure.postgres.roster import Roster
from mnemolog.infrastructure.postgres.server import Server
from mnemolog.infrastructure.postgres.signer import NodeKeys
from mnemolog.infrastructure.postgres.vectors import SharedVectors
from mnemolog.replay.derived import Derived

CONFIRMATION_SECONDS = 2.0
_ASKING_SECONDS = 0.02
_READER_SECONDS = 1.0
_HEARTBEAT_SECONDS = 10.0
_NOT_PURGES = topics_other_than([BodiesPurged])
ClearFiles = Callable[[Iterable[int], float], str | None]
"""Removes the purged positions' content from this machine's files, waiting up to so many seconds for readers.

It returns the name of a file in which a reader keeps old pages. Erasure provides it.
"""


class Node:
    """This process's part in a shared log. `copy` is the node's own copy of the log, and reading it fetches nothing."""

    _clear_files: ClearFiles

    def __init__(
        self,
        log: EventLog,
        copy: Log,
        server: Server,
        derived: Derived,
        keys: NodeKeys,
        vectors: SharedVectors,
        folder: NodeFolder,
        blobs_are_files: bool,
    ) -> None:
        self.roster = Roster(server, folder.id, folder.name)
        self.turn_at = server.turn_at
        self._log, self._copy, self._server, self._derived = log, copy, server, derived
        self._keys, self._vectors, self._folder, self._blobs_are_files = keys, vectors, folder, blobs_are_files
        self._seen = copy.end().position
        self._scrubbed = min(folder.scrubbed(), self._seen)
        self._indexed = 0
        self._reported_at = -math.inf
        self._is_closed = False
        self._stop: Callable[[], object] = lambda: None

    def start(self, clear_files: ClearFiles) -> None:
        """Apply the erasures that this node missed, and follow the log from then on."""
        self._clear_files = clear_files
        self.roster.report(self._scrubbed)  # first, so that any later erasure knows of it
        self._keep_clean()
        self._keys.offer()
        # The thread holds this weakly, so that a store that is dropped without being closed leaves no thread behind.
        step = partial(_step_if_alive, weakref.WeakMethod(self._step))
        follower = Follower(self._server, Recorder(self._server).channel, self.roster.attend, step)
        self._stop = weakref.finalize(self, follower.stop)

    def close(self) -> None:
        self._is_closed = True
        self._stop()

    def erase(self, clear_files: ClearFiles, purged: Sequence[int], wait_seconds: float) -> str | None:
        """Finish an erasure on this node, and clear what nodes share too. Return a file that a reader holds, if any."""
        self._vectors.erase(ranges_of(sorted(purged)))
        return self._scrub(clear_files, wait_seconds, purged)

    def await_others(self, position: int, wait_seconds: float) -> None:
        """Give the nodes that are online a moment to confirm a purge."""
        deadline = time.monotonic() + min(wait_seconds, CONFIRMATION_SECONDS)
        while time.monotonic() < deadline and any(m.online and m.scrubbed < position for m in self.roster.members()):
            time.sleep(_ASKING_SECONDS)

    def name_key(self) -> None:
        """Put a key that was only claimed into the log, so that a rotation can replace it even if it is lost."""

        def command(batch: Batch) -> None:
            if not seals.current_key(batch.streams) and (key := self._keys.agreed()):
                seals.record(batch, seals.KeySet(key))

        self._log.write(command)

    def _step(self) -> bool:
        """Catch up with the log, its erasures first. Return whether the follower should look again soon."""
        # Only this node's own calls move the copy between steps. Indexing beside them would slow them down.
        is_busy = self._copy.end().position != self._seen
        with self._log.current():
            before, self._seen = self._seen, self._log.end().position
            is_clean = self._keep_clean()
            if not is_busy:
                self._index()
        return self._seen != before or not is_clean

    def _index(self) -> None:
        if self._indexed != self._seen:
            self._derived.catch_up(self._stop_if_closed)
            self._indexed = self._seen

    def _keep_clean(self) -> bool:
        """Apply other nodes' erasures to this node's files. Return False if a reader held that up."""
        if busy := self._scrub(self._clear_files, _READER_SECONDS):
            logs.info("scrub_waiting", file=busy)
        return not busy

    def _scrub(self, clear_files: ClearFiles, wait_seconds: float, finishing: Sequence[int] = ()) -> str | None:
        """Clear what has been purged since the last time, and tell the other nodes. Return a file that a reader holds.

        Any number of threads and processes may do this at once, because each reports only what it has cleared itself.
        """
        after, end = self._scrubbed, self._log.end().position
        lists = (event.envelope.facts for events in self._log.between(after, end, _NOT_PURGES) for event in events)
        purged = {*finishing, *(position for facts in lists for position in facts.positions())}
        # A folder of blobs may be this node's alone. A bucket is cleared by the node that finishes the erasure.
        with_blobs = purged if self._blobs_are_files else finishing
        if purged and (busy := clear_files(with_blobs, wait_seconds)):
            return busy
        if purged or time.monotonic() - self._reported_at > _HEARTBEAT_SECONDS:
            self._folder.note_scrubbed(end)
            self.roster.report(end)
            self._reported_at = time.monotonic()
        self._scrubbed = max(self._scrubbed, end)
        return None

    def _stop_if_closed(self, task: str, done: int, total: int) -> None:
        if self._is_closed:
            raise Invalid("The store is closed.")


def _step_if_alive(reference: "weakref.WeakMethod[Callable[[], bool]]") -> bool:
    step = reference()
    return step is not None and step()
