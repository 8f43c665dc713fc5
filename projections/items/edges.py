"""The graph's tables: which entities each version of a record names, and the links between records."""

from collections.abc import Iterator

import apsw

from mnemolog.domain.bodies import body_of
from mnemolog.domain.events import Envelope, Event
from mnemolog.domain.labels import LEVEL
from mnemolog.domain.links import LinkMade
from mnemolog.domain.record_events import RecordBody, RecordWritten, folded, names_in

SCHEMA = """
CREATE TABLE mentions (
    partition TEXT, entity TEXT, position INTEGER,
    name TEXT NOT NULL,  -- as it was written
    relation TEXT NOT NULL,  -- folded; empty unless the entity is an end of the triple
    PRIMARY KEY (partition, entity, position DESC)
) STRICT;
CREATE INDEX mentions_by_position ON mentions (position);
CREATE TABLE edges (
    position INTEGER PRIMARY KEY,
    stream TEXT NOT NULL,
    version INTEGER NOT NULL,
    partition TEXT NOT NULL,
    level INTEGER NOT NULL,
    purposes TEXT NOT NULL,
    source TEXT NOT NULL,
    target TEXT NOT NULL,
    type TEXT NOT NULL,
    actor TEXT NOT NULL,
    recorded_at INTEGER NOT NULL,
    retired_at INTEGER
) STRICT;
CREATE UNIQUE INDEX edges_by_stream ON edges (stream, version);
CREATE INDEX edges_by_source ON edges (source);
CREATE INDEX edges_by_target ON edges (target);
"""
CONTENT = ("SELECT * FROM mentions ORDER BY position, entity", "SELECT * FROM edges ORDER BY position")
Mention = tuple[str, str, int, str, str]


def mentions_of(envelope: Envelope[RecordWritten], body: RecordBody) -> Iterator[Mention]:
    subject, relation, other = map(folded, body.triple or ("", "", ""))
    for entity, name in names_in(body).items():
        yield envelope.partition, entity, envelope.position, name, relation if entity in (subject, other) else ""


def fold_link(db: apsw.Connection, event: Event) -> None:
    e, facts = event.envelope, event.envelope.facts
    sql = "UPDATE edges SET retired_at = ? WHERE stream = ? AND version = ?"
    db.execute(sql, (e.recorded_at, e.stream, e.version - 1))
    if isinstance(facts, LinkMade) and (body := body_of(event)):
        labels = LEVEL[facts.classification], " ".join(facts.purposes)
        row = (e.position, e.stream, e.version, e.partition, *labels, facts.source, facts.target, body.text, e.actor)
        db.execute("INSERT INTO edges VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, NULL)", (*row, e.recorded_at))


def purge(db: apsw.Connection, ranges: tuple[tuple[int, int], ...]) -> None:
    for table in ("mentions", "edges"):
        db.executemany(f"DELETE FROM {table} WHERE position BETWEEN ? AND ?", ranges)
