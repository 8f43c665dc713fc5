"""What the domain needs from the outside world. The port of the whole log is in `event_log.py`."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import AbstractContextManager
from typing import Any, BinaryIO, NamedTuple, Protocol

from mnemolog.domain.events import Event, Mark, Name
from mnemolog.domain.ids import parse_reference

_PAGE_EVENTS = 500


class Streams(Protocol):
    """The log as commands see it."""

    @property
    def id(self) -> str:
        """The log's id, which is also its own stream."""

    def head(self, stream: str) -> Event | None:
        """Return a stream's last event, without its body. The cost doesn't depend on the stream's length."""

    def version(self, stream: str) -> int:
        """Return how many events a stream has."""

    def read(self, stream: str, *, after: int = 0, limit: int | None = None) -> list[Event]:
        """Return a stream's events after a version, in order."""

    def event(self, stream: str, version: int) -> Event | None:
        """Return one event of a stream, with its body unless that has been erased."""

    def lookup(self, name: Name) -> str:
        """Return the stream that a name is bound to, or the empty string."""

    def named(self, parent: str, kind: str) -> dict[str, str]:
        """Return every name of one kind under a parent, with its stream."""

    def between(self, after: int, upto: int, skip: frozenset[str] = frozenset()) -> Iterator[list[Event]]:
        """Yield events by position, in lists of bounded size, leaving out the topics in `skip`."""


def read_stream(streams: Streams, stream: str) -> Iterator[Event]:
    """Yield all of a stream's events, a page at a time."""
    after = 0
    while events := streams.read(stream, after=after, limit=_PAGE_EVENTS):
        yield from events
        if len(events) < _PAGE_EVENTS:
            return
        after = events[-1].envelope.version


class Log(Streams, Protocol):
    """The log as projectors see it."""

    def end(self) -> Mark:
        """Return the mark of the log's last event."""

    def mark(self, position: int) -> Mark | None:
        """Return the mark of the event at a position, or None if the log is shorter."""

    def batch_end(self, position: int) -> Mark:
        """Return the end of the batch that holds this position."""


class Embedder(Protocol):
    """An embedding model. Any object with these two members can be given to `mnemolog.open`."""

    @property
    def name(self) -> str:
        """The name of the vector space. Vectors that were made under different names are never compared."""

    def embed(self, texts: list[str]) -> Sequence[Sequence[float]] | Any:
        """Return one vector for each text, as lists or as an array.

        Args:
            texts: The texts to embed.
        """


class Presence(Protocol):
    """Tells whether the holder of a lease is alive."""

    def hold(self, holder: str) -> Callable[[], None]:
        """Be present until the returned function is called or dropped."""

    def is_gone(self, holder: str) -> bool: ...

    def close(self) -> None: ...


class BlobName(NamedTuple):
    partition: str
    digest: str


class Blobs(Protocol):
    """Artifacts' bytes. Call `publish` and the deletes only under the log's write lock, which keeps them apart."""

    def stage(self, chunks: Iterable[bytes]) -> AbstractContextManager[str]:
        """Store bytes durably under a temporary name. They go when the block ends, unless they were published."""

    def publish(self, staged: str, name: BlobName) -> bool:
        """Durably give staged bytes their name, replacing any blob that had it. Return True if none had."""

    def open(self, name: BlobName) -> BinaryIO | None:
        """Return a blob's content, or None if there is no such blob."""

    def names(self, partition: str | None = None) -> Iterator[BlobName]: ...

    def delete(self, name: BlobName) -> None:
        """Delete a blob. Like `delete_partition`, this is durable, and harmless to repeat."""

    def delete_partition(self, partition: str) -> None: ...

    def drop_abandoned(self) -> int:
        """Delete what was staged by writers that have died, and return how many blobs that was."""


def first_event(streams: Streams, item: str) -> Event | None:
    """Return the event that an id names. An id without a version names its stream's first event."""
    stream, version = parse_reference(item)
    return streams.event(stream, version or 1)
