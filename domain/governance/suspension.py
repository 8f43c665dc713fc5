"""Suspending the tokens of a log that may have lost some of its revocations."""

from collections.abc import Iterable

from mnemolog.domain.batch import Batch, Origin
from mnemolog.domain.catalog import topics_other_than
from mnemolog.domain.events import Event
from mnemolog.domain.governance import control, grants
from mnemolog.domain.governance.grants import GrantIssued, GrantSuspended
from mnemolog.domain.ports import Log


def live_grants(log: Log, now: int) -> list[Event]:
    """Return the issuing event of each grant that works now, or that would if a grant above it were reinstated."""
    pages = log.between(0, log.end().position, topics_other_than([GrantIssued]))
    return [event for page in pages for event in page if _is_live(log, event, now)]


def suspend(batch: Batch, issued: Iterable[Event]) -> None:
    """Suspend the grants that `live_grants` gave. Each stays suspended until someone reinstates it."""
    tenants: dict[str, None] = {}
    for envelope in (event.envelope for event in issued):
        if grants.standing_of(batch.streams, envelope.stream) == "good":
            batch.add(Origin(envelope.tenant), envelope.tenant, envelope.stream, GrantSuspended())
            tenants[envelope.tenant] = None
    for tenant in tenants:
        control.move(batch, Origin(tenant))


def _is_live(log: Log, issued: Event, now: int) -> bool:
    if issued.payload is None or issued.envelope.facts.has_expired(now):
        return False
    own, *above = (grants.standing_of(log, link) for link in grants.line_of(log, issued.envelope.stream))
    return own == "good" and "revoked" not in above
