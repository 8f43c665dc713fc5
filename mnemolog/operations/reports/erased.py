"""Proof of erasure. A receipt is not taken at its word: the log is looked at again."""

from typing import Any

from mnemolog.domain.bodies import body_of
from mnemolog.domain.events import Envelope, Event, Name
from mnemolog.domain.governance.erasures import BodiesPurged, item_of, name_check
from mnemolog.domain.ids import parse_reference
from mnemolog.domain.ports import read_stream
from mnemolog.domain.sessions import SessionStarted
from mnemolog.domain.times import to_datetime
from mnemolog.operations.artifacts import blobs
from mnemolog.operations.erasure import resumption, review
from mnemolog.operations.erasure.eraser import Eraser
from mnemolog.operations.erasure.erasure_receipts import receipt_of
from mnemolog.operations.erasure.history import erasures_of, with_reference
from mnemolog.operations.reports.inquiry import Inquiry, reason_of
from mnemolog.operations.reports.report import Definition, Findings, Parameter

_COLUMNS: dict[str, Any] = {
    "erasure": "text",
    "ok": "boolean",
    "reference": "text",
    "selector": "text",
    "requested_at": "time",
    "finished_at": "time",
    "erased_by": "text",
    "counts": "json",
    "bodies_checked": "integer",
    "bodies_remaining": "integer",
    "kept": "list",
    "holds": "list",
    "signature_valid": "boolean",
    "key": "text",
    "signature": "text",
    "unconfirmed": "list",
    "project": "text",
    "to_review": "list",
    "decisions": "json",
}


def _find(inquiry: Inquiry, reference: str, user: str | None = None) -> Findings:
    started = with_reference(_erasures(inquiry), reference, inquiry.access.address.tenant)
    rows = [_row(inquiry, event) for event in started]
    tenant = inquiry.access.place.tenant
    known = bool(tenant and inquiry.log.lookup(Name(tenant, "person", user))) if user else None
    matches = any(_was_of(event, user) for event in started) if user else None
    # An erasure that was resumed has handed what it kept on to its successor.
    last = (row for row in rows if not resumption.is_resumed(inquiry.log, row["erasure"]))
    held = sum(_is_stored(inquiry, item) for item in {item for row in last for item in row["kept"]})
    targets = {target for event in started for target in event.envelope.facts.targets}
    elsewhere = sum(
        not targets.isdisjoint((name.partition, _tenant_of(inquiry, name.partition)))
        for name in blobs.of_other_copies(inquiry.engine)
    )
    summary = {
        "ok": all(row["ok"] for row in rows) and not held and not elsewhere and not known and matches is not False,
        "erasures": len(rows),
        "still_held": held,
        "to_review": len({item for row in rows for item in row["to_review"]}),
        "blobs_in_other_copies": elsewhere,
        "name_known": known,
        "name_matches": matches,
    }
    return Findings([tuple(row[column] for column in _COLUMNS) for row in rows], summary)


def _erasures(inquiry: Inquiry) -> list[Event]:
    """A tenant that was erased whole has no name left, so only its reference can find it."""
    tenant = inquiry.access.place.tenant
    events = erasures_of(inquiry.engine, tenant)
    return events if tenant else [event for event in events if inquiry.name(event.envelope.tenant) is None]


def _tenant_of(inquiry: Inquiry, partition: str) -> str:
    first = inquiry.log.event(partition, 1)
    return first.envelope.tenant if first else ""


def _was_of(started: Event, user: str) -> bool:
    request = body_of(started)
    return bool(request and request.name_check) and request.name_check == name_check(started.envelope.tenant, user)


def _row(inquiry: Inquiry, started: Event) -> dict[str, Any]:
    envelope, engine = started.envelope, inquiry.engine
    [receipt] = Eraser(engine).with_unconfirmed([receipt_of(inquiry.log, envelope.stream)])
    lists = (event.envelope.facts for event in read_stream(inquiry.log, envelope.stream))
    purged = list(inquiry.events_at(p for f in lists if isinstance(f, BodiesPurged) for p in f.positions()))
    decisions = review.decisions_on(engine, envelope.stream)
    allowed = {item for event in decisions for item in event.envelope.facts.items}
    # What a hold kept alive may have been written to since, and that was no part of this request.
    end = (inquiry.log.head(envelope.stream) or started).envelope.position
    reachable = inquiry.events_at(p for p in Eraser(engine).plan_again(envelope).take() if p < end)
    # A shared session that something else has emptied since was still in use then, so its name was rightly left.
    missed = (e.envelope for e in reachable if not _is_shared_session(e.envelope, envelope.facts.targets))
    remaining = {left.position for left in missed if item_of(left) not in allowed}
    remaining |= {event.envelope.position for event in purged if event.payload is not None}
    signed, to_review = receipt.verify(), list(review.undecided(engine, started))
    return {
        "erasure": receipt.id,
        "ok": signed and not remaining and not receipt.unconfirmed and not to_review,
        "reference": receipt.reason,
        "selector": receipt.selector,
        "requested_at": receipt.requested_at,
        "finished_at": receipt.finished_at,
        "erased_by": _actor(inquiry, envelope),
        "counts": receipt.counts,
        "bodies_checked": len(purged),
        "bodies_remaining": len(remaining),
        "kept": sorted({item for items in receipt.kept.values() for item in items}),
        "holds": sorted(receipt.kept),
        "signature_valid": signed,
        "key": receipt.key,
        "signature": receipt.signature,
        "unconfirmed": list(receipt.unconfirmed),
        "project": inquiry.name(envelope.facts.project),
        "to_review": to_review,
        "decisions": [_decision(inquiry, event) for event in decisions],
    }


def _is_shared_session(envelope: Envelope[Any], targets: tuple[str, ...]) -> bool:
    is_selected = envelope.stream in targets or envelope.partition in targets or envelope.tenant in targets
    return isinstance(envelope.facts, SessionStarted) and not is_selected


def _decision(inquiry: Inquiry, event: Event) -> dict[str, Any]:
    envelope = event.envelope
    return {
        "items": list(envelope.facts.items),
        "reason": reason_of(event),
        "kept_by": _actor(inquiry, envelope),
        "at": to_datetime(envelope.recorded_at).isoformat(),
    }


def _actor(inquiry: Inquiry, envelope: Envelope[Any]) -> str | None:
    """A grant that names no holder stands for whoever was given its token."""
    if envelope.actor:
        return inquiry.name(envelope.actor) or "(erased)"
    return f"grant:{envelope.grant}" if envelope.grant else None


def _is_stored(inquiry: Inquiry, item: str) -> bool:
    stream, version = parse_reference(item)
    event = inquiry.log.event(stream, version or 1)
    return event is not None and event.payload is not None


ERASED = Definition(
    "erased",
    "Can you prove that they were erased?",
    (
        Parameter("reference", "name", "The reason given to the erasure, or its id.", required=True),
        Parameter("user", "name", "Also check that the erasure was of this user, and that the name is now unknown."),
    ),
    _COLUMNS,
    _find,
)
