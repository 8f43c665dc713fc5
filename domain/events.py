"""An event is an envelope, which never changes, and a body, which erasure can remove.

No text that a caller supplied goes in an envelope. Whatever a view must still know after an erasure does.
"""

from hashlib import sha256
from typing import Any, ClassVar, Generic, NamedTuple, TypeVar

from msgspec import Struct

FORMAT_VERSION = 2
SALT_BYTES = 16


class Name(NamedTuple):
    """A caller's name for a stream, unique among those of its kind under its parent."""

    parent: str
    kind: str
    text: str


class Facts(Struct, frozen=True, omit_defaults=True, gc=False):
    """The ids, numbers and enums of one type of event. Each subclass is an event type."""

    TYPE: ClassVar[str]  # pinned: it outlives any renaming of the class
    SCHEMA: ClassVar[int] = 1
    BODY: ClassVar[type | None] = None
    ALONE: ClassVar[bool] = False  # erased by itself, rather than with its whole stream
    TOPIC: ClassVar[str]

    def __init_subclass__(cls) -> None:
        if hasattr(cls, "TYPE"):
            cls.TOPIC = f"{cls.TYPE}/{cls.SCHEMA}"

    def binds(self, partition: str, body: Any) -> Name | None:
        """The name that this event gives its stream, when it is the stream's first."""
        return None

    def upcast(self, body: Any) -> "tuple[Facts, Any] | None":
        """For a retired schema, the same event in the next one. `body` is None once erased."""
        return None


F = TypeVar("F", bound=Facts, covariant=True)


class Envelope(Struct, Generic[F], frozen=True, array_like=True, gc=False):
    topic: str
    position: int
    recorded_at: int
    stream: str
    version: int
    ends_batch: bool
    previous: bytes  # hash of the stream's previous envelope; empty for its first
    body_hash: bytes  # hash of salt and payload; empty when the event has no body
    tenant: str
    partition: str
    actor: str
    grant: str
    cause: str
    subjects: tuple[str, ...]
    sources: tuple[str, ...]
    facts: F

    @property
    def reference(self) -> str:
        return f"{self.stream}.{self.version}"


class Event(Struct, frozen=True, gc=False):
    envelope: Envelope[Any]
    stored: bytes  # the envelope as stored: hashes and exports use these bytes, never a re-encoding
    salt: bytes
    payload: bytes | None  # the body's JSON; None when there never was one, or it has been erased

    @property
    def hash(self) -> bytes:
        return sha256(self.stored).digest()


class Mark(NamedTuple):
    """A place in one log. The hash tells it from the same position of a restored or different log."""

    position: int
    hash: bytes


START = Mark(0, b"")


class LogCreated(Facts, frozen=True):
    """The first event. Its stream id is the log's id."""

    TYPE = "log.created"
    format: int
