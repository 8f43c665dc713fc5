"""How a governance call finds the handle that it acts through."""

import getpass
from typing import Any

from msgspec.structs import replace

from mnemolog.domain import limits
from mnemolog.domain.errors import Denied, Invalid
from mnemolog.domain.governance.targets import Selection
from mnemolog.domain.values import check_name, check_text
from mnemolog.engine.arguments import OMITTED, Omitted, optional_name
from mnemolog.engine.handle import Handle

Name = str | Omitted


def acting(handle: Handle, tenant: Name, actor: Name = OMITTED, project: Name = OMITTED) -> Handle:
    """The handle for a call's `tenant=`, `actor=` and `project=`. Only a store can name any tenant."""
    given: dict[str, Any] = {"tenant": tenant, "actor": actor, "project": project}
    names: dict[str, Any] = {key: name for key, value in given.items() if (name := optional_name(value, key))}
    own = handle.address
    if not handle.is_store and names.get("tenant", own.tenant) != own.tenant:
        raise Denied(f"This handle is for tenant {own.tenant!r}. Leave tenant= out.")
    if own.grant and "actor" in names:
        raise Denied("Under a token the actor comes from the grant. Leave actor= out.")
    return handle.for_scope(replace(own, **names))


def attributed(handle: Handle) -> Handle:
    """The same handle, acting as the operating system's account if it names nobody who could be the actor."""
    address = handle.address
    if address.grant or address.actor or address.user or address.agent:
        return handle
    try:
        account = getpass.getuser()
    except (KeyError, OSError, ImportError):  # a container can run as an account that has no name
        account = "unnamed"
    return handle.for_scope(replace(address, actor=f"login:{account}"))


def selection(user: Name, session: Name, run: Name, items: Any, everything: object) -> Selection:
    """Only an explicit `everything=True` selects a tenant: an unset variable must never do that."""
    whose, chat, job = optional_name(user, "user"), optional_name(session, "session"), optional_name(run, "run")
    chosen = [Selection("session", whose, chat)] if chat else []
    chosen += [Selection("run", whose, job)] if job else []
    chosen += [Selection("user", whose)] if whose and not chosen else []
    chosen += [Selection("items", items=item_ids(items))] if items is not OMITTED else []
    chosen += [Selection("tenant")] if everything is True else []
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
