"""Finding a tenant's earlier erasures and grants in the log."""

from mnemolog.domain.bodies import body_of
from mnemolog.domain.erasure.lineage import Relation
from mnemolog.domain.errors import NotFound
from mnemolog.domain.events import Event
from mnemolog.engine.engine import Engine
from mnemolog.projections.lineage.projector import links_to


def linked_events(engine: Engine, target: str, relation: Relation) -> list[Event]:
    """Return the first event of each stream that has this relation to the target, oldest first."""
    links = engine.derived.lineage.query(lambda db: links_to(db, target, relation, relation))
    firsts = filter(None, (engine.log.event(link.stream, 1) for link in links))
    return sorted(firsts, key=lambda event: event.envelope.position)


def erasures_of(engine: Engine, tenant: str) -> list[Event]:
    """Return the first event of each erasure of a tenant, oldest first. An empty id stands for every tenant."""
    return linked_events(engine, tenant, Relation.ERASURE)


def with_reference(started: list[Event], reference: str, tenant_name: str) -> list[Event]:
    """Pick the erasures with this reason or id, and those that resume one of them. `started` must be oldest first."""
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
