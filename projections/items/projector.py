"""Folds sessions, records and artifacts into the items table and its keyword index."""

from collections import defaultdict
from collections.abc import Callable
from typing import Any

import apsw

from mnemolog.domain.artifacts import ArtifactRegistered
from mnemolog.domain.bodies import body_of
from mnemolog.domain.catalog import EVENT_TYPES, topics_other_than
from mnemolog.domain.events import Event, Facts
from mnemolog.domain.governance.erasures import BodiesPurged
from mnemolog.domain.governance.proposals import ProposalMade, ProposalReviewed
from mnemolog.domain.learning.episodes import EpisodeEvaluated, EpisodeRecorded
from mnemolog.domain.links import LinkMade, LinkRemoved
from mnemolog.domain.record_events import RecordForgotten, RecordRestored, RecordSuperseded, RecordWritten
from mnemolog.domain.reinforcement import ItemsReinforced
from mnemolog.domain.sessions import MessageAppended, MessagePopped, SessionCleared, SessionEnded, SessionStarted
from mnemolog.projections.items import edges, episodes, keywords, proposals, retirements, rows, terms

_BODY = rows.Item._fields.index("body")
_SESSIONS = """
CREATE TABLE sessions (
    position INTEGER PRIMARY KEY,
    stream TEXT NOT NULL UNIQUE,
    partition TEXT NOT NULL,
    name TEXT,  -- NULL once erased
    started_at INTEGER NOT NULL,
    ended_at INTEGER
) STRICT;
CREATE INDEX sessions_by_partition ON sessions (partition);
"""


def _start_session(db: apsw.Connection, event: Event) -> None:
    e, body = event.envelope, body_of(event)
    row = (e.position, e.stream, e.partition, body and body.name, e.recorded_at)
    db.execute("INSERT INTO sessions VALUES (?, ?, ?, ?, ?, NULL)", row)


def _end_session(db: apsw.Connection, event: Event) -> None:
    db.execute("UPDATE sessions SET ended_at = ? WHERE stream = ?", (event.envelope.recorded_at, event.envelope.stream))


def _retire_one(db: apsw.Connection, event: Event) -> None:
    e = event.envelope
    sql = "UPDATE items SET retired_at = ? WHERE stream = ? AND version = ?"
    db.execute(sql, (e.recorded_at, e.stream, e.facts.popped))


def _retire_earlier(db: apsw.Connection, event: Event) -> None:
    e = event.envelope
    sql = "UPDATE items SET retired_at = ? WHERE stream = ? AND version < ? AND retired_at IS NULL"
    db.execute(sql, (e.recorded_at, e.stream, e.version))


def _reinforce(db: apsw.Connection, event: Event) -> None:
    sql = """UPDATE items SET reinforced = reinforced + 1, reinforced_at = ?
             WHERE +partition = ? AND stream = ? AND version BETWEEN ? AND ?"""
    e = event.envelope
    db.executemany(sql, [(e.recorded_at, e.partition, *span) for span in e.facts.spans])


def _purge(db: apsw.Connection, event: Event) -> None:
    index, ranges = keywords.Changes(db), event.envelope.facts.ranges
    sql = "SELECT position, partition, kind, body FROM items WHERE position BETWEEN ? AND ? AND body IS NOT NULL"
    for position, partition, kind, body in db.executemany(sql, ranges):
        index.note(partition, position, rows.BODIES[kind].decode(body).searchable)
    index.remove()
    db.executemany("UPDATE items SET body = NULL, reason = NULL WHERE position BETWEEN ? AND ?", ranges)
    edges.purge(db, ranges)
    episodes.purge(db, ranges)
    db.executemany("UPDATE sessions SET name = NULL WHERE position BETWEEN ? AND ?", ranges)


# These touch only rows of earlier events, so they can all run after a list's rows have been inserted.
_UPDATES: dict[type[Facts], Callable[[apsw.Connection, Event], None]] = {
    SessionStarted: _start_session,
    SessionEnded: _end_session,
    MessagePopped: _retire_one,
    SessionCleared: _retire_earlier,
    RecordForgotten: retirements.strike,
    RecordSuperseded: retirements.strike,
    RecordRestored: retirements.undo,
    LinkMade: edges.fold_link,
    LinkRemoved: edges.fold_link,
    ProposalMade: proposals.fold,
    ProposalReviewed: proposals.fold,
    ItemsReinforced: _reinforce,
    EpisodeRecorded: episodes.fold_episode,
    EpisodeEvaluated: episodes.fold_evaluation,
    BodiesPurged: _purge,
}
_VERSIONS = [facts for facts in EVENT_TYPES if issubclass(facts, RecordWritten)]


class ItemsProjector:
    name = "items"
    version = f"10-{terms.VERSION}"
    schema = rows.SCHEMA + _SESSIONS + proposals.SCHEMA + retirements.SCHEMA + edges.SCHEMA + keywords.SCHEMA
    schema += episodes.SCHEMA
    skips = topics_other_than([MessageAppended, ArtifactRegistered, *_VERSIONS, *_UPDATES])
    content: tuple[str, ...] = (
        "SELECT * FROM items ORDER BY position",
        "SELECT * FROM sessions ORDER BY position",
        proposals.CONTENT,
        retirements.CONTENT,
        *edges.CONTENT,
        *episodes.CONTENT,
        *keywords.CONTENT,
    )

    def apply(self, db: apsw.Connection, events: list[Event]) -> None:
        index = keywords.Changes(db)
        by_width: defaultdict[int, list[tuple[Any, ...]]] = defaultdict(list)
        mentions: list[edges.Mention] = []
        for event in events:
            if columns := rows.columns_of(event):
                by_width[len(columns)].append(columns)
                decoder = rows.BODIES.get(columns[1])
                body = decoder.decode(columns[_BODY]) if decoder and event.payload is not None else None
                if columns[1] == rows.RECORD and body and (body.triple or body.entities):
                    mentions += edges.mentions_of(event.envelope, body)
                index.note(event.envelope.partition, event.envelope.position, None if body is None else body.searchable)
        for width, batch in by_width.items():
            names = ", ".join(rows.Item._fields[:width])
            db.executemany(f"INSERT INTO items ({names}) VALUES ({', '.join('?' * width)})", batch)
        index.add()
        db.executemany("INSERT INTO mentions VALUES (?, ?, ?, ?, ?)", mentions)
        for event in events:
            if update := _UPDATES.get(type(event.envelope.facts)):
                update(db, event)
