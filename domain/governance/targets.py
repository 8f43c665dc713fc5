"""Resolving what a caller selects for an erasure or a legal hold to ids, and checking that they may select it."""

from typing import Any

from msgspec import Struct
from msgspec.structs import replace

from mnemolog.domain import access as gate
from mnemolog.domain.access import Access, Refusal
from mnemolog.domain.carried_keys import has_a_version
from mnemolog.domain.errors import Denied, NotFound
from mnemolog.domain.events import Envelope, Name
from mnemolog.domain.governance.erasures import Selector, item_of
from mnemolog.domain.ids import parse_reference
from mnemolog.domain.labels import Labelled
from mnemolog.domain.ports import Streams
from mnemolog.domain.runs import lifecycle
from mnemolog.domain.sessions import SessionStarted, session_name


class TargetChoice(Struct, frozen=True):
    """What a caller has selected, by name. With a session or a run, `user` says whose it is."""

    selector: Selector
    user: str | None = None
    name: str = ""
    items: tuple[str, ...] = ()


def project_limit(streams: Streams, access: Access, selection: TargetChoice) -> str:
    """Return the project outside which an erasure may destroy nothing, or the empty string if there is none."""
    if access.terms.project or selection.selector != "user" or not access.address.project:
        return access.terms.project
    if streams.version(access.place.tenant) and not streams.version(access.place.project):
        raise NotFound(f"There is no project {access.address.project!r}. Nothing was changed.")
    return access.place.project


def resolve(streams: Streams, access: Access, selection: TargetChoice, project: str = "") -> tuple[str, ...]:
    """Return the ids of the targets. With a `project`, a user stands for their partition of that project alone."""
    # A command binds its tenant's name before it runs, so the id alone doesn't show that there was one.
    if not streams.version(access.place.tenant):
        raise NotFound(f"There is no tenant {access.address.tenant!r}. Nothing was changed.")
    if selection.selector == "tenant":
        require_whole_tenant(access)
        return (access.place.tenant,)
    if selection.selector == "user":
        return _person(streams, access, selection.user or "", project)
    if selection.selector == "items":
        return tuple(dict.fromkeys(item_of(_item(streams, access, item)) for item in selection.items))
    if selection.user is not None:
        access = gate.to_read(streams, replace(access.address, user=selection.user), access.now, access.clock)
    if selection.selector == "run":
        return (_item(streams, access, lifecycle.find(streams, access, selection.name).stream).stream,)
    if session := streams.lookup(session_name(access.home, selection.name)):
        return (_item(streams, access, f"{session}.1").stream,)
    raise Refusal(access.not_found(selection.name, "session"), "not_found")


def _person(streams: Streams, access: Access, user: str, project: str) -> tuple[str, ...]:
    """A person reaches across projects, so only they, or someone who governs the tenant, may select them."""
    tenant = access.place.tenant
    person = streams.lookup(Name(tenant, "person", user))
    if access.origin.grant and not (person and person == access.terms.person):
        require_whole_tenant(access)
    if not person:
        raise NotFound(f"There is no user {user!r} in tenant {access.address.tenant!r}. Nothing was changed.")
    projects = [project] if project else streams.named(tenant, "project").values()
    members = (streams.lookup(Name(each, "member", person)) for each in projects)
    return (person, *filter(None, members))


def _item(streams: Streams, access: Access, item: str) -> Envelope[Any]:
    stream, version = parse_reference(item)
    found = streams.event(stream, version or 1)
    if found and found.envelope.tenant == access.place.tenant and access.is_tenant_wide:
        access = replace(access, partitions=(found.envelope.partition,))
    envelope = access.require(streams, item, "item").envelope
    # Only content can be listed: a name or a grant would take with it more than the caller has reviewed.
    first = found.envelope if found else envelope
    if not isinstance(first.facts, Labelled | SessionStarted) and first.facts.TYPE != "items.read":
        raise access.not_found(item, "item")
    if version is None and first.facts.TYPE.startswith("step."):
        raise access.not_found(item, "item")
    if found and found.payload is None and not (version is None and has_a_version(streams, stream)):
        raise NotFound(f"{item} has already been erased, or holds no content. Nothing was changed.")
    if access.is_above_its_grant(envelope.partition):
        access.demand("promote")
    return first


def require_whole_tenant(access: Access) -> None:
    if access.origin.grant and not access.is_tenant_wide:
        raise Refusal(Denied("This needs a grant for the whole tenant, with the all_users right."), "right")
