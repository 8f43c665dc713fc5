"""What an episode's row in `items` has no column for: its measures, and its evaluations."""

from collections.abc import Generator, Sequence
from typing import NamedTuple

import apsw
import msgspec

from mnemolog.domain.bodies import body_of
from mnemolog.domain.events import Event
from mnemolog.domain.labels import LEVEL
from mnemolog.domain.learning.episodes import EvaluationBody, Evaluator, Outcome
from mnemolog.domain.times import LATEST
from mnemolog.projections.items.gate import CLEARED, PERMITTED, Gate
from mnemolog.projections.items.queries import at_positions
from mnemolog.projections.items.rows import Item

SCHEMA = """
CREATE TABLE episodes (
    stream TEXT PRIMARY KEY, outcome TEXT NOT NULL, input_tokens INTEGER, output_tokens INTEGER,
    latency_micros INTEGER, cost REAL, assignment TEXT NOT NULL, agent TEXT NOT NULL, cause TEXT NOT NULL
) STRICT;
CREATE TABLE evaluations (
    position INTEGER PRIMARY KEY, episode TEXT NOT NULL, stream TEXT NOT NULL, outcome TEXT NOT NULL, score REAL,
    evaluator TEXT, actor TEXT NOT NULL, recorded_at INTEGER NOT NULL,
    note TEXT, failure TEXT,  -- NULL once erased
    level INTEGER NOT NULL, purposes TEXT NOT NULL  -- the labels of those two
) STRICT;
CREATE INDEX evaluations_by_episode ON evaluations (episode);
"""
CONTENT = ("SELECT * FROM episodes ORDER BY stream", "SELECT * FROM evaluations ORDER BY position")
_OF_A_FORM = """FROM items i WHERE i.kind = 'record' AND i.form = :form AND i.body IS NOT NULL
                AND i.partition IN (SELECT value FROM json_each(:partitions))"""
_PAGE_ROWS = 100


class MeasuresRow(NamedTuple):
    stream: str
    outcome: Outcome = "unknown"
    input_tokens: int | None = None
    output_tokens: int | None = None
    latency_micros: int | None = None
    cost: float | None = None
    assignment: str = ""
    agent: str = ""
    cause: str = ""


class EvaluationRow(NamedTuple):
    position: int
    episode: str
    stream: str
    outcome: Outcome
    score: float | None
    evaluator: Evaluator | None
    actor: str
    recorded_at: int
    note: str | None
    failure: str | None
    level: int
    purposes: str


def measures_of(event: Event) -> MeasuresRow:
    e, f = event.envelope, event.envelope.facts
    spent = f.input_tokens, f.output_tokens, f.latency_micros, f.cost
    return MeasuresRow(e.stream, f.outcome, *spent, f.assignment, f.agent, e.cause)


def evaluation_row(event: Event) -> EvaluationRow:
    e, f, body = event.envelope, event.envelope.facts, body_of(event) or EvaluationBody()
    words = body.note, body.failure, LEVEL[f.classification], " ".join(f.purposes)
    return EvaluationRow(e.position, f.episode, e.stream, f.outcome, f.score, f.by, e.actor, e.recorded_at, *words)


def fold_episode(db: apsw.Connection, event: Event) -> None:
    db.execute("INSERT INTO episodes VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?)", measures_of(event))


def fold_evaluation(db: apsw.Connection, event: Event) -> None:
    db.execute("INSERT INTO evaluations VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?)", evaluation_row(event))


def purge(db: apsw.Connection, ranges: tuple[tuple[int, int], ...]) -> None:
    db.executemany("UPDATE evaluations SET note = NULL, failure = NULL WHERE position BETWEEN ? AND ?", ranges)


def measures(db: apsw.Connection, streams: Sequence[str]) -> dict[str, MeasuresRow]:
    """Fetch the measures of episodes that the gate has already admitted."""
    sql = "SELECT e.* FROM json_each(?) CROSS JOIN episodes e ON e.stream = value"
    return {row[0]: MeasuresRow(*row) for row in db.execute(sql, (msgspec.json.encode(streams).decode(),))}


def evaluations(db: apsw.Connection, gate: Gate, streams: Sequence[str]) -> dict[str, list[EvaluationRow]]:
    """Fetch the evaluations of admitted episodes, oldest first, without any words that the gate doesn't admit."""
    sql = f"""SELECT {CLEARED}, i.* FROM json_each(:streams) wanted CROSS JOIN evaluations i ON i.episode = wanted.value
              WHERE i.recorded_at <= :known_at ORDER BY i.position"""
    found: dict[str, list[EvaluationRow]] = {}
    for is_cleared, *row in db.execute(sql, {**gate.values, "streams": msgspec.json.encode(streams).decode()}):
        evaluation = EvaluationRow._make(row)
        shown = evaluation if is_cleared else evaluation._replace(note=None, failure=None)
        found.setdefault(shown.episode, []).append(shown)
    return found


def permitted(db: apsw.Connection, gate: Gate, streams: Sequence[str]) -> tuple[str, ...]:
    """Those of these episodes that the reader may know of, oldest first. That includes pruned ones."""
    sql = f"""SELECT i.stream FROM json_each(:streams) listed CROSS JOIN items i ON i.stream = listed.value
              WHERE i.version = 1 AND {PERMITTED} ORDER BY i.position"""
    return tuple(row[0] for row in db.execute(sql, {**gate.values, "streams": msgspec.json.encode(streams).decode()}))


def forgotten(db: apsw.Connection, streams: Sequence[str]) -> set[str]:
    sql = """SELECT stream FROM json_each(?) listed CROSS JOIN items ON stream = listed.value
             WHERE kind = 'record' AND retired_at IS NOT NULL"""
    return {row[0] for row in db.execute(sql, (msgspec.json.encode(streams).decode(),))}


def narrow(gate: Gate, outcome: Outcome | None, excluded: Sequence[str]) -> None:
    """Add conditions on episodes to the gate's SQL, so that they apply before any ranking."""
    if outcome is not None:
        gate.sql += """ AND :outcome = coalesce(
            (SELECT v.outcome FROM evaluations v WHERE v.episode = i.stream AND v.recorded_at <= :known_at
             ORDER BY v.position DESC),
            (SELECT e.outcome FROM episodes e WHERE e.stream = i.stream))"""
        gate.values["outcome"] = outcome
    if excluded:
        gate.sql += " AND i.stream NOT IN (SELECT value FROM json_each(:excluded))"
        gate.values["excluded"] = msgspec.json.encode(excluded).decode()


def keep(gate: Gate, positions: list[int]) -> None:
    gate.sql += " AND +i.position IN (SELECT value FROM json_each(:kept))"
    gate.values["kept"] = str(positions)


def exist(db: apsw.Connection, partitions: str, form: str = "episode") -> bool:
    """Whether a search for this form could find anything. It spares a prompt the search where nothing is learnt."""
    return bool(db.execute(f"SELECT 1 {_OF_A_FORM} LIMIT 1", {"partitions": partitions, "form": form}).fetchall())


def newest_first(db: apsw.Connection, gate: Gate, before: tuple[int, int] | None) -> Generator[Item, None, None]:
    """Yield episodes before a time and position. Only positions are sorted, and each row is read when it is needed."""
    sql = f"""SELECT i.position {_OF_A_FORM} AND (i.at, i.position) < (:at, :position)
              ORDER BY i.at DESC, i.position DESC"""
    at, position = before or (LATEST, 0)
    values = {"partitions": gate.values["partitions"], "form": "episode", "at": at, "position": position}
    positions = [position for (position,) in db.execute(sql, values)]
    for start in range(0, len(positions), _PAGE_ROWS):
        yield from at_positions(db, gate.admit(db, positions[start : start + _PAGE_ROWS], _PAGE_ROWS))
