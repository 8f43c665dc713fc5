"""One row for each item that retention could remove. It comes from envelopes alone, and holds no text."""

from collections import Counter
from typing import Any

import apsw
import msgspec

from mnemolog.domain.artifacts import ArtifactRegistered
from mnemolog.domain.catalog import EVENT_TYPES, topics_other_than
from mnemolog.domain.events import Envelope, Event
from mnemolog.domain.governance.erasures import BodiesPurged
from mnemolog.domain.governance.grants import GrantIssued
from mnemolog.domain.governance.proposals import ProposalMade
from mnemolog.domain.ids import split_reference
from mnemolog.domain.labels import LEVEL
from mnemolog.domain.learning.contracts import ContractsTriggered
from mnemolog.domain.learning.episodes import EpisodeRecorded
from mnemolog.domain.names import NameBound
from mnemolog.domain.receipts import ItemsRead
from mnemolog.domain.record_events import RecordWritten
from mnemolog.domain.runs.board import BoardEvent
from mnemolog.domain.runs.lifecycle import FINISHED, RunEvent, RunStarted
from mnemolog.domain.runs.steps import StepEvent
from mnemolog.domain.sessions import MessageAppended

_WRITTEN = (MessageAppended, RecordWritten, ProposalMade, ArtifactRegistered, ItemsRead)
_OF_RUNS = (RunEvent, StepEvent, BoardEvent)
_FOLDED = (*_WRITTEN, *_OF_RUNS, NameBound, GrantIssued, ContractsTriggered, BodiesPurged)
_SCHEMA = """
CREATE TABLE ages (
    position INTEGER PRIMARY KEY,  -- the position of the item's first event
    item TEXT NOT NULL,
    tenant TEXT NOT NULL,
    kind TEXT NOT NULL,
    scope TEXT NOT NULL,
    level INTEGER NOT NULL,  -- the strictest of its versions or steps
    at INTEGER NOT NULL,  -- when it was last written to
    parent TEXT NOT NULL,  -- for a run, the run that started it or that it is a fork of; for a chunk, its document
    events INTEGER NOT NULL DEFAULT 1,
    unfinished INTEGER NOT NULL DEFAULT 0,
    last INTEGER NOT NULL,  -- the position of its last write
    partition TEXT NOT NULL,
    form TEXT NOT NULL,  -- its kind as contracts name it
    agent TEXT NOT NULL,  -- the agent that wrote every version, if one did
    proposed INTEGER NOT NULL
) STRICT;
CREATE INDEX ages_by_category ON ages (tenant, kind, scope, level, at);
CREATE INDEX ages_by_partition ON ages (partition, kind, scope, level, at);
CREATE UNIQUE INDEX ages_of_versioned ON ages (item) WHERE kind IN ('record', 'artifact');
CREATE UNIQUE INDEX ages_of_runs ON ages (item) WHERE kind = 'run';
CREATE INDEX ages_by_parent ON ages (parent) WHERE parent <> '';
CREATE INDEX ages_by_agent ON ages (agent, form, at) WHERE agent <> '';
CREATE INDEX ages_by_place ON ages (agent, partition, form, at) WHERE agent <> '';

-- For the id of an agent, or of a grant for an agent, the id of that agent.
CREATE TABLE agents (id TEXT PRIMARY KEY, agent TEXT NOT NULL) STRICT, WITHOUT ROWID;

-- A trigger takes all that an earlier one on the same terms did, so only the last is kept.
CREATE TABLE resets (
    agent TEXT, partition TEXT, facts TEXT, position INTEGER NOT NULL, at INTEGER NOT NULL,
    PRIMARY KEY (agent, partition, facts)
) STRICT, WITHOUT ROWID;

-- A legal hold can keep some of an item's versions from an erasure, and the item then still ages.
CREATE TABLE versions (position INTEGER PRIMARY KEY, item TEXT NOT NULL) STRICT;
CREATE INDEX versions_by_item ON versions (item);

-- The partitions that belong to users. Their runs are listed too, since a fork is a partition.
CREATE TABLE personal (partition TEXT PRIMARY KEY) STRICT, WITHOUT ROWID;
"""
# An approved proposal's record is written by its reviewer, but is its proposer's.
_INSERT = """
INSERT INTO ages (position, item, tenant, kind, scope, level, at, parent, last, partition, form, proposed, agent)
VALUES (?1, ?2, ?3, ?4, coalesce(?5, (SELECT 'user' FROM personal WHERE partition = ?6), 'project'), ?7, ?8, ?9, ?1, ?6,
    ?10, ?11, CASE ?4 WHEN 'query' THEN '' ELSE coalesce(
        (SELECT agent FROM ages WHERE kind IN ('record', 'artifact') AND item = ?12 AND proposed),
        (SELECT agent FROM agents WHERE id = ?13), (SELECT agent FROM agents WHERE id = ?14),
        (SELECT agent FROM agents WHERE id = ?6), '') END)
ON CONFLICT (item) WHERE kind IN ('record', 'artifact')
DO UPDATE SET at = excluded.at, level = max(level, excluded.level), events = events + 1, last = excluded.last,
    agent = iif(agent = excluded.agent, agent, '')"""
_TOUCH_RUN = """UPDATE ages SET at = ?, last = ?, level = max(level, ?), events = events + ?
                WHERE kind = 'run' AND item = ?"""


class AgesProjector:
    name = "ages"
    version = "3"
    schema = _SCHEMA
    skips = topics_other_than(facts for facts in EVENT_TYPES if issubclass(facts, _FOLDED))
    content: tuple[str, ...] = (
        "SELECT * FROM ages WHERE kind <> 'query' ORDER BY position",
        "SELECT * FROM versions ORDER BY position",
        "SELECT * FROM resets ORDER BY 1, 2, 3",
    )
    receipts: tuple[str, ...] = (
        "SELECT * FROM ages WHERE kind = 'query' ORDER BY position",
        "SELECT * FROM personal ORDER BY partition",
        "SELECT * FROM agents ORDER BY id",
    )

    def apply(self, db: apsw.Connection, events: list[Event]) -> None:
        start = 0
        for index, event in enumerate(events):
            if isinstance(event.envelope.facts, BodiesPurged):
                _add(db, events[start:index])
                _purge(db, event.envelope.facts.ranges)
                start = index + 1
        _add(db, events[start:])


def _add(db: apsw.Connection, events: list[Event]) -> None:
    rows, versions = [], []
    for event in events:
        e = event.envelope
        _note(db, e)
        if described := _described(event):
            item, kind, scope, parent = described
            level = LEVEL[e.facts.classification]
            form, source = getattr(e.facts, "form", None) or kind, e.sources[0].partition(".")[0] if e.sources else ""
            writer = e.facts.agent if isinstance(e.facts, EpisodeRecorded) else e.actor
            whose = (form, isinstance(e.facts, ProposalMade), source, e.grant, writer)
            at = e.facts.at if isinstance(e.facts, MessageAppended) and e.facts.restates else e.recorded_at
            rows.append((e.position, item, e.tenant, kind, scope, e.partition, level, at, parent, *whose))
            versions += [(e.position, item)] if kind in ("record", "artifact") else []
    db.executemany(_INSERT, rows)
    db.executemany("INSERT INTO versions VALUES (?, ?)", versions)
    _move_runs(db, events)
    _move_chunks(db, events)


def _note(db: apsw.Connection, e: Envelope[Any]) -> None:
    """Keep the side tables, which say whose an item is and which triggers have fired, up to date."""
    facts = e.facts
    if isinstance(facts, NameBound) and facts.kind == "member":
        db.execute("INSERT INTO personal VALUES (?)", (e.stream,))
    elif isinstance(facts, RunStarted):
        db.execute("INSERT INTO personal SELECT ? FROM personal WHERE partition = ?", (e.stream, e.partition))
    elif isinstance(facts, NameBound) and facts.kind == "agent":
        db.execute("INSERT INTO agents VALUES (?1, ?1)", (e.stream,))
    elif isinstance(facts, GrantIssued) and facts.agent:
        db.execute("INSERT INTO agents VALUES (?, ?)", (e.stream, facts.agent))
    elif isinstance(facts, ContractsTriggered):
        terms = (msgspec.json.encode(facts).decode(), e.position, e.recorded_at)
        rows = [(facts.agent, partition, *terms) for partition in facts.partitions]
        db.executemany("INSERT OR REPLACE INTO resets VALUES (?, ?, ?, ?, ?)", rows)


def _described(event: Event) -> tuple[str, str, str | None, str] | None:
    """Describe the item that an event starts or revises, by its id, kind, scope and parent.

    The scope is None where it follows from the item's partition.
    """
    e, facts = event.envelope, event.envelope.facts
    if isinstance(facts, MessageAppended):
        return e.reference, "message", "session", ""
    if isinstance(facts, RecordWritten | ProposalMade):
        # A chunk's first version cites only its document. A promoted copy is of another type, and stands alone.
        is_chunk = type(facts) is RecordWritten and facts.form == "document" and e.version == 1 and e.sources
        return e.stream, "record", facts.scope, split_reference(e.sources[0])[0] if is_chunk else ""
    if isinstance(facts, ArtifactRegistered):
        return e.stream, "artifact", None, ""
    if isinstance(facts, RunStarted):
        return e.stream, "run", None, facts.parent
    return (e.stream, "query", None, "") if isinstance(facts, ItemsRead) and e.body_hash else None


def _move_runs(db: apsw.Connection, events: list[Event]) -> None:
    latest: dict[str, tuple[int, int, int]] = {}
    counts: Counter[str] = Counter()
    unfinished: dict[str, bool] = {}
    for event in events:
        e, facts = event.envelope, event.envelope.facts
        if isinstance(facts, _OF_RUNS):
            run = e.stream if isinstance(facts, RunEvent) else facts.run if isinstance(facts, BoardEvent) else e.cause
            latest[run] = (e.recorded_at, e.position, max(LEVEL[facts.classification], latest.get(run, (0, 0, 0))[2]))
            counts[run] += 1
            if isinstance(facts, RunEvent):
                unfinished[run] = facts.status not in FINISHED
    db.executemany(_TOUCH_RUN, [(*latest[run], count, run) for run, count in counts.items()])
    db.executemany("UPDATE ages SET unfinished = ?2 WHERE kind = 'run' AND item = ?1", unfinished.items())


def _move_chunks(db: apsw.Connection, events: list[Event]) -> None:
    """A new version of a document keeps its unchanged chunks, so they must be as young as it is."""
    written = (event.envelope for event in events if isinstance(event.envelope.facts, RecordWritten))
    documents = [(e.recorded_at, e.position, e.stream) for e in written if e.facts.form == "document"]
    db.executemany("UPDATE ages SET at = ?1, last = ?2 WHERE parent <> '' AND parent = ?3 AND last < ?2", documents)


def _purge(db: apsw.Connection, ranges: tuple[tuple[int, int], ...]) -> None:
    db.executemany("DELETE FROM ages WHERE position BETWEEN ? AND ? AND kind NOT IN ('record', 'artifact')", ranges)
    items = set(db.executemany("DELETE FROM versions WHERE position BETWEEN ? AND ? RETURNING item", ranges))
    sql = """DELETE FROM ages WHERE kind IN ('record', 'artifact') AND item = ?1
             AND NOT EXISTS (SELECT 1 FROM versions WHERE item = ?1)"""
    db.executemany(sql, items)
