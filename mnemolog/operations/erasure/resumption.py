"""Completing an erasure when a legal hold that blocked it is released."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from hashlib import sha256
from typing import NamedTuple

from msgspec.structs import replace

from mnemolog.domain.batch import Batch
from mnemolog.domain.bodies import body_of
from mnemolog.domain.events import Event
from mnemolog.domain.governance import erasures, holds
from mnemolog.domain.governance.erasures import ErasureRequest, ErasureStarted
from mnemolog.domain.labels import Labelled
from mnemolog.domain.ports import Streams
from mnemolog.domain.sessions import SessionStarted
from mnemolog.engine.engine import Engine
from mnemolog.operations.erasure.eraser import Eraser
from mnemolog.operations.erasure.erasure_receipts import Erasure, receipt_of
from mnemolog.operations.erasure.history import erasures_of


class Resumption(NamedTuple):
    """A new erasure, made in the name of whoever asked for the blocked one."""

    id: str
    blocked: Event
    facts: ErasureStarted


def blocked(engine: Engine, tenant: str, releasing: str = "") -> list[Event]:
    """Find the erasures that have not been resumed, though a hold that blocked them has ended or is `releasing`."""
    log, found = engine.log, []
    for event in erasures_of(engine, tenant):
        erasure, facts = event.envelope.stream, event.envelope.facts
        is_candidate = facts.holds and facts.follows_lineage and not log.version(_successor(erasure))
        kept = receipt_of(log, erasure).kept if is_candidate else {}
        if any(hold == releasing or log.version(hold) > 1 for hold in kept):
            found.append(event)
    return found


@contextmanager
def resuming(engine: Engine, tenant: str, releasing: str = "") -> Iterator[list[Resumption]]:
    """Plan the erasures that are due. Pass them to `fence` within the block, and then to `finish`."""
    is_known = tenant or not releasing  # an empty id stands for every tenant, but a release is always for one
    due = [_planned(engine, event) for event in blocked(engine, tenant, releasing)] if is_known else []
    with ExitStack() as present:
        for resumption in due:
            engine.keys.require()
            present.enter_context(Eraser(engine).working_on(resumption.id))
        yield due


def fence(batch: Batch, due: list[Resumption], releasing: str = "") -> None:
    """Start the planned erasures. Call this in the transaction of the release, so that no crash comes between them."""
    for erasure, event, facts in due:
        if not batch.version(erasure):  # another process may have got there first
            envelope, request = event.envelope, body_of(event) or ErasureRequest()
            in_force = tuple(hold for hold in holds.in_force(batch.streams, envelope.tenant) if hold != releasing)
            origin = erasures.origin_of(envelope)
            erasures.fence(batch, origin, erasure, replace(facts, holds=in_force), request.reason, request.name_check)


def finish(engine: Engine, due: list[Resumption]) -> list[Erasure]:
    return [Eraser(engine).finish(resumption.id) for resumption in due if engine.log.version(resumption.id)]


def resume_all(engine: Engine, tenant: str = "") -> list[Erasure]:
    """Resume the erasures whose hold ended while they ran, or under an earlier version, which didn't resume them."""
    with resuming(engine, tenant) as due:
        if due:
            engine.log.write(lambda batch: fence(batch, due))
        return finish(engine, due)


def is_resumed(streams: Streams, erasure: str) -> bool:
    return bool(streams.version(_successor(erasure)))


def _successor(erasure: str) -> str:
    """Derive the new erasure's id from the blocked one's, so that each is resumed once, in a restored log too."""
    return sha256(f"resumes {erasure}".encode()).hexdigest()[: len(erasure)]


def _planned(engine: Engine, event: Event) -> Resumption:
    """Plan the erasure that completes a blocked one.

    What was added to the targets after the request was no part of it. If there is any, only what the hold kept goes.
    """
    eraser, erasure = Eraser(engine), event.envelope.stream
    # What was kept is named outright: the original or the name that tied it to the targets may be gone by now.
    kept = dict.fromkeys(item for items in receipt_of(engine.log, erasure).kept.values() for item in items)
    targets = tuple(dict.fromkeys(event.envelope.facts.targets) | kept)
    whole = replace(event.envelope.facts, targets=targets, holds=(), resumes=erasure)
    requested_until = (engine.log.head(erasure) or event).envelope.position
    later = (position for position in eraser.plan(whole).take() if position > requested_until)
    envelopes = (each.envelope for each in erasures.events_at(engine.log, later))
    gained = [envelope for envelope in envelopes if isinstance(envelope.facts, Labelled | SessionStarted)]
    if gained:
        in_use = {envelope.stream for envelope in gained if envelope.facts.TYPE == "message.appended"}
        in_use |= {getattr(envelope.facts, "session", "") for envelope in gained}  # records, files and runs name one
        listed = replace(whole, selector="items", targets=tuple(item for item in kept if item not in in_use))
        if not {envelope.position for envelope in gained} <= set(eraser.plan(listed).take()):
            return Resumption(_successor(erasure), event, listed)
    return Resumption(_successor(erasure), event, whole)
