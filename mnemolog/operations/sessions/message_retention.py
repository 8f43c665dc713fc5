"""How soon retention can take a message, for an adapter that has to store its state again before then."""

from mnemolog.domain.governance import retention
from mnemolog.domain.learning import contracts
from mnemolog.engine.handle import Handle
from mnemolog.engine.table import operation
from mnemolog.operations.governance.policy import POLICY


@operation("client.message_retention", "inspect", action=POLICY)
def shortest_micros(handle: Handle, /) -> int | None:
    """Get the shortest time, in microseconds, for which the policy or a contract keeps any message, if there is one."""
    log, access = handle.log, handle.admitted()
    ruled = [keep for category, keep in retention.limited(access.rules) if category.kind == "message"]
    versions = contracts.in_force(log, access.place.tenant).values()
    clauses = (clause for version in versions for clause in contracts.clauses_in(log.event(*version)))
    agreed = (retention.bounded(access.rules, clause.keep) for clause in clauses if clause.kind == "message")
    return min([*ruled, *filter(None, agreed)], default=None)
