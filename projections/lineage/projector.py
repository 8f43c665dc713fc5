"""One row for each lineage link. A plain message adds only its author's, which its whole session shares."""

import apsw

from mnemolog.domain.erasure.lineage import LineageLink, Relation, links_of
from mnemolog.domain.events import Event
from mnemolog.domain.sessions import MessageAppended

# A read adds links of these kinds, since even its query has an author. It must not change the digest of content.
_READING = f"({Relation.READ:d}, {Relation.TRACE:d}, {Relation.AUTHOR:d})"


class LineageProjector:
    name = "lineage"
    version = "3"
    schema = """
    CREATE TABLE links (
        target TEXT, relation INTEGER, stream TEXT, version INTEGER, first INTEGER, last INTEGER,
        PRIMARY KEY (target, relation, stream, version, first, last)
    ) STRICT, WITHOUT ROWID;
    """
    skips: frozenset[str] = frozenset()
    content: tuple[str, ...] = (f"SELECT * FROM links WHERE relation NOT IN {_READING} ORDER BY 1, 2, 3, 4, 5, 6",)
    receipts: tuple[str, ...] = (f"SELECT * FROM links WHERE relation IN {_READING} ORDER BY 1, 2, 3, 4, 5, 6",)

    def apply(self, db: apsw.Connection, events: list[Event]) -> None:
        links: list[LineageLink] = []
        authors: set[tuple[str, str]] = set()
        for envelope in (event.envelope for event in events):
            facts = envelope.facts
            is_plain = isinstance(facts, MessageAppended) and not (envelope.subjects or envelope.sources)
            if not is_plain or facts.receipt or (envelope.cause and not facts.imported):
                links += links_of(envelope)
            elif envelope.actor:
                authors.add((envelope.actor, envelope.stream))
        links += (LineageLink(actor, Relation.AUTHOR, session, 0) for actor, session in authors)
        db.executemany("INSERT OR IGNORE INTO links VALUES (?, ?, ?, ?, ?, ?)", links)


def links_to(db: apsw.Connection, target: str, first: Relation, last: Relation) -> list[LineageLink]:
    """Return the links to a stream whose relation lies between `first` and `last`, both included."""
    sql = "SELECT * FROM links WHERE target = ? AND relation BETWEEN ? AND ?"
    return list(map(LineageLink._make, db.execute(sql, (target, int(first), int(last)))))
