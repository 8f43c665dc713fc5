"""The scopes that a handle may name."""

from msgspec import Struct

from mnemolog.domain.access import Access
from mnemolog.domain.actions import AUTHORIZE
from mnemolog.domain.governance.grants import Right
from mnemolog.domain.labels import Classification
from mnemolog.domain.names import DEFAULT
from mnemolog.engine.handle import Handle
from mnemolog.engine.table import operation


class Project(Struct, frozen=True):
    name: str
    users: tuple[str, ...]
    agents: tuple[str, ...]


class Directory(Struct, frozen=True):
    tenant: str
    actor: str | None
    rights: tuple[Right, ...]
    clearance: Classification
    projects: tuple[Project, ...]


@operation("memory.directory", "read", action=AUTHORIZE)
def directory(handle: Handle, /) -> Directory:
    """Say who this handle is, and list the projects, users and agents that it may look at."""
    access = handle.admitted()
    address, terms = access.address, access.terms
    if _sees_others(access):
        projects = tuple(_project(handle, access, *named) for named in sorted(_projects(handle, access).items()))
    else:
        projects = (Project(address.project or DEFAULT, _only(address.user), _only(address.agent)),)
    actor = handle.present(access).name(access.origin.actor) or address.actor
    return Directory(address.tenant, actor, terms.rights, terms.clearance, projects)


def _sees_others(access: Access) -> bool:
    """For a token, its grant decides, however it was narrowed. The owner has every right, so the names decide."""
    address, rights = access.address, access.terms.rights
    if address.grant:
        return "all_users" in rights and ("read" in rights or "audit" in rights)
    return address.all_users or not (address.user or address.agent)


def _projects(handle: Handle, access: Access) -> dict[str, str]:
    address, place = access.address, access.place
    if access.terms.project or (address.project and not address.grant):
        return {address.project or DEFAULT: place.project}
    return handle.log.named(place.tenant, "project") if place.tenant else {}


def _project(handle: Handle, access: Access, name: str, stream: str) -> Project:
    people, agents = (handle.log.named(stream, kind) if stream else {} for kind in ("member", "agent"))
    users = sorted(filter(None, map(handle.present(access).name, people)))
    return Project(name, tuple(users), _only(access.address.agent) if access.terms.agent else tuple(sorted(agents)))


def _only(name: str | None) -> tuple[str, ...]:
    return (name,) if name else ()
