"""What calls return. All are frozen, and `msgspec.to_builtins` turns any of them into plain data."""

from collections.abc import Sequence
from datetime import datetime
from typing import Any, Literal, overload

from msgspec import Struct

from mnemolog.domain.governance.proposals import ProposedChange, Status
from mnemolog.domain.labels import Classification, Scope, Trust
from mnemolog.domain.runs.classes import recorded_as


class Message(Struct, frozen=True, tag=str.lower):
    id: str
    role: str | None
    content: Any
    name: str | None
    at: datetime
    metadata: dict[str, Any]
    text: str
    """The words that search sees: content, tool calls and tool results."""
    fields: dict[str, Any]
    """Everything that the provider sent."""
    session: str | None
    user: str | None
    classification: Classification
    purposes: tuple[str, ...]
    trust: Trust
    subjects: tuple[str, ...]
    actor: str | None
    recorded_at: datetime
    receipt: str | None

    def to_dict(self) -> dict[str, Any]:
        """The message as it was given, ready to send to the provider again."""
        return dict(self.fields)


class Record(Struct, frozen=True, tag=str.lower):
    id: str
    version: int
    text: str | None
    """It is None for a retirement, and for a version that has been erased or has expired."""
    key: str | None
    metadata: dict[str, Any]
    change: Literal["written", "revised", "promoted", "restored", "superseded", "forgotten", "proposed"]
    scope: Scope
    session: str | None
    user: str | None
    classification: Classification
    purposes: tuple[str, ...]
    trust: Trust
    subjects: tuple[str, ...]
    sources: tuple[str, ...]
    actor: str | None
    run: str | None
    recorded_at: datetime
    valid_from: datetime
    valid_until: datetime | None
    expires_at: datetime | None
    importance: float
    kind: str
    """Plain `record`, or what else is kept as one: a document's chunk, a summary, an episode."""
    triple: tuple[str, str, str] | None
    """Subject, relation and object."""
    entities: tuple[str, ...]
    supersedes: tuple[str, ...]
    restores: int | None
    """The version that this one brought back."""
    because: tuple[str, ...]
    """For a retirement, the version that superseded the record, or the causes that a retraction named."""
    reason: str | None
    similar: "tuple[Similar, ...]"
    """Filled only by `remember(check=True)`: what resembled the record just before it was written."""


class Similar(Struct, frozen=True):
    verdict: Literal["duplicate", "conflict", "related"]
    """This is only a guess, and nothing is changed because of it."""
    score: float
    record: Record


class Link(Struct, frozen=True):
    id: str
    source: str
    target: str
    type: str
    actor: str | None
    recorded_at: datetime


class Entity(Struct, frozen=True):
    name: str
    records: int


class Neighbour(Struct, frozen=True):
    """A record, and the last step of a shortest way to it: through an entity, or along a link."""

    record: Record
    depth: int
    via: str | None
    """The record that the step started from. None if it started from the entity that was asked about."""
    entity: str | None
    link: Link | None


class Proposal(Record, frozen=True):
    """A write that waits, or waited, for review. Its `id` is not a record's, and its `change` is "proposed"."""

    action: ProposedChange
    status: Status
    record: str | None
    """The id of the record that it would revise or retract; once approved, of the one that was written."""
    reviewer: str | None
    note: str | None
    reviewed_at: datetime | None


class Artifact(Struct, frozen=True, tag=str.lower):
    """One version of a file. `mem.artifacts.open` gives its content."""

    id: str
    version: int
    name: str
    media_type: str
    size: int
    sha256: str
    metadata: dict[str, Any]
    session: str | None
    user: str | None
    classification: Classification
    purposes: tuple[str, ...]
    trust: Trust
    subjects: tuple[str, ...]
    sources: tuple[str, ...]
    actor: str | None
    run: str | None
    recorded_at: datetime


class SessionInfo(Struct, frozen=True):
    id: str
    name: str
    user: str | None
    messages: int
    started_at: datetime
    ended_at: datetime | None


class Signal(Struct, frozen=True):
    """One part of a score. A hit's score is the sum of `weight * value` over its signals."""

    raw: float
    value: float
    weight: float


class Hit(Struct, frozen=True):
    id: str
    kind: str
    text: str
    score: float
    metadata: dict[str, Any]
    explanation: dict[str, Signal]
    item: Message | Record | Artifact

    @property
    def trust(self) -> Trust:
        return self.item.trust


@recorded_as("Passage")
class Passage(Hit, frozen=True):
    """A hit in an artifact. Its text depends on the query, so a step that returns one keeps the text too."""


def moved_lines(hit: Hit) -> list[int] | None:
    """The lines that a document's chunk has now, if they aren't those that it was written with."""
    lines = hit.metadata.get("lines") if hit.kind == "document" else None
    return None if lines == hit.item.metadata.get("lines") else lines


def hit_of(
    item: Message | Record | Artifact, score: float, explanation: dict[str, Signal], lines: list[int] | None = None
) -> Hit:
    text = item.name if isinstance(item, Artifact) else item.text or ""
    return Hit(
        item.id,
        item.kind if isinstance(item, Record) else type(item).__name__.lower(),
        text,
        score,
        item.metadata if lines is None else {**item.metadata, "lines": lines},
        explanation,
        item,
    )


class Hits(Sequence[Hit]):
    """The hits of one search, best first."""

    def __init__(self, hits: Sequence[Hit], receipt: str | None, scope: str, warning: str | None) -> None:
        self._hits = list(hits)
        self.receipt = receipt
        """The id of the event that records this read. None if the tenant doesn't exist."""
        self.scope = scope
        """What was searched, in words."""
        self.warning = warning
        """Why the search is degraded, if it is."""

    @property
    def degraded(self) -> bool:
        """Whether the embedder failed, or some items had no vector yet. Keywords always cover everything."""
        return self.warning is not None

    @overload
    def __getitem__(self, index: int) -> Hit: ...
    @overload
    def __getitem__(self, index: slice) -> list[Hit]: ...
    def __getitem__(self, index: int | slice) -> Hit | list[Hit]:
        return self._hits[index]

    def __len__(self) -> int:
        return len(self._hits)

    def __eq__(self, other: object) -> bool:
        return self._hits == list(other) if isinstance(other, Hits | list) else NotImplemented

    def __repr__(self) -> str:
        lines = [f"{len(self)} hits in {self.scope}" + (f" ({self.warning})" if self.warning else "")]
        return "\n".join(lines + [f"  {hit.score:.2f} {hit.kind} {hit.text[:100]!r}" for hit in self._hits])


class Receipt(Struct, frozen=True):
    id: str
    operation: str
    query: str | None
    items: tuple[str, ...]
    """The items that were returned, each as a message's id, or as a record's id and version joined by a dot."""
    actor: str | None
    purpose: str | None
    recorded_at: datetime


class Imported(Struct, frozen=True):
    id: str | None
    """The `cause` of the stored messages in the audit tables. None if there was nothing to store."""
    stored: int
    duplicates: int
    sessions: int
    users: int


class Decision(Struct, frozen=True):
    """The answer to `run.approval`. It is true if it approves."""

    id: str
    approved: bool
    actor: str | None
    note: str | None
    at: datetime

    def __bool__(self) -> bool:
        return self.approved
