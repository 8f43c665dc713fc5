"""Finding earlier erasures in the log."""

from mnemolog.domain.bodies import body_of
from mnemolog.domain.erasure.lineage import Relation
from mnemolog.domain.errors import NotFound
from mnemolog.domain.events import Event
from mnemolog.engine.engine import Engine
from mnemolog.projections.lineage.projector import links_to


def erasures_of(engine: Engine, tenant: str) -> list[Event]:
    """The first event of each erasure of a tenant, oldest first. An empty id stands for every tenant."""
    links = engine.derived.lineage.query(lambda db: links_to(db, tenant, Relation.ERASURE, Relation.ERASURE))
    started = filter(None, (engine.log.event(link.stream, 1) for link in links))
    return sorted(started, key=lambda event: event.envelope.position)


def with_reference(started: list[Event], reference: str, tenant_name: str) -> list[Event]:
    """Those with this reason or id, and those that resume one of them. `started` is oldest first."""
    found: dict[str, Event] = {}
    for event in started:
        envelope, request = event.envelope, body_of(event)
        if reference in (envelope.stream, request and request.reason) or envelope.facts.resumes in found:
            found[envelope.stream] = event
    if not found:
        raise NotFound(
            f"No erasure has the reference or id {reference!r} in tenant {tenant_name!r}. `erasures()` lists them."
        )
    return list(found.values())
