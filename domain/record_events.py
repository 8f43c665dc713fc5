"""What a record's stream holds, and the shapes that a change to it takes on its way there."""

import unicodedata
from typing import Any, Literal

from msgspec import Struct

from mnemolog.domain.events import Name
from mnemolog.domain.labels import Classification, Scope, Trust, Trusted

# Other kinds of memory are kept as records too, so one gate, one index and one erasure serve them all.
Form = Literal["document", "summary", "block", "episode", "pattern", "instruction", "entry"]
Triple = tuple[str, str, str]  # subject, relation, object
# Users and agents are side by side: neither is wider than the other.
WIDTH: dict[Scope, int] = {"session": 0, "user": 1, "agent": 1, "project": 2, "global": 3}


class RecordBody(Struct, frozen=True, omit_defaults=True, gc=False):
    text: str
    key: str | None = None
    metadata: dict[str, Any] = {}
    triple: Triple | None = None
    entities: tuple[str, ...] = ()

    @property
    def searchable(self) -> str:
        return self.text


class RecordEvent(Trusted, frozen=True):
    scope: Scope = "user"
    session: str = ""


class RecordWritten(RecordEvent, frozen=True):
    TYPE = "record.written"
    BODY = RecordBody
    valid_from: int | None = None  # None: when it was recorded
    valid_until: int | None = None
    expires_at: int | None = None
    overtaken_at: int | None = None  # the latest start among earlier versions, if it is after this one's
    form: Form | None = None  # None for a plain record
    importance: float = 0.5
    supersedes: tuple[str, ...] = ()

    def binds(self, partition: str, body: RecordBody) -> Name | None:
        return None if body.key is None else key_name(self.session or partition, body.key, self.form)


class RecordPromoted(RecordWritten, frozen=True):
    """A version made from a message, or from a record of a narrower scope, which is its source."""

    TYPE = "record.promoted"


class RecordRestored(RecordWritten, frozen=True):
    """A copy of an earlier version, which takes the place of whatever retired it."""

    TYPE = "record.restored"
    restores: int = 0
    undoes: tuple[int, ...] = ()  # versions of this stream: a retraction, a supersession, or both


class RetractionBody(Struct, frozen=True):
    text: str


class RecordForgotten(RecordEvent, frozen=True):
    """A retraction. Its reason may quote its causes, so it cites them. Erasing it leaves the record as it was."""

    TYPE = "record.forgotten"
    BODY = RetractionBody
    ALONE = True
    because: tuple[str, ...] = ()


class RecordSuperseded(RecordEvent, frozen=True):
    """Ends a record where another starts. It cites nothing, so erasing either of them leaves the other as it is."""

    TYPE = "record.superseded"
    valid_from: int | None = None  # the successor's
    by: str = ""


class Change(Struct, frozen=True):
    """What a caller says about a record's next version. None means that they didn't say."""

    text: str | None = None
    key: str | None = None
    scope: Scope | None = None
    classification: Classification | None = None
    subjects: tuple[str, ...] | None = None
    sources: tuple[str, ...] = ()
    valid_from: int | None = None
    valid_until: int | None = None
    ttl: int | None = None
    metadata: dict[str, Any] | None = None
    expected_version: int | None = None
    purposes: tuple[str, ...] | None = None
    trust: Trust | None = None
    importance: float | None = None
    form: Form | None = None
    triple: Triple | tuple[()] | None = None  # empty takes it away
    entities: tuple[str, ...] | None = None
    supersedes: tuple[str, ...] = ()


class Write(Struct, frozen=True):
    """A change to a record that has been decided on. It is committed at once, or waits as a proposal."""

    partition: str
    facts: RecordEvent
    body: RecordBody = RecordBody("")
    subjects: tuple[str, ...] = ()
    sources: tuple[str, ...] = ()
    record: str = ""  # empty: the one that has the body's key, or else a new one
    expected_version: int | None = None
    promotes: bool = False  # it turns something else into a belief, or shares it more widely
    overrules: bool = False  # it may displace a version that is more trusted
    reason: str | None = None  # why a record is retracted


def key_name(parent: str, key: str, form: Form | None = None) -> Name:
    return Name(parent, f"{form} key" if form else "key", key)


def folded(name: str) -> str:
    """Return the form in which entities' names are compared, whatever their case, spacing or Unicode form."""
    return " ".join(unicodedata.normalize("NFKC", name).casefold().split())


def names_in(body: RecordBody) -> dict[str, str]:
    """Return a record's entities, by their folded names."""
    names: dict[str, str] = {}
    for name in (*(body.triple[::2] if body.triple else ()), *body.entities):
        names.setdefault(folded(name), name)
    return names
