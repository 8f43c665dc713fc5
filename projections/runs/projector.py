"""Folds runs and their journals into the runs and steps tables."""

from collections.abc import Callable
from itertools import groupby
from typing import Any

import apsw
import msgspec

from mnemolog.domain.bodies import body_of
from mnemolog.domain.catalog import topics_other_than
from mnemolog.domain.events import Event, Facts
from mnemolog.domain.governance.erasures import BodiesPurged
from mnemolog.domain.labels import LEVEL
from mnemolog.domain.runs import lifecycle
from mnemolog.domain.runs.steps import StepFinished, StepRetried, StepStarted
from mnemolog.projections.runs import rows

_STEP_EVENTS = (StepStarted, StepRetried, StepFinished)
_START_STEP = """INSERT INTO steps (run, number, parent, kind, name, started_at, started_version, journal)
VALUES (?, ?, ?, ?, ?, ?, ?, ?)"""
_RETRY_STEP = "UPDATE steps SET attempts = attempts + 1 WHERE run = ? AND number = ?"
_FINISH_STEP = """UPDATE steps SET finished_version = ?, failed = ?, live = ?, duration_micros = ?, input_tokens = ?,
output_tokens = ?, cost = ?, model = ?, error = ? WHERE run = ? AND number = ?"""
_LABEL_RUN = """UPDATE runs SET level = max(level, ?2), purposes = iif(?3 = '', purposes, ?3)
WHERE id = ?1 AND (level < ?2 OR ?3 != '')"""
_NOTE_TEXT = "INSERT INTO texts VALUES (?, ?, ?, ?)"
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
    db.execute(f"INSERT INTO runs ({columns}, purposes) VALUES ({'?, ' * len(row)}?)", (*row, " ".join(facts.purposes)))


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


def _started_row(event: Event) -> tuple[Any, ...]:
    e, facts, body = event.envelope, event.envelope.facts, body_of(event)
    return e.cause, facts.step, facts.parent, facts.kind, body and body.name, _when(event), e.version, e.stream


def _finished_row(event: Event) -> tuple[Any, ...]:
    e, facts, body = event.envelope, event.envelope.facts, body_of(event)
    usage = (facts.duration_micros, facts.input_tokens, facts.output_tokens, facts.cost)
    return e.version, facts.failed, facts.live, *usage, body and body.model, body and body.error, e.cause, facts.step


def _fold_steps(db: apsw.Connection, events: list[Event]) -> None:
    """Fold journal events with one statement for each type. Each step starts before it is retried or finished."""
    started, retried, finished = ([e for e in events if type(e.envelope.facts) is kind] for kind in _STEP_EVENTS)
    db.executemany(_START_STEP, map(_started_row, started))
    db.executemany(_RETRY_STEP, [(event.envelope.cause, event.envelope.facts.step) for event in retried])
    db.executemany(_FINISH_STEP, map(_finished_row, finished))
    envelopes = [event.envelope for event in events]
    texts = [(e.position, e.facts.TYPE, e.cause, e.facts.step) for e in envelopes if e.facts.TYPE in _BLANKS]
    db.executemany(_NOTE_TEXT, texts)
    # A journal's labels only tighten, so those of its last event stand for all.
    for run, facts in {e.cause: e.facts for e in envelopes}.items():
        db.execute(_LABEL_RUN, (run, LEVEL[facts.classification], " ".join(facts.purposes)))


def _note_text(db: apsw.Connection, event: Event) -> None:
    e = event.envelope
    if isinstance(e.facts, lifecycle.OutcomeSet):
        db.execute("DELETE FROM texts WHERE run = ? AND step = 0 AND type = ?", (e.stream, e.facts.TYPE))
    db.execute(_NOTE_TEXT, (e.position, e.facts.TYPE, e.stream, 0))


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


_FOLDS: dict[type[Facts], Callable[[apsw.Connection, Event], None]] = {
    lifecycle.RunStarted: _start_run,
    lifecycle.RunClaimed: _move_run,
    lifecycle.RunReleased: _move_run,
    lifecycle.RunPaused: _move_run,
    lifecycle.RunDecided: _move_run,
    lifecycle.RunEnded: _end_run,
    lifecycle.OutcomeSet: _set_outcome,
    BodiesPurged: _purge,
}
_TYPES: set[type[Facts]] = {*_FOLDS, *_STEP_EVENTS}


class RunsProjector:
    name = "runs"
    version = "3"
    schema = rows.SCHEMA
    skips = topics_other_than(_TYPES)
    content: tuple[str, ...] = (
        "SELECT * FROM runs ORDER BY position",
        "SELECT * FROM steps ORDER BY run, number",
        "SELECT * FROM texts ORDER BY position",
    )

    def apply(self, db: apsw.Connection, events: list[Event]) -> None:
        relevant = (event for event in events if type(event.envelope.facts) in _TYPES)
        for are_steps, group in groupby(relevant, lambda event: type(event.envelope.facts) not in _FOLDS):
            if are_steps:
                _fold_steps(db, list(group))
                continue
            for event in group:
                _FOLDS[type(event.envelope.facts)](db, event)
                if event.envelope.facts.TYPE in _BLANKS:
                    _note_text(db, event)
