"""Turning a caller's request for an erasure into its first event."""

import re

from mnemolog.domain.access import Access
from mnemolog.domain.errors import Invalid
from mnemolog.domain.governance import holds, targets
from mnemolog.domain.governance.erasures import ErasureStarted
from mnemolog.domain.governance.targets import TargetChoice
from mnemolog.domain.ports import Streams

_SHORTEST_NAME = 3  # a shorter name would be taken out of ordinary references


def facts_for(streams: Streams, access: Access, chosen: TargetChoice) -> ErasureStarted:
    """Resolve what the caller selected to ids, and note the legal holds that are in force now."""
    address = access.address
    if chosen.selector == "tenant" and (address.project or address.user or address.agent) and not access.origin.grant:
        raise Invalid(
            f"everything=True erases the whole tenant, but this call names {address.describe()}. "
            "To mean it, call store.erase(tenant=..., everything=True)."
        )
    project = targets.project_limit(streams, access, chosen)
    found = targets.resolve(streams, access, chosen, project)
    return ErasureStarted(chosen.selector, found, holds.in_force(streams, access.place.tenant), project)


def without_name(reason: str | None, chosen: TargetChoice) -> str | None:
    """Take the erased user's name out of the reason, which is kept for good."""
    if reason is None or chosen.selector != "user" or len(chosen.user or "") < _SHORTEST_NAME:
        return reason
    return re.sub(rf"(?<!\w){re.escape(chosen.user or '')}(?!\w)", "[erased]", reason)


def names_to_bind(access: Access) -> int:
    """Count the names that a real request would bind and a dry run doesn't: its project, actor and purpose."""
    address, place = access.address, access.place
    named = [(True, place.project), (address.actor, place.actor), (address.purpose, place.purpose)]
    return sum(1 for name, bound in named if name and not bound)
