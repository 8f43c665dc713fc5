"""The operations that write a record's versions."""

from collections.abc import Callable, Sequence
from datetime import datetime, timedelta
from typing import Any

from mnemolog.domain import records
from mnemolog.domain.actions import Action
from mnemolog.domain.governance import proposals
from mnemolog.domain.labels import Classification, Scope, Trust
from mnemolog.domain.record_events import Write
from mnemolog.domain.results import Record
from mnemolog.domain.values import check_count, check_name, check_names
from mnemolog.engine import arguments
from mnemolog.engine.handle import Handle
from mnemolog.engine.table import operation
from mnemolog.operations.records.similarity import checking
from mnemolog.projections.items.rows import items_of

# A write that hands back stored content is a read too.
REVISE = Action("revise", ("write", "read"))
PROMOTE = Action("promote", ("promote", "read"))


def write_record(handle: Handle, plan: Callable[..., Write], inputs: tuple[Any, ...], key: str | None) -> Record:
    """Commit what `plan(batch, access, *inputs)` decides on, or propose it if the policy asks for a review."""
    events, present = handle.write(
        lambda batch, access: proposals.submit(batch, access, plan(batch, access, *inputs)), key, inputs
    )
    held = [event for event in events if isinstance(event.envelope.facts, proposals.ProposalMade)]
    return present.proposal(held[0]) if held else present.record(items_of(events)[-1])


@operation("memory.remember", "write", around=checking, always_commits=True)
def remember(
    handle: Handle,
    /,
    text: str,
    *,
    key: str | None = None,
    scope: Scope | None = None,
    classification: Classification | None = None,
    purposes: Sequence[str] | None = None,
    trust: Trust | None = None,
    subjects: Sequence[str] | None = None,
    sources: Sequence[str] | None = None,
    valid_from: datetime | None = None,
    valid_until: datetime | None = None,
    ttl: timedelta | None = None,
    metadata: dict[str, Any] | None = None,
    importance: float | None = None,
    triple: Sequence[str] | None = None,
    entities: Sequence[str] | None = None,
    supersedes: Sequence[str] | None = None,
    check: bool = False,
    expected_version: int | None = None,
    idempotency_key: str | None = None,
) -> Record:
    """Write a record, or the next version of the record that has this key.

    Args:
        text: What to remember.
        key: A name for the record. If its scope already has a record with this key, this becomes that record's next
            version.
        scope: Who shares it: `session`, `user`, `agent`, `project` or `global`. By default it is the narrowest of user,
            agent and project that the handle names.
        classification: How sensitive it is. By default it is `internal`, or as strict as its previous version, its
            sources and the calling run.
        purposes: The only purposes for which it may be read. By default it inherits those of its previous version, its
            sources and the calling run.
        trust: How far it can be relied on. By default it is `stated`, or as weak as its weakest source.
        subjects: The users whom it is about. Erasing one of them erases it too.
        sources: The ids of the items that it was made from. It inherits their labels, and is erased with them.
        valid_from: When it became true. By default that is now.
        valid_until: When it stops being true. By default it has no end.
        ttl: How long to keep it. After that it is hidden from every read, and destroyed.
        metadata: JSON values of your own, which `where=` can filter on.
        importance: A number from 0 to 1, for the `importance` signal of a search. By default it is 0.5.
        triple: The fact as three strings: its subject, relation and object.
        entities: The names of other things that it mentions, for the graph.
        supersedes: The ids of records that stop being true where this one starts.
        check: Whether to look for records that repeat or contradict this one first. `result.similar` lists them.
        expected_version: The version that the record must be at, or else the call raises `Conflict`. 0 means that it
            must not exist yet.
        idempotency_key: A name for this call. Repeating the call with the same key writes nothing, and gives the first
            result.

    Returns:
        The new version or, where the tenant's policy asks for approval, a `Proposal` that waits for review.

    Raises:
        Conflict: The record is not at `expected_version`.
    """
    arguments.record_text(text)
    return write_record(handle, records.plan_remember, (arguments.change_from(locals()),), idempotency_key)


@operation("session.remember", "write", around=checking)
def remember_in_session(
    handle: Handle,
    session: str,
    /,
    text: str,
    *,
    key: str | None = None,
    scope: Scope = "session",
    classification: Classification | None = None,
    purposes: Sequence[str] | None = None,
    trust: Trust | None = None,
    subjects: Sequence[str] | None = None,
    sources: Sequence[str] | None = None,
    valid_from: datetime | None = None,
    valid_until: datetime | None = None,
    ttl: timedelta | None = None,
    metadata: dict[str, Any] | None = None,
    importance: float | None = None,
    triple: Sequence[str] | None = None,
    entities: Sequence[str] | None = None,
    supersedes: Sequence[str] | None = None,
    check: bool = False,
    expected_version: int | None = None,
    idempotency_key: str | None = None,
) -> Record:
    """Write a record that belongs to this session, or the next version of the one that has this key.

    Args:
        text: What to remember.
        key: A name for the record. If its scope already has a record with this key, this becomes that record's next
            version.
        scope: Who shares it: `session`, `user`, `agent`, `project` or `global`.
        classification: How sensitive it is. By default it is `internal`, or as strict as its previous version, its
            sources and the calling run.
        purposes: The only purposes for which it may be read. By default it inherits those of its previous version, its
            sources and the calling run.
        trust: How far it can be relied on. By default it is `stated`, or as weak as its weakest source.
        subjects: The users whom it is about. Erasing one of them erases it too.
        sources: The ids of the items that it was made from. It inherits their labels, and is erased with them.
        valid_from: When it became true. By default that is now.
        valid_until: When it stops being true. By default it has no end.
        ttl: How long to keep it. After that it is hidden from every read, and destroyed.
        metadata: JSON values of your own, which `where=` can filter on.
        importance: A number from 0 to 1, for the `importance` signal of a search. By default it is 0.5.
        triple: The fact as three strings: its subject, relation and object.
        entities: The names of other things that it mentions, for the graph.
        supersedes: The ids of records that stop being true where this one starts.
        check: Whether to look for records that repeat or contradict this one first. `result.similar` lists them.
        expected_version: The version that the record must be at, or else the call raises `Conflict`. 0 means that it
            must not exist yet.
        idempotency_key: A name for this call. Repeating the call with the same key writes nothing, and gives the first
            result.

    Returns:
        The new version or, where the tenant's policy asks for approval, a `Proposal` that waits for review.

    Raises:
        Conflict: The record is not at `expected_version`.
    """
    arguments.record_text(text)
    return write_record(handle, records.plan_remember, (arguments.change_from(locals()), session), idempotency_key)


@operation("memory.revise", "write", action=REVISE, destructive=True)
def revise(
    handle: Handle,
    /,
    id: str,
    text: str | None = None,
    *,
    classification: Classification | None = None,
    purposes: Sequence[str] | None = None,
    trust: Trust | None = None,
    subjects: Sequence[str] | None = None,
    sources: Sequence[str] | None = None,
    valid_from: datetime | None = None,
    valid_until: datetime | None = None,
    ttl: timedelta | None = None,
    metadata: dict[str, Any] | None = None,
    importance: float | None = None,
    triple: Sequence[str] | None = None,
    entities: Sequence[str] | None = None,
    expected_version: int | None = None,
    idempotency_key: str | None = None,
) -> Record:
    """Write a record's next version, keeping whatever isn't given.

    It starts from the version that `get` returns. New text is true from now on, and unchanged text keeps its validity.

    Args:
        id: The id of the record.
        text: The new text. By default it stays as it was.
        classification: How sensitive it is. By default it stays as it was.
        purposes: The only purposes for which it may be read. By default they stay as they were.
        trust: How far it can be relied on. By default it stays as it was, but new text is no more than `stated`.
        subjects: The users whom it is about. Erasing one of them erases it too.
        sources: The ids of the items that it was made from. It inherits their labels, and is erased with them.
        valid_from: When this version became true.
        valid_until: When this version stops being true.
        ttl: How long to keep it. After that it is hidden from every read, and destroyed.
        metadata: JSON values of your own, which replace the earlier ones.
        importance: A number from 0 to 1, for the `importance` signal of a search. By default it stays as it was.
        triple: The fact as three strings: its subject, relation and object. An empty one takes the triple away.
        entities: The names of other things that it mentions, for the graph.
        expected_version: The version that the record must be at, or else the call raises `Conflict`.
        idempotency_key: A name for this call. Repeating the call with the same key writes nothing, and gives the first
            result.

    Returns:
        The new version or, where the tenant's policy asks for approval, a `Proposal` that waits for review.

    Raises:
        NotFound: This handle can see no such record.
        Conflict: The record is not at `expected_version`.
    """
    change = arguments.change_from(locals())
    return write_record(handle, records.plan_revise, (check_name(id, "id"), change), idempotency_key)


@operation("memory.forget", "write", destructive=True)
def forget(
    handle: Handle,
    /,
    id: str,
    *,
    because: Sequence[str] | None = None,
    reason: str | None = None,
    expected_version: int | None = None,
    idempotency_key: str | None = None,
) -> Record:
    """Retract a record, so that only its history shows it. Only erasure destroys it.

    Args:
        id: The id of the record.
        because: The ids of the messages or records that are the cause.
        reason: Why it is retracted, in words.
        expected_version: The version that the record must be at, or else the call raises `Conflict`.
        idempotency_key: A name for this call. Repeating the call with the same key writes nothing, and gives the first
            result.

    Returns:
        The retraction, as a version with no text.

    Raises:
        NotFound: This handle can see no such record, or it is already forgotten.
    """
    causes = () if because is None else check_names(because, "because")
    expected = arguments.optional_count(expected_version, "expected_version")
    inputs = (check_name(id, "id"), expected, causes, arguments.reason(reason))
    return write_record(handle, records.plan_forget, inputs, idempotency_key)


@operation("memory.promote", "write", action=PROMOTE)
def promote(
    handle: Handle,
    /,
    id: str,
    *,
    scope: Scope | None = None,
    text: str | None = None,
    key: str | None = None,
    classification: Classification | None = None,
    purposes: Sequence[str] | None = None,
    trust: Trust | None = None,
    ttl: timedelta | None = None,
    idempotency_key: str | None = None,
) -> Record:
    """Make a record of a message, or copy a record to a wider scope. The new record cites the original.

    Args:
        id: The id of the message or record.
        scope: Who shares it: `session`, `user`, `agent`, `project` or `global`. By default it is the narrowest of user,
            agent and project that the handle names.
        text: The text of the new record. By default it is the original's.
        key: A name for the record. If its scope already has a record with this key, this becomes that record's next
            version.
        classification: How sensitive it is. By default it is as strict as the original.
        purposes: The only purposes for which it may be read. By default they are the original's.
        trust: How far it can be relied on. By default it is the original's, but new text is no more than `stated`.
        ttl: How long to keep it. By default it expires when the original does.
        idempotency_key: A name for this call. Repeating the call with the same key writes nothing, and gives the first
            result.

    Returns:
        The new record or, where the tenant's policy asks for approval, a `Proposal` that waits for review.
    """
    change = arguments.change_from(locals())
    return write_record(handle, records.plan_promote, (check_name(id, "id"), change), idempotency_key)


@operation("memory.restore", "write", rights=("write", "read"))
def restore(
    handle: Handle,
    /,
    id: str,
    version: int | None = None,
    *,
    expected_version: int | None = None,
    idempotency_key: str | None = None,
) -> Record:
    """Undo a record's retraction, its supersession or else its last revision, or bring back a given version.

    The result is a new version. A record that superseded this one stays as it is.

    Args:
        id: The id of the record.
        version: The number of the version to bring back, as `history` shows it.
        expected_version: The version that the record must be at, or else the call raises `Conflict`.
        idempotency_key: A name for this call. Repeating the call with the same key writes nothing, and gives the first
            result.
    """
    wanted = None if version is None else check_count(version, "version", 1)
    inputs = (check_name(id, "id"), wanted, arguments.optional_count(expected_version, "expected_version"))
    return write_record(handle, records.plan_restore, inputs, idempotency_key)
