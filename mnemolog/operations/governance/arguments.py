"""The arguments that governance operations share: whose tenant to act in, who acts, and what is selected.

A `Memory` is bound to one tenant. A `Store` is bound to none, so a call on it names its tenant in an argument. These
functions are the only ones that tell the two apart. The handles that they return are never a store's.
"""

import getpass
from collections.abc import Callable
from typing import Any, TypeVar

from msgspec.structs import replace

from mnemolog.domain import limits
from mnemolog.domain.access import Access
from mnemolog.domain.errors import Denied, Invalid
from mnemolog.domain.governance import targets
from mnemolog.domain.governance.targets import TargetChoice
from mnemolog.domain.names import name_of
from mnemolog.domain.values import check_name, check_text
from mnemolog.engine.arguments import OMITTED, Omitted, optional_name
from mnemolog.engine.handle import Handle, Reading

T = TypeVar("T")
Name = str | Omitted


def acting(handle: Handle, tenant: Name, actor: Name = OMITTED, project: Name = OMITTED) -> Handle:
    """Return the handle for a call's `tenant=`, `actor=` and `project=`. Only a store may name any tenant."""
    given: dict[str, Any] = {"tenant": tenant, "actor": actor, "project": project}
    names: dict[str, Any] = {key: name for key, value in given.items() if (name := optional_name(value, key))}
    own = handle.address
    if not handle.is_store and names.get("tenant", own.tenant) != own.tenant:
        raise Denied(f"This handle is for tenant {own.tenant!r}. Leave tenant= out.")
    if own.grant and "actor" in names:
        raise Denied("Under a token the actor comes from the grant. Leave actor= out.")
    return handle.for_scope(replace(own, **names))


def spans_tenants(handle: Handle, tenant: Name) -> bool:
    """Whether the call was made on a store and names no tenant."""
    return handle.is_store and tenant is OMITTED


def acting_in_each_tenant(handle: Handle, tenant: Name, actor: Name = OMITTED) -> list[Handle]:
    """Like `acting`, but a store that names no tenant gets a handle for each of its tenants."""
    names: list[Name] = [*sorted(handle.log.named("", "tenant"))] if spans_tenants(handle, tenant) else [tenant]
    return [acting(handle, name, actor) for name in names]


def acting_on(handle: Handle, stream: str, tenant: Name, actor: Name) -> Handle:
    """Like `acting`, but a store that names no tenant acts in the one that has this grant or legal hold."""
    if spans_tenants(handle, tenant) and (first := handle.log.event(stream, 1)):
        tenant = name_of(handle.log, first.envelope.tenant) or OMITTED
    return acting(handle, tenant, actor)


def read_whole_tenant(handle: Handle, listing: Callable[[Access], list[T]]) -> list[T]:
    """Return a list that only someone who governs the whole tenant may read. A tenant that doesn't exist has none."""

    def query(access: Access) -> Reading[list[T]]:
        targets.require_whole_tenant(access)
        return Reading(listing(access) if access.place.tenant else [])

    return handle.read(query)[0]


def attributed(handle: Handle) -> Handle:
    """Return the handle, acting as the operating system's account if it names nobody who could be the actor."""
    address = handle.address
    if address.grant or address.actor or address.user or address.agent:
        return handle
    try:
        account = getpass.getuser()
    except (KeyError, OSError, ImportError):  # a container can run as an account that has no name
        account = "unnamed"
    return handle.for_scope(replace(address, actor=f"login:{account}"))


def selection(user: Name, session: Name, run: Name, items: Any, everything: object) -> TargetChoice:
    """Check the selectors of an erasure or a legal hold.

    Only an explicit `everything=True` selects the whole tenant, so that an unset variable can never do that.
    """
    whose, chat, job = optional_name(user, "user"), optional_name(session, "session"), optional_name(run, "run")
    chosen = [TargetChoice("session", whose, chat)] if chat else []
    chosen += [TargetChoice("run", whose, job)] if job else []
    chosen += [TargetChoice("user", whose)] if whose and not chosen else []
    chosen += [TargetChoice("items", items=item_ids(items))] if items is not OMITTED else []
    chosen += [TargetChoice("tenant")] if everything is True else []
    if len(chosen) != 1:
        raise Invalid("Select exactly one of user=, session=, run=, items=, or everything=True for the whole tenant.")
    return chosen[0]


def optional_reason(reason: object) -> str | None:
    return None if reason is None else check_name(reason, "reason")


def item_ids(items: object) -> tuple[str, ...]:
    if not isinstance(items, list | tuple | set | frozenset) or not items:
        raise Invalid("items must be a list of ids, and not an empty one.")
    limits.enforce("items", len(items), limits.SELECTED_ITEMS, "entries", "Make several requests.")
    return tuple(check_text(getattr(item, "id", item), "An entry of items") for item in items)
