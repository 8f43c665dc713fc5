"""The operations that list the nodes of a log on PostgreSQL, and remove one."""

from datetime import datetime

from msgspec import Struct

from mnemolog.domain.errors import Conflict, NotFound
from mnemolog.domain.values import check_name
from mnemolog.engine.handle import Handle
from mnemolog.engine.table import operation


class NodeStatus(Struct, frozen=True):
    """One node that holds a copy of a log on PostgreSQL."""

    name: str
    online: bool
    last_seen: datetime
    """By the database's clock."""
    scrubbed: int
    """The position up to which it has applied every erasure to its files."""
    is_self: bool


@operation("store.nodes", "inspect")
def nodes(handle: Handle, /) -> list[NodeStatus]:
    """List the nodes that hold a copy of a log on PostgreSQL, in order of name. A store in a folder has none."""
    if (node := handle.engine.node) is None:
        return []
    own = node.roster.own_id
    return [NodeStatus(m.name, m.online, m.last_seen, m.scrubbed, m.id == own) for m in node.roster.members()]


@operation("store.forget_node", "inspect")
def forget_node(handle: Handle, /, name: str) -> None:
    """Stop erasures from waiting for a node whose folder has been destroyed.

    If the node does come back, it joins again, and purges whatever was erased meanwhile.

    Args:
        name: The name of the node, as `nodes` lists it.

    Raises:
        NotFound: No node has that name.
        Conflict: The node is running.
    """
    node, wanted = handle.engine.node, check_name(name, "A node's name")
    found = [member for member in node.roster.members() if member.name == wanted] if node else []
    if node is None or not found:
        raise NotFound(f"This store has no node named {wanted!r}. nodes() lists them.")
    if found[0].online or found[0].id == node.roster.own_id:
        raise Conflict(f"The node {wanted!r} is running. Stop it and destroy its folder, then forget it.")
    node.roster.remove(found[0].id)
