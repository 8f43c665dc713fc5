"""The operations on pinned blocks, which are records that go into every prompt."""

from collections.abc import Sequence
from datetime import timedelta

from mnemolog.domain import records
from mnemolog.domain.access import Access
from mnemolog.domain.labels import Classification, Scope
from mnemolog.domain.prompts.pins import plan_unpin
from mnemolog.domain.results import Record
from mnemolog.domain.values import check_choice, check_name
from mnemolog.engine import arguments
from mnemolog.engine.handle import Handle, Reading
from mnemolog.engine.table import operation
from mnemolog.operations.records.versions import write_record
from mnemolog.projections.items import queries
from mnemolog.projections.items.gate import Gate
from mnemolog.projections.items.rows import Item

_SCOPES = ("user", "agent", "project", "global")


def pinned(handle: Handle, access: Access) -> list[Item]:
    """List the narrowest scope's block for each name. The widest come first, since more prompts share them."""
    width = {partition: index for index, partition in enumerate(access.own_partitions)}
    items = handle.derived.items.query(lambda db: queries.records(db, Gate(access), 0, None, "block"))
    own = sorted((item for item in items if item.partition in width), key=lambda item: -width[item.partition])
    named = {item.decoded().key or "": item for item in own}
    return [named[name] for name in sorted(named, key=lambda name: (-width[named[name].partition], name))]


@operation("memory.pin", "write", action="remember")
def pin(
    handle: Handle,
    /,
    name: str,
    text: str,
    *,
    scope: Scope | None = None,
    classification: Classification | None = None,
    purposes: Sequence[str] | None = None,
    subjects: Sequence[str] | None = None,
    sources: Sequence[str] | None = None,
    ttl: timedelta | None = None,
    expected_version: int | None = None,
    idempotency_key: str | None = None,
) -> Record:
    """Put a block of text, such as a profile or a persona, in the system message of every prompt.

    Args:
        name: The block's name. Pinning a name again replaces its text, and a narrower scope's block hides a wider
            one's.
        text: The block's text.
        scope: Who shares it: `user`, `agent`, `project` or `global`. By default it is the narrowest of user, agent and
            project that the handle names.
        classification: How sensitive it is. By default it is `internal`, or as strict as its previous version, its
            sources and the calling run.
        purposes: The only purposes for which it may be read. By default it inherits those of its previous version, its
            sources and the calling run.
        subjects: The users whom it is about. Erasing one of them erases it too.
        sources: The ids of the items that it was made from. It inherits their labels, and is erased with them.
        ttl: How long to keep it. After that it is hidden from every read, and destroyed.
        expected_version: The version that the block must be at, or else the call raises `Conflict`. 0 means that it
            must not exist yet.
        idempotency_key: A name for this call. Repeating the call with the same key writes nothing, and gives the first
            result.

    Returns:
        The block's record or, where the tenant's policy asks for approval, a `Proposal` that waits for review.
    """
    own = {"text": arguments.record_text(text), "key": check_name(name, "A block's name"), "scope": _scope(scope)}
    change = arguments.change_from(locals() | own | {"form": "block"})
    return write_record(handle, records.plan_remember, (change,), idempotency_key)


@operation("memory.unpin", "write", action="forget")
def unpin(handle: Handle, /, name: str, *, scope: Scope | None = None, idempotency_key: str | None = None) -> Record:
    """Retract a pinned block.

    Args:
        name: The block's name.
        scope: The scope at which it is pinned. By default it is the narrowest of user, agent and project that the
            handle names.
        idempotency_key: A name for this call. Repeating the call with the same key writes nothing, and gives the first
            result.

    Raises:
        NotFound: No block of this name is pinned at this scope.
    """
    inputs = (check_name(name, "A block's name"), _scope(scope))
    return write_record(handle, plan_unpin, inputs, idempotency_key)


@operation("memory.pins", "read", action="records")
def pins(handle: Handle, /) -> list[Record]:
    """List the pinned blocks that a prompt would hold, in its order. A block's name is its `key`."""

    def query(access: Access) -> Reading[list[Record]]:
        found = pinned(handle, access)
        return Reading(list(map(handle.present(access).record, found)), found)

    return handle.read(query)[0]


def _scope(scope: object) -> Scope | None:
    return None if scope is None else check_choice(scope, "A block's scope", _SCOPES)
