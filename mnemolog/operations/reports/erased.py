"""Proof of erasure. A receipt is not taken at its word: the log is looked at again."""

from typing import Any, NamedTuple

from mnemolog.domain.bodies import body_of
from mnemolog.domain.events import Envelope, Event, Name
from mnemolog.domain.governance.erasures import events_at, item_of, name_check, purges_of
from mnemolog.domain.ports import first_event
from mnemolog.domain.sessions import SessionStarted
from mnemolog.domain.times import to_datetime
from mnemolog.operations.artifacts import blobs
from mnemolog.operations.erasure import resumption, review
from mnemolog.operations.erasure.eraser import Eraser
from mnemolog.operations.erasure.erasure_receipts import Erasure, receipt_of
from mnemolog.operations.erasure.history import erasures_of, with_reference
from mnemolog.operations.reports.inquiry import Column, Findings, Inquiry, Layout, reason_of


class _Checked(NamedTuple):
    """An erasure, and what checking it against the log has found."""

    started: Envelope[Any]
    receipt: Erasure
    decisions: list[Event]
    is_signed: bool
    bodies_checked: int
    bodies_remaining: int
    to_review: list[str]

    @property
    def ok(self) -> bool:
        return self.is_signed and not (self.bodies_remaining or self.receipt.unconfirmed or self.to_review)

    @property
    def kept(self) -> list[str]:
        return sorted({item for items in self.receipt.kept.values() for item in items})


def find(reference: str, user: str | None, inquiry: Inquiry) -> Findings[_Checked]:
    started = with_reference(_erasures(inquiry), reference, inquiry.access.address.tenant)
    rows = [_check(inquiry, event) for event in started]
    tenant = inquiry.access.place.tenant
    known = bool(tenant and inquiry.log.lookup(Name(tenant, "person", user))) if user else None
    matches = any(_was_of(event, user) for event in started) if user else None
    # An erasure that was resumed has handed what it kept on to its successor.
    last = (row for row in rows if not resumption.is_resumed(inquiry.log, row.started.stream))
    kept = (first_event(inquiry.log, item) for item in {item for row in last for item in row.kept})
    held = sum(event is not None and event.payload is not None for event in kept)
    targets = {target for event in started for target in event.envelope.facts.targets}
    elsewhere = sum(
        not targets.isdisjoint((name.partition, _tenant_of(inquiry, name.partition)))
        for name in blobs.of_other_copies(inquiry.engine)
    )
    return rows, {
        "ok": all(row.ok for row in rows) and not held and not elsewhere and not known and matches is not False,
        "erasures": len(rows),
        "still_held": held,
        "to_review": len({item for row in rows for item in row.to_review}),
        "blobs_in_other_copies": elsewhere,
        "name_known": known,
        "name_matches": matches,
    }


def _erasures(inquiry: Inquiry) -> list[Event]:
    """A tenant that was erased whole has no name left, so only its reference can find it."""
    tenant = inquiry.access.place.tenant
    found = erasures_of(inquiry.engine, tenant)
    return found if tenant else [event for event in found if inquiry.name(event.envelope.tenant) is None]


def _tenant_of(inquiry: Inquiry, partition: str) -> str:
    first = inquiry.log.event(partition, 1)
    return first.envelope.tenant if first else ""


def _was_of(started: Event, user: str) -> bool:
    request = body_of(started)
    return bool(request and request.name_check) and request.name_check == name_check(started.envelope.tenant, user)


def _check(inquiry: Inquiry, started: Event) -> _Checked:
    envelope, engine = started.envelope, inquiry.engine
    [receipt] = Eraser(engine).with_unconfirmed([receipt_of(inquiry.log, envelope.stream)])
    purges = purges_of(inquiry.log, envelope.stream)
    purged = list(events_at(inquiry.log, (position for purge in purges for position in purge.facts.positions())))
    decisions = review.decisions_on(engine, envelope.stream)
    allowed = {item for event in decisions for item in event.envelope.facts.items}
    # What a hold kept alive may have been written to since, and that was no part of this request.
    end = (inquiry.log.head(envelope.stream) or started).envelope.position
    reachable = events_at(inquiry.log, (p for p in Eraser(engine).plan_again(envelope).take() if p < end))
    # A shared session that something else has emptied since was still in use then, so its name was rightly left.
    missed = (e.envelope for e in reachable if not _is_shared_session(e.envelope, envelope.facts.targets))
    remaining = {left.position for left in missed if item_of(left) not in allowed}
    remaining |= {event.envelope.position for event in purged if event.payload is not None}
    to_review = list(review.undecided(engine, started))
    return _Checked(envelope, receipt, decisions, receipt.verify(), len(purged), len(remaining), to_review)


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
    return inquiry.name_or_erased(envelope.actor) or (f"grant:{envelope.grant}" if envelope.grant else None)


_COLUMNS: list[Column[_Checked]] = [
    Column("erasure", "text", lambda _, row: row.receipt.id),
    Column("ok", "boolean", lambda _, row: row.ok),
    Column("reference", "text", lambda _, row: row.receipt.reason),
    Column("selector", "text", lambda _, row: row.receipt.selector),
    Column("requested_at", "time", lambda _, row: row.receipt.requested_at),
    Column("finished_at", "time", lambda _, row: row.receipt.finished_at),
    Column("erased_by", "text", lambda inquiry, row: _actor(inquiry, row.started)),
    Column("counts", "json", lambda _, row: row.receipt.counts),
    Column("bodies_checked", "integer", lambda _, row: row.bodies_checked),
    Column("bodies_remaining", "integer", lambda _, row: row.bodies_remaining),
    Column("kept", "list", lambda _, row: row.kept),
    Column("holds", "list", lambda _, row: sorted(row.receipt.kept)),
    Column("signature_valid", "boolean", lambda _, row: row.is_signed),
    Column("key", "text", lambda _, row: row.receipt.key),
    Column("signature", "text", lambda _, row: row.receipt.signature),
    Column("unconfirmed", "list", lambda _, row: list(row.receipt.unconfirmed)),
    Column("project", "text", lambda inquiry, row: inquiry.name(row.started.facts.project)),
    Column("to_review", "list", lambda _, row: row.to_review),
    Column("decisions", "json", lambda inquiry, row: [_decision(inquiry, event) for event in row.decisions]),
]
LAYOUT = Layout("erased", "Can you prove that they were erased?", _COLUMNS)
