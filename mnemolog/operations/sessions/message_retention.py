"""How soon retention can take a message, for an adapter that has to store its state again before then."""

from mnemolog.domain.access import Refusal
from mnemolog.domain.governance import retention
from mnemolog.domain.learning import contracts
from mnemolog.engine.handle import Handle


def shortest_micros(handle: Handle) -> int | None:
    """The shortest period that the tenant's policy, or an agent's contract, gives any message. None if none does."""
    try:
        log, access = handle.log, handle.access()
    except Refusal as refusal:
        raise handle.under("policy").refused(refusal) from None
    ruled = [keep for category, keep in retention.limited(access.rules) if category.kind == "message"]
    versions = contracts.in_force(log, access.place.tenant).values()
    clauses = (clause for version in versions for clause in contracts.clauses_in(log.event(*version)))
    agreed = (retention.bounded(access.rules, clause.keep) for clause in clauses if clause.kind == "message")
    return min([*ruled, *filter(None, agreed)], default=None)
