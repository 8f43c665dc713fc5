"""The log as commands see it, with a cache of what they ask for most: the heads of streams, and names."""

from collections.abc import Iterable

from mnemolog.domain.events import Event, Name
from mnemolog.domain.ports import Streams

_MOST_ENTRIES = 4096


class Tip:
    """It is used only under the write lock, by one thread at a time.

    Heads and names change only when an event is appended. So the cache is right for as long as the log's last envelope
    is the one that was appended here. It is a plain dict because appends update it, which `functools` can't do, and
    because a hit in `cachetools` takes four times as long, on the path of every write.
    """

    def __init__(self, log: Streams) -> None:
        self._log = log
        self.read, self.event, self.named, self.between = log.read, log.event, log.named, log.between
        self._last = b""
        self._heads: dict[str, Event | None] = {}
        self._names: dict[Name, str] = {}

    @property
    def id(self) -> str:
        return self._log.id

    def start_at(self, last_envelope: bytes) -> None:
        """Begin a commit. Forget everything if another process has written, or if the cache is full."""
        if last_envelope != self._last or len(self._heads) + len(self._names) > _MOST_ENTRIES:
            self.forget()
            self._last = last_envelope

    def appended(self, events: list[Event], names: Iterable[tuple[Name, str]]) -> None:
        """Update the entries that exist. None is added, as most streams, such as receipts, are never read again."""
        for event in events:
            if event.envelope.stream in self._heads:
                self._heads[event.envelope.stream] = Event(event.envelope, event.stored, b"", None)
        for name, stream in names:
            if name in self._names:
                self._names[name] = stream
        self._last = events[-1].stored

    def forget(self) -> None:
        """Empty the cache. This is needed after a purge, which takes names away, and after a commit that failed."""
        self._heads.clear()
        self._names.clear()

    def head(self, stream: str) -> Event | None:
        if stream not in self._heads:
            self._heads[stream] = self._log.head(stream)
        return self._heads[stream]

    def version(self, stream: str) -> int:
        head = self.head(stream)
        return head.envelope.version if head else 0

    def lookup(self, name: Name) -> str:
        if name not in self._names:
            self._names[name] = self._log.lookup(name)
        return self._names[name]
