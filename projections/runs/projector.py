"""Folds runs and their journals into the runs and steps tables."""

from collections.abc import Callable

import apsw
import msgspec

from mnemolog.domain.bodies import body_of
from mnemolog.domain.catalog import topics_other_than
from mnemolog.domain.events import Event, Facts
from mnemolog.domain.governance.erasures import BodiesPurged
from mnemolog.domain.labels import LEVEL
from mnemolog.domain.runs import lifecycle
from mnemolog.domain.runs.steps import StepEvent, StepFinished, StepRetried, StepStarted
from mnemolog.projections.runs import rows

Fold = Callable[[apsw.Connection, Event], None]
# For each type of event whose body is copied here, the statement that removes the copy once it is erased.
_BLANKS = {
    lifecycle.RunStarted.TYPE: "UPDATE runs SET (name, objective, tags, metadata) = (NULL, NULL, NULL, NULL) "
    "WHERE id = ?",
    lifecycle.RunEnded.TYPE: "UPDATE runs SET error = NULL WHERE id = ?",
    lifecycle.OutcomeSet.TYPE: "UPDATE runs SET note = NULL WHERE id = ?",
    StepStarted.TYPE: "UPDATE steps SET name = NULL WHERE run = ? AND number = ?",
    StepFinished.TYPE: "UPDATE steps SET model = NULL, error = NULL WHERE run = ? AND number = ?",
}


def _start_run(db: apsw.Connection, event: Event) -> None:
    e, facts, body = event.envelope, event.envelope.facts, body_of(event)
    texts = (body.name, body.objective, _json(body.tags), _json(body.metadata)) if body else (None,) * 4
    place = (e.position, e.stream, e.partition, facts.journal, LEVEL[facts.classification], e.version, facts.parent)
    row = (*place, facts.session, facts.cut is not None, e.actor, _when(event), facts.status, facts.waiting, *texts)
    columns = ", ".join(rows.RunRow._fields[: len(row)])
    db.execute(f"INSERT INTO runs ({columns}) VALUES (?{', ?' * (len(row) - 1)})", row)


def _move_run(db: apsw.Connection, event: Event) -> None:
    e = event.envelope
    sql = "UPDATE runs SET version = ?, status = ?, waiting = ?, level = max(level, ?) WHERE id = ?"
    db.execute(sql, (e.version, e.facts.status, e.facts.waiting, LEVEL[e.facts.classification], e.stream))


def _end_run(db: apsw.Connection, event: Event) -> None:
    _move_run(db, event)
    sql = "UPDATE runs SET ended_at = ?, error = ? WHERE id = ?"
    db.execute(sql, (_when(event), _remark(event), event.envelope.stream))


def _set_outcome(db: apsw.Connection, event: Event) -> None:
    _move_run(db, event)
    e = event.envelope
    sql = "UPDATE runs SET outcome = ?, score = ?, note = ? WHERE id = ?"
    db.execute(sql, (e.facts.outcome, e.facts.score, _remark(event), e.stream))


def _start_step(db: apsw.Connection, event: Event) -> None:
    e, body = event.envelope, body_of(event)
    db.execute(
        """INSERT INTO steps (run, number, parent, kind, name, started_at, started_version, journal)
           VALUES (?, ?, ?, ?, ?, ?, ?, ?)""",
        (e.cause, e.facts.step, e.facts.parent, e.facts.kind, body and body.name, _when(event), e.version, e.stream),
    )


def _retry_step(db: apsw.Connection, event: Event) -> None:
    e = event.envelope
    db.execute("UPDATE steps SET attempts = attempts + 1 WHERE run = ? AND number = ?", (e.cause, e.facts.step))


def _finish_step(db: apsw.Connection, event: Event) -> None:
    e, facts, body = event.envelope, event.envelope.facts, body_of(event)
    usage = (facts.duration_micros, facts.input_tokens, facts.output_tokens, facts.cost)
    texts = (body.model, body.error) if body else (None, None)
    db.execute(
        """UPDATE steps SET finished_version = ?, failed = ?, live = ?, duration_micros = ?, input_tokens = ?,
        output_tokens = ?, cost = ?, model = ?, error = ? WHERE run = ? AND number = ?""",
        (e.version, facts.failed, facts.live, *usage, *texts, e.cause, facts.step),
    )


def _note_text(db: apsw.Connection, event: Event) -> None:
    e = event.envelope
    run, step = (e.cause, e.facts.step) if isinstance(e.facts, StepEvent) else (e.stream, 0)
    if isinstance(e.facts, lifecycle.OutcomeSet):
        db.execute("DELETE FROM texts WHERE run = ? AND step = 0 AND type = ?", (run, e.facts.TYPE))
    db.execute("INSERT INTO texts VALUES (?, ?, ?, ?)", (e.position, e.facts.TYPE, run, step))


def _purge(db: apsw.Connection, event: Event) -> None:
    sql = "SELECT type, run, step FROM texts WHERE position BETWEEN ? AND ?"
    for kind, run, step in list(db.executemany(sql, event.envelope.facts.ranges)):
        db.execute(_BLANKS[kind], (run, step) if step else (run,))


def _when(event: Event) -> int:
    at: int | None = event.envelope.facts.at
    return event.envelope.recorded_at if at is None else at


def _remark(event: Event) -> str | None:
    body: lifecycle.Remark | None = body_of(event)
    return body.text if body else None


def _json(value: object) -> str:
    return msgspec.json.encode(value).decode()


_FOLDS: dict[type[Facts], Fold] = {
    lifecycle.RunStarted: _start_run,
    lifecycle.RunClaimed: _move_run,
    lifecycle.RunReleased: _move_run,
    lifecycle.RunPaused: _move_run,
    lifecycle.RunDecided: _move_run,
    lifecycle.RunEnded: _end_run,
    lifecycle.OutcomeSet: _set_outcome,
    StepStarted: _start_step,
    StepRetried: _retry_step,
    StepFinished: _finish_step,
    BodiesPurged: _purge,
}


class RunsProjector:
    name = "runs"
    version = "3"
    schema = rows.SCHEMA
    skips = topics_other_than(_FOLDS)
    content: tuple[str, ...] = (
        "SELECT * FROM runs ORDER BY position",
        "SELECT * FROM steps ORDER BY run, number",
        "SELECT * FROM texts ORDER BY position",
    )

    def apply(self, db: apsw.Connection, events: list[Event]) -> None:
        levels: dict[str, int] = {}
        purposes: dict[str, str] = {}  # A journal's purposes only narrow, so its last are those of the whole run.
        for event in events:
            facts = event.envelope.facts
            if fold := _FOLDS.get(type(facts)):
                fold(db, event)
                if facts.TYPE in _BLANKS:
                    _note_text(db, event)
                if isinstance(facts, lifecycle.RunStarted | StepEvent) and facts.purposes:
                    owner = event.envelope.cause if isinstance(facts, StepEvent) else event.envelope.stream
                    purposes[owner] = " ".join(facts.purposes)
                if isinstance(facts, StepEvent):
                    run = event.envelope.cause
                    levels[run] = max(levels.get(run, 0), LEVEL[facts.classification])
        db.executemany("UPDATE runs SET level = ?2 WHERE id = ?1 AND level < ?2", levels.items())
        db.executemany("UPDATE runs SET purposes = ?2 WHERE id = ?1", purposes.items())
