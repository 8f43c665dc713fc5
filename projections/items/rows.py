"""A row of the items table: one message, one version of a record or an artifact, or one retirement of a record."""

from typing import Any, NamedTuple, get_args

import msgspec

from mnemolog.domain.artifacts import ArtifactBody, ArtifactRegistered
from mnemolog.domain.bodies import body_of, decoder_for
from mnemolog.domain.events import Event
from mnemolog.domain.labels import LEVEL, TRUST_LEVEL
from mnemolog.domain.learning.episodes import Story
from mnemolog.domain.messages import MessageBody
from mnemolog.domain.record_events import (
    Form,
    RecordBody,
    RecordForgotten,
    RecordPromoted,
    RecordRestored,
    RecordSuperseded,
    RecordWritten,
)
from mnemolog.domain.sessions import MessageAppended

MESSAGE, RECORD, RETRACTION, ARTIFACT = "message", "record", "retraction", "artifact"
SUPERSESSION = "supersession"
BODIES: dict[str, Any] = {
    MESSAGE: decoder_for(MessageBody),
    RECORD: decoder_for(RecordBody),
    ARTIFACT: decoder_for(ArtifactBody),
}
KINDS = (*BODIES, *get_args(Form))
SEARCHED_KINDS = (*BODIES, "document", "summary")  # unless the caller names others

SCHEMA = """
CREATE TABLE items (
    position INTEGER PRIMARY KEY,
    kind TEXT NOT NULL,
    stream TEXT NOT NULL,
    version INTEGER NOT NULL,
    partition TEXT NOT NULL,
    level INTEGER NOT NULL,
    recorded_at INTEGER NOT NULL,
    at INTEGER NOT NULL,  -- when a message was said, or a record became true
    actor TEXT NOT NULL,
    cause TEXT NOT NULL,
    subjects TEXT NOT NULL,
    trust INTEGER NOT NULL,
    purposes TEXT NOT NULL,  -- ids; empty for any purpose
    body BLOB,  -- NULL for a retraction, and once erased
    receipt TEXT NOT NULL DEFAULT '',
    sources TEXT NOT NULL DEFAULT '',
    scope TEXT NOT NULL DEFAULT '',
    session TEXT NOT NULL DEFAULT '',  -- of a record or an artifact; a message's session is its stream
    promoted INTEGER NOT NULL DEFAULT 0,
    valid_until INTEGER,
    expires_at INTEGER,
    form TEXT NOT NULL DEFAULT '',  -- of a record that is not a plain one
    importance REAL NOT NULL DEFAULT 0.5,
    reinforced INTEGER NOT NULL DEFAULT 0,  -- how many times
    reinforced_at INTEGER,
    retired_at INTEGER,  -- when it was popped, cleared, forgotten or struck out
    size INTEGER NOT NULL DEFAULT 0,  -- of an artifact, in bytes
    supersedes TEXT NOT NULL DEFAULT '',
    restores INTEGER NOT NULL DEFAULT 0,  -- the version that this one is a copy of
    because TEXT NOT NULL DEFAULT '',  -- a retirement's causes
    reason TEXT,  -- of a retraction; NULL once erased
    retired_by INTEGER  -- of a record: the version of its stream that set retired_at
) STRICT;
CREATE UNIQUE INDEX items_by_stream ON items (stream, version);
CREATE INDEX items_by_partition ON items (partition);
CREATE INDEX items_by_time ON items (partition, at);
CREATE INDEX records_by_partition ON items (partition, form) WHERE kind = 'record';
CREATE INDEX artifacts_by_partition ON items (partition) WHERE kind = 'artifact';
CREATE INDEX records_by_validity ON items (stream, at, version) WHERE kind IN ('record', 'supersession');
"""


class Item(NamedTuple):
    position: int
    kind: str
    stream: str
    version: int
    partition: str
    level: int
    recorded_at: int
    at: int
    actor: str
    cause: str
    subjects: str
    trust: int
    purposes: str
    body: bytes | None
    receipt: str = ""
    sources: str = ""
    scope: str = ""
    session: str = ""
    promoted: int = 0
    valid_until: int | None = None
    expires_at: int | None = None
    form: str = ""
    importance: float = 0.5
    reinforced: int = 0
    reinforced_at: int | None = None
    retired_at: int | None = None
    size: int = 0
    supersedes: str = ""
    restores: int = 0
    because: str = ""
    reason: str | None = None
    retired_by: int | None = None

    def decoded(self) -> Any:
        return None if self.body is None else BODIES[self.kind].decode(self.body)


def columns_of(event: Event) -> tuple[Any, ...] | None:
    """An event's row, as far as the last column that it sets; None if the event is not an item."""
    e, facts = event.envelope, event.envelope.facts
    rest: tuple[Any, ...]
    payload = event.payload
    if type(facts) is MessageAppended:
        kind, at, rest = MESSAGE, facts.at, (facts.receipt,)
    elif isinstance(facts, RecordWritten):
        kind, at = RECORD, facts.valid_from
        promoted = int(isinstance(facts, RecordPromoted))
        rest = ("", " ".join(e.sources), facts.scope, facts.session, promoted, facts.valid_until, facts.expires_at)
        rest += (facts.form or "", facts.importance)
        payload = _worded(event) if facts.form == "episode" else payload
        restores = facts.restores if isinstance(facts, RecordRestored) else 0
        if facts.supersedes or restores:
            rest += (0, None, None, 0, " ".join(facts.supersedes), restores)
    elif isinstance(facts, RecordForgotten):
        kind, at, payload, reason = RETRACTION, None, None, body_of(event)
        rest = _retirement(facts, facts.because, reason and reason.text)
    elif isinstance(facts, RecordSuperseded):
        kind, at, rest = SUPERSESSION, facts.valid_from, _retirement(facts, (facts.by,), None)
    elif isinstance(facts, ArtifactRegistered):
        kind, at = ARTIFACT, None
        rest = ("", " ".join(e.sources), "", facts.session, 0, None, None, "", 0.5, 0, None, None, facts.size)
    else:
        return None
    return (
        e.position,
        kind,
        e.stream,
        e.version,
        e.partition,
        LEVEL[facts.classification],
        e.recorded_at,
        e.recorded_at if at is None else at,
        e.actor,
        e.cause,
        " ".join(e.subjects),
        TRUST_LEVEL[facts.trust],
        " ".join(facts.purposes),
        payload,
        *rest,
    )


def _worded(episode: Event) -> bytes | None:
    """The log holds a run's episode with its id in place of a text, so the text is made here from its fields."""
    if (body := body_of(episode)) is None or body.text != episode.envelope.stream:
        return episode.payload
    return msgspec.json.encode(msgspec.structs.replace(body, text=msgspec.convert(body.metadata, Story).text()))


def _retirement(facts: RecordForgotten | RecordSuperseded, because: tuple[str, ...], reason: str | None) -> Any:
    unset = (0, None, None, "", 0.5, 0, None, None, 0, "", 0)
    return ("", "", facts.scope, facts.session, *unset, " ".join(because), reason)


def items_of(events: list[Event]) -> list[Item]:
    """The rows that these events make, so that a write can answer without waiting for the view."""
    return [Item(*columns) for event in events if (columns := columns_of(event))]
