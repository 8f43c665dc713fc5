"""The port of the whole log, through which the engine and the operations use it.

It is not in `ports.py` with the others because it takes a `Batch`, which is itself built on those ports.
"""

from collections.abc import Callable, Generator, Iterable, Sequence
from contextlib import AbstractContextManager
from hashlib import sha256
from pathlib import Path
from typing import NamedTuple, Protocol

from msgspec import Struct

from mnemolog.domain.batch import Batch, Origin
from mnemolog.domain.events import FORMAT_VERSION, Event, LogCreated, Mark
from mnemolog.domain.ids import new_id
from mnemolog.domain.ports import Log
from mnemolog.domain.runs.classes import recorded_as

CheckProgress = Callable[[list[Event], int], None]
"""Is given each list of events that a check has read, and the number of events that the log had when it began."""


class RawEvent(NamedTuple):
    """An event exactly as a log stores it. Unlike an `Event`, it is never upcast."""

    topic: str
    envelope: bytes
    position: int
    body: bytes | None  # the salt, and then the payload
    purged_by: int | None  # the position of the event that ordered the body's removal

    @property
    def mark(self) -> Mark:
        return Mark(self.position, sha256(self.envelope).digest())


@recorded_as("Problem")
class Problem(Struct, frozen=True):
    """A fault that a verification has found."""

    position: int | None
    """The event at fault, when one can be named."""
    text: str


class FailedVerification(Protocol):
    """A note that `verify` found fault with the log. While the note exists, the log is not sealed or backed up."""

    def seal_size(self) -> int | None:
        """Return the size of the seal that showed the fault, 0 if it took no seal, or None if there is no note."""

    def record(self, seal_size: int) -> None:
        """Leave the note."""

    def clear(self, seal_size: int | None = None) -> None:
        """Remove the note, unless it was left by a larger seal than the one that has now passed."""


class EventLog(Log, Protocol):
    """The log that a store has open. Only the wiring knows whether it is a SQLite file or on PostgreSQL."""

    def write(self, decide: Callable[[Batch], object], *, durable: bool = True) -> list[Event]:
        """Run a command under the write lock and commit its events. If `durable`, they are on disk on return."""

    def current(self) -> AbstractContextManager[None]:
        """Bring the log up to date once for a block of reads, so that they need not each ask a shared server."""

    def is_held(self) -> bool:
        """Return whether this thread is inside a command or a snapshot, where it must not begin a write."""

    def now(self) -> int:
        """Return the time by which to judge validity. It is never before that of a recorded event."""

    def clock(self) -> int:
        """Return the time by which to judge expiry. A write under a fast clock moves `now` for good, but not this."""

    def names_of_kinds(self, kinds: tuple[str, ...]) -> list[tuple[str, str, str, str]]:
        """Return the parent, kind, text and stream of every bound name of these kinds."""

    def raw_events(self, after: int = 0) -> Generator[tuple[RawEvent, Event], None, None]:
        """Yield one snapshot of the events after a position, as stored and as read. Erasures wait until it closes."""

    def append_raw(self, rows: Iterable[RawEvent]) -> None:
        """Append whole batches of another copy of this log, byte for byte. Either all are appended, or none."""

    def copy_to(self, path: Path) -> None:
        """Write one snapshot to a new SQLite file, without stopping writers. It holds no trace of erased rows."""

    def check(self, see: CheckProgress) -> tuple[Mark, list[Problem]]:
        """Verify the whole log. Return the end of what was checked, and the problems in order of position."""

    def check_remains(self) -> list[Problem]:
        """Verify the events that this machine has, without asking whether later ones have been lost."""

    def require_sound(self, refusal: str) -> None:
        """Raise `Corrupt` if the log is known to be damaged. `refusal` says what was not done because of that."""

    @property
    def failed_verification(self) -> FailedVerification: ...

    def lost_tail(self) -> Mark | None:
        """Return the last event that was acknowledged, if the log no longer has it."""

    def forget_lost_tail(self, end: Mark) -> None:
        """Take `end` for the last event that was acknowledged. Call it once the loss is recorded in the log."""

    def scrub(self, wait_seconds: float) -> str | None:
        """Remove old pages from this machine's disk. Return the name of a file in which a reader keeps some."""

    def repack(self, positions: Sequence[int]) -> None:
        """Let later events use the space that the purged bodies at these positions took on this machine."""

    def size_bytes(self) -> int:
        """Return the space that the log takes on this machine."""

    def close(self) -> None: ...


def start_log(batch: Batch) -> None:
    """Add the event that starts a new log. The id of its stream becomes the log's id."""
    batch.add(Origin(""), "", batch.start(new_id()), LogCreated(FORMAT_VERSION))
