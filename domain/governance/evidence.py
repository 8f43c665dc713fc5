"""Which events the maker of an evidence bundle may put in it, and whose bodies they may be shown."""

from typing import Any

from mnemolog.domain.access import Access
from mnemolog.domain.events import Envelope
from mnemolog.domain.governance.grants import GrantIssued
from mnemolog.domain.idempotency import KeyUsed


def is_in_scope(access: Access, envelope: Envelope[Any]) -> bool:
    return envelope.tenant == access.place.tenant and (access.is_tenant_wide or envelope.partition in access.partitions)


def may_show_body(access: Access, envelope: Envelope[Any]) -> bool:
    """A body that an open erasure has selected is never shown, and neither is the hash of a token or of an input."""
    ties = (envelope.tenant, envelope.partition, envelope.stream, envelope.reference, *envelope.subjects)
    is_barred = isinstance(envelope.facts, GrantIssued | KeyUsed) or not access.fenced.isdisjoint(ties)
    return "read" in access.terms.rights and not is_barred and access.objection_anywhere(envelope) is None
