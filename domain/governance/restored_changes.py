"""Doing again, in a restored log, what was done after its backup. Erasures and holds keep their ids."""

from mnemolog.domain.batch import Batch, Origin
from mnemolog.domain.governance import control
from mnemolog.domain.governance.grants import GrantRevoked
from mnemolog.domain.governance.holds import HoldBody, HoldPlaced, HoldReleased
from mnemolog.domain.ports import Streams, first_event
from mnemolog.domain.values import encode


def revoke(batch: Batch, origin: Origin, grant: str, reason: str | None) -> None:
    """Revoke a grant again, unless it was issued after the backup."""
    if batch.version(grant):
        control.change_standing(batch, origin, grant, GrantRevoked(), reason)


def place(batch: Batch, origin: Origin, hold: str, facts: HoldPlaced, reason: str | None) -> None:
    """Place a hold again. It has no reason if that was erased after its release."""
    people = tuple(filter(batch.version, facts.targets[:1])) if facts.selector == "user" else ()
    payload = encode(HoldBody(hold, reason or "Placed again by a restore"), "A hold")
    batch.add(origin, origin.tenant, hold, facts, payload, people)
    control.move(batch, origin)


def release(batch: Batch, origin: Origin, hold: str, reason: str | None) -> None:
    """Release a hold again, unless nothing has told of its placing."""
    if batch.version(hold) == 1:
        control.change_standing(batch, origin, hold, HoldReleased(), reason)


def hold_again(batch: Batch, tenant: str, hold: str, items: list[str]) -> None:
    """Place again a hold that is known only from erasure receipts, on the items that those say it kept."""
    held = tuple(dict.fromkeys(filter(None, (_held_as(batch.streams, item) for item in items))))
    if held and not batch.version(hold):
        payload = encode(HoldBody(hold, "Placed again by a restore, from the receipts that name it"), "A hold")
        batch.add(Origin(tenant), tenant, hold, HoldPlaced("items", held), payload)
        control.move(batch, Origin(tenant))


def _held_as(streams: Streams, item: str) -> str | None:
    """Return what to hold in order to keep an item, if the log has it. A step can be held only with its whole run."""
    event = first_event(streams, item)
    if event is None:
        return None
    return event.envelope.cause if event.envelope.facts.TYPE.startswith("step.") else item
