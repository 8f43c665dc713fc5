"""People whom a tenant knows only as the speaker of messages in a group chat."""

from mnemolog.domain.events import Name
from mnemolog.domain.governance import erasures
from mnemolog.domain.governance.authors import speaker_of
from mnemolog.domain.names import bind_people
from mnemolog.engine.handle import Handle
from mnemolog.projections.items.name_search import positions_naming


def recognise_speaker(handle: Handle, user: str) -> None:
    """Give such a person an id, so that they can be erased, held and reported on like any user.

    Nothing is written unless a stored message already has the name, and the caller may select any user. The caller
    needs the rights of the handle's action.
    """
    log = handle.log
    tenant = log.lookup(Name("", "tenant", handle.address.tenant))
    if not tenant or log.lookup(Name(tenant, "person", user)):
        return
    access = handle.inspecting().admitted()
    if access.origin.grant and not access.is_tenant_wide:
        return
    projects = list(log.named(tenant, "project").values())
    positions = handle.derived.items.query(lambda db: positions_naming(db, user, projects))
    events = erasures.events_at(log, positions)
    if any(event.envelope.partition in projects and speaker_of(event) == user for event in events):
        log.write(lambda batch: bind_people(batch, tenant, (user,)))
