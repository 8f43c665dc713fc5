"""The records in force at a moment, and the runs that read a record before it was corrected."""

from collections import defaultdict
from typing import Any, NamedTuple

import apsw
import msgspec
from msgspec.structs import replace

from mnemolog.domain.events import Name
from mnemolog.domain.labels import CLASSIFICATIONS
from mnemolog.domain.times import optional_datetime, to_datetime
from mnemolog.operations.reports.inquiry import Inquiry
from mnemolog.operations.reports.report import Definition, Findings, Parameter
from mnemolog.projections.items import queries
from mnemolog.projections.items.gate import Gate, Selection
from mnemolog.projections.items.rows import RETRACTION, SUPERSESSION, Item

Readers = dict[tuple[str, int], dict[str, int]]  # for a version, each run that read it, and where it first did
_CORRECTIONS = {RETRACTION: "forgotten", SUPERSESSION: "superseded"}


class _Belief(NamedTuple):
    item: Item
    believed: bool
    correction: Item | None
    runs: list[str]


def _find(inquiry: Inquiry, at: int | None = None, user: str | None = None, project: str | None = None) -> Findings:
    from mnemolog.projections.audit import questions

    moment = inquiry.access.now if at is None else at
    everything = replace(inquiry.access, partitions=_partitions(inquiry, user, project), clearance="restricted")
    readers: Readers = defaultdict(dict)
    for stream, version, run, position in questions.read_by_runs(inquiry.db, inquiry.tenant):
        readers[stream, version][run] = position
    gate = Gate(everything, Selection(valid_at=moment, known_at=moment))
    gate.values["purposes"] = None  # every row is listed, and the gate is then asked about its text
    # An auditor sees what a hold or the floor has kept past its ttl.
    gate.values["expired_by"] = min(gate.values["now"], inquiry.access.clock)
    beliefs = inquiry.engine.derived.items.query(lambda db: _beliefs(db, gate, readers))
    rows = [_row(inquiry, belief) for belief in beliefs]
    summary = {
        "at": to_datetime(moment),
        "believed": sum(belief.believed for belief in beliefs),
        "since_corrected": sum(belief.believed and belief.correction is not None for belief in beliefs),
        "runs_misled": len({run for belief in beliefs for run in belief.runs}),
        "withheld": sum(row[-3] is not None for row in rows),
    }
    return Findings(rows, summary)


def _partitions(inquiry: Inquiry, user: str | None, project: str | None) -> tuple[str, ...]:
    """With a user, those that an agent could have drawn on for them."""
    log, person = inquiry.log, inquiry.lookup("person", user) if user else None
    found = [inquiry.tenant]
    for parent in [inquiry.lookup("project", project)] if project else log.named(inquiry.tenant, "project").values():
        members = [log.lookup(Name(parent, "member", person))] if person else list(log.named(parent, "member").values())
        if project or not person or members[0]:
            found += [parent, *log.named(parent, "agent").values(), *filter(None, members)]
    return tuple(found)


def _beliefs(db: apsw.Connection, gate: Gate, readers: Readers) -> list[_Belief]:
    beliefs = {item.position: _Belief(item, True, None, []) for item in queries.records(db, gate, 0, None)}
    for stream, versions in _changed(db, gate).items():
        restored = {_text(item): index for index, item in enumerate(versions) if item.restores and item.body}
        for index, item in enumerate(versions):
            believed, read = item.position in beliefs, readers.get((stream, item.version), {})
            if (believed or read) and (
                correction := _correction(item, versions, max(index, restored.get(_text(item), 0)))
            ):
                runs = [run for run, position in read.items() if position < correction.position]
                if believed or runs:
                    beliefs[item.position] = _Belief(item, believed, correction, runs)
    return [beliefs[position] for position in sorted(beliefs)]


def _changed(db: apsw.Connection, gate: Gate) -> dict[str, list[Item]]:
    """Every version of each record that has more than one."""
    sql = """SELECT * FROM items WHERE stream IN (
                 SELECT stream FROM items WHERE kind IN ('record', 'retraction', 'supersession') AND version > 1
                     AND partition IN (SELECT value FROM json_each(?))
             ) ORDER BY stream, version"""
    changed = defaultdict(list)
    for item in map(Item._make, db.execute(sql, (msgspec.json.encode(gate.partitions).decode(),))):
        changed[item.stream].append(item)
    return changed


def _correction(item: Item, versions: list[Item], after: int) -> Item | None:
    """`after` is where its text was last restored, if it was: a correction that has been undone is none."""
    later = (versions[index] for index in range(after + 1, len(versions)))
    return next((entry for entry in later if _corrects(entry, item)), None)


def _text(item: Item) -> str | None:
    return str(item.decoded().text) if item.body else None


def _corrects(later: Item, item: Item) -> bool:
    """New labels are no correction, and nor is a late value for an earlier time."""
    if later.kind in (RETRACTION, SUPERSESSION):
        return True
    texts = [_text(later), _text(item)]
    return later.at >= item.at and (None in texts or texts[0] != texts[1] or later.valid_until != item.valid_until)


def _row(inquiry: Inquiry, belief: _Belief) -> tuple[Any, ...]:
    item, fix = belief.item, belief.correction
    withheld = _withheld(inquiry, item)
    body = None if withheld else item.decoded()
    return (
        item.stream, item.version, belief.believed, *inquiry.whose(item.partition), CLASSIFICATIONS[item.level],
        to_datetime(item.at), fix and _CORRECTIONS.get(fix.kind, "restored" if fix.restores else "revised"),
        optional_datetime(fix.recorded_at if fix else None), fix and inquiry.name(fix.actor),
        [inquiry.name(run) or "(erased)" for run in belief.runs], belief.runs, withheld, body and body.key,
        body and body.text,
    )  # fmt: skip


def _withheld(inquiry: Inquiry, item: Item) -> str | None:
    if inquiry.access.origin.grant or item.body is None:
        event = inquiry.log.event(item.stream, item.version)
        return inquiry.withheld(event) if event else "erased"
    inquiry.shown[item.stream, item.version] = item.level  # the owner sees all, so no envelope need be read
    return None


BELIEFS = Definition(
    "beliefs",
    "What did it believe on that date, and which runs used a fact that was later corrected?",
    (
        Parameter("at", "time", "The moment. Default: now."),
        Parameter("user", "name", "Only this user's records, and those shared with them."),
        Parameter("project", "name", "Only this project's records, and the tenant's."),
    ),
    {
        "record": "text", "version": "integer", "believed": "boolean", "project": "text", "user": "text",
        "agent": "text", "classification": "text", "valid_from": "time", "correction": "text", "corrected_at": "time",
        "corrected_by": "text", "runs": "list", "run_ids": "list", "withheld": "text", "key": "text", "text": "text",
    },
    _find,
)  # fmt: skip
