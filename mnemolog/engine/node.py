"""One node among those that share a log: keeping up with the others, and with their erasures."""

import math
import time
import weakref
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager
from functools import partial

from mnemolog.domain.batch import Batch
from mnemolog.domain.catalog import topics_other_than
from mnemolog.domain.errors import Invalid
from mnemolog.domain.governance import seals
from mnemolog.domain.governance.erasures import BodiesPurged, ranges_of
from mnemolog.engine.engine import Engine
from mnemolog.infrastructure import logs
from mnemolog.infrastructure.node_folder import NodeFolder
from mnemolog.infrastructure.postgres.follower import Follower
from mnemolog.infrastructure.postgres.log import PostgresLog
from mnemolog.infrastructure.postgres.recorder import Recorder
from mnemolog.infrastructure.postgres.roster import Roster
from mnemolog.infrastructure.postgres.signer import NodeKeys
from mnemolog.infrastructure.postgres.turns import turn_among_nodes
from mnemolog.infrastructure.postgres.vectors import SharedVectors
from mnemolog.operations.erasure.eraser import Eraser

CONFIRMATION_SECONDS = 2.0
_ASKING_SECONDS = 0.02
_READER_SECONDS = 1.0
_HEARTBEAT_SECONDS = 10.0
_NOT_PURGES = topics_other_than([BodiesPurged])


class Node:
    def __init__(
        self, engine: Engine, log: PostgresLog, keys: NodeKeys, vectors: SharedVectors, folder: NodeFolder,
        *, blobs_are_files: bool,
    ) -> None:  # fmt: skip
        self.path = folder.path
        self.roster = Roster(log.server, folder.id, folder.name)
        self._eraser, self._derived = Eraser(engine), engine.derived
        self._log, self._keys, self._vectors, self._folder = log, keys, vectors, folder
        self._blobs_are_files = blobs_are_files
        self._seen = self._copied()
        self._scrubbed = min(folder.scrubbed(), self._seen)
        self._indexed = 0
        self._reported_at = -math.inf
        self._is_closed = False
        self._stop: Callable[[], object] = lambda: None

    def start(self) -> None:
        """Apply the erasures that it missed, and follow the log from then on."""
        self.roster.report(self._scrubbed)  # first, so that any later erasure knows of it
        self._keep_clean()
        self._keys.offer()
        # Held weakly, so that a store that is dropped without being closed doesn't leave a thread behind.
        server, step = self._log.server, partial(_step_if_alive, weakref.WeakMethod(self._step))
        follower = Follower(server, Recorder(server).channel, self.roster.attend, step)
        self._stop = weakref.finalize(self, follower.stop)

    def close(self) -> None:
        self._is_closed = True
        self._stop()

    def erase(self, purged: Sequence[int], wait_seconds: float) -> str | None:
        """For the node that finishes an erasure: clear what is shared too. Gives a file that a reader holds."""
        self._vectors.erase(ranges_of(sorted(purged)))
        return self._scrub(wait_seconds, purged)

    def await_others(self, position: int, wait_seconds: float) -> None:
        """Give the nodes that are online a moment to confirm a purge."""
        deadline = time.monotonic() + min(wait_seconds, CONFIRMATION_SECONDS)
        while time.monotonic() < deadline and any(m.online and m.scrubbed < position for m in self.roster.members()):
            time.sleep(_ASKING_SECONDS)

    def turn_at(self, job: str) -> AbstractContextManager[bool]:
        return turn_among_nodes(self._log.server, job)

    def name_key(self) -> None:
        """Put a key that was only claimed into the log, so that a rotation can replace it even if it is lost."""

        def command(batch: Batch) -> None:
            if not seals.current_key(batch.streams) and (key := self._keys.agreed()):
                seals.record(batch, seals.KeySet(key))

        self._log.write(command)

    def _step(self) -> bool:
        # Only this node's own calls move the copy between steps. Indexing beside them would slow them down.
        is_busy = self._copied() != self._seen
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
        if busy := self._scrub(_READER_SECONDS):
            logs.info("scrub_waiting", file=busy)
        return not busy

    def _scrub(self, wait_seconds: float, finishing: Sequence[int] = ()) -> str | None:
        """Any number of threads and processes may be at it: each vouches only for what it has seen through."""
        after, end = self._scrubbed, self._log.end().position
        lists = (event.envelope.facts for events in self._log.between(after, end, _NOT_PURGES) for event in events)
        purged = {*finishing, *(position for facts in lists for position in facts.positions())}
        # A folder of blobs may be this node's alone. A bucket is cleared by the node that finishes the erasure.
        with_blobs = purged if self._blobs_are_files else finishing
        if purged and (busy := self._eraser.clear_files(with_blobs, wait_seconds)):
            return busy
        if purged or time.monotonic() - self._reported_at > _HEARTBEAT_SECONDS:
            self._folder.note_scrubbed(end)
            self.roster.report(end)
            self._reported_at = time.monotonic()
        self._scrubbed = max(self._scrubbed, end)
        return None

    def _copied(self) -> int:
        with self._log.translated(), self._log.database.connection():  # while one is held, the log fetches nothing
            return self._log.end().position

    def _stop_if_closed(self, task: str, done: int, total: int) -> None:
        if self._is_closed:
            raise Invalid("The store is closed.")


def _step_if_alive(reference: "weakref.WeakMethod[Callable[[], bool]]") -> bool:
    step = reference()
    return step is not None and step()
