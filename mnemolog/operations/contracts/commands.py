"""The operations on an agent's persistence contracts."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from datetime import timedelta
from typing import Any, Literal

from msgspec import Struct
from msgspec.structs import astuple

from mnemolog.domain.access import Access
from mnemolog.domain.actions import Action
from mnemolog.domain.governance.control import Rules
from mnemolog.domain.governance.retention import bounded
from mnemolog.domain.learning import clause_checks, contracts
from mnemolog.domain.learning.contracts import Clause, ContractsSet, ContractsTriggered, Keep, Kind, settle
from mnemolog.domain.values import check_name
from mnemolog.engine.handle import Handle, Reading
from mnemolog.engine.shared_shapes import PERIOD, RETENTION_RULES, period_from_sent
from mnemolog.engine.table import operation
from mnemolog.engine.wire import RESULTS, Shape
from mnemolog.operations.governance.arguments import optional_reason
from mnemolog.operations.retention.enforcement import apply_trigger

Period = timedelta | Literal["forever"] | None
_CHANGE = Action("contract", sweep="none")


class Contract(Struct, frozen=True):
    """How long an agent's items of one kind, or of one category, are kept."""

    kind: Kind | None
    category: str | None
    keep: Period
    """How long items are kept. With None, the contract for their kind decides, or else the tenant's rules do."""
    reset_on: str | None
    effective: Period
    """`keep`, moved to lie between the tenant's floor and ceiling as they are now."""


class Reset(Struct, frozen=True):
    """What a trigger did."""

    contracts: tuple[Contract, ...]
    """The contracts that name the trigger. If there are none, nothing happened."""
    removed: tuple[str, ...]
    waiting: tuple[str, ...]
    """Items that a hold, the tenant's floor or a run keeps for now. Retention removes them when it may."""


class SentContract(Struct, frozen=True):
    """A period is an ISO 8601 duration, or "forever"."""

    kind: str | None
    category: str | None
    keep: str | None
    reset_on: str | None
    effective: str | None


class SentReset(Struct):
    contracts: list[SentContract]
    removed: tuple[str, ...]
    waiting: tuple[str, ...]


def _from_sent(sent: Iterable[Any]) -> list[Contract]:
    """msgspec can encode a period that is either a duration or a word, but it can't decode one."""
    return [
        Contract(c.kind, c.category, period_from_sent(c.keep), c.reset_on, period_from_sent(c.effective)) for c in sent
    ]


RESULTS[list[Contract]] = Shape(list[SentContract], from_sent=_from_sent)
RESULTS[Reset] = Shape(SentReset, from_sent=lambda sent: Reset((*_from_sent(sent.contracts),), *astuple(sent)[1:]))


@operation("contracts.list", "read", action="contracts", sweep="none")
def list_contracts(handle: Handle, /) -> list[Contract]:
    """List the agent's contracts, in the order in which they were made."""

    def query(access: Access) -> Reading[list[Contract]]:
        last = contracts.latest(handle.log, access)
        spans = ((last.envelope.stream, last.envelope.version, last.envelope.version),) if last else ()
        return Reading(_presented(contracts.clauses_in(last), access.rules), spans=spans)

    return handle.read(query)[0]


@operation("contracts.set", "write", action=_CHANGE, shapes={"keep": PERIOD})
def set_contract(
    handle: Handle,
    /,
    *,
    kind: Kind | None = None,
    category: str | None = None,
    keep: timedelta | str | None = None,
    reset_on: str | None = None,
    reason: str | None = None,
    idempotency_key: str | None = None,
) -> list[Contract]:
    """Make or replace the agent's contract for a kind or a category. It covers what is already stored too.

    Args:
        kind: The kind of item that it covers, such as `message` or `episode`. Give either this or `category`.
        category: It covers the records that have this string as their `metadata["category"]`. That outranks their kind.
        keep: How long the items are kept: a timedelta, a period such as "30 days", or "forever".
        reset_on: The name of a trigger that destroys the items. With `keep` as well, whichever comes first applies.
        reason: Why the contracts change. The `approvals` report shows it.
        idempotency_key: A name for this call. Repeating the call with the same key writes nothing, and gives the first
            result.

    Returns:
        All of the agent's contracts.

    Raises:
        Denied: A period is outside the tenant's floor and ceiling, or the token may not change this agent's contracts.
    """
    new = clause_checks.clause(kind, category, keep, reset_on)
    return _change(handle, contracts.put, "set", new, reason, idempotency_key)


@operation("contracts.remove", "write", action=_CHANGE)
def remove(
    handle: Handle,
    /,
    *,
    kind: Kind | None = None,
    category: str | None = None,
    reason: str | None = None,
    idempotency_key: str | None = None,
) -> list[Contract]:
    """End a contract. What it covered falls to a broader contract, or to the tenant's rules.

    Args:
        kind: The kind of item that the contract covers. Give either this or `category`.
        category: The category that the contract covers.
        reason: Why the contracts change. The `approvals` report shows it.
        idempotency_key: A name for this call. Repeating the call with the same key writes nothing, and gives the first
            result.

    Returns:
        All of the agent's contracts.

    Raises:
        NotFound: The agent has no such contract.
    """
    return _change(handle, contracts.drop, "remove", clause_checks.covered(kind, category), reason, idempotency_key)


@operation("contracts.replace", "write", action=_CHANGE, shapes={"contracts": RETENTION_RULES})
def replace(
    handle: Handle,
    /,
    contracts: Sequence[Mapping[str, Any]],
    *,
    reason: str | None = None,
    idempotency_key: str | None = None,
) -> list[Contract]:
    """Replace all of the agent's contracts. If one of the new ones is refused, nothing changes.

    Args:
        contracts: The new contracts. Each is a dict with `kind` or `category`, and with `keep`, `reset_on` or both.
        reason: Why the contracts change. The `approvals` report shows it.
        idempotency_key: A name for this call. Repeating the call with the same key writes nothing, and gives the first
            result.

    Returns:
        All of the agent's contracts.

    Raises:
        Denied: A period is outside the tenant's floor and ceiling, or the token may not change this agent's contracts.
    """
    return _change(handle, settle, "replace", clause_checks.clauses(contracts), reason, idempotency_key)


@operation("contracts.load", "write", action=_CHANGE)
def load(
    handle: Handle, /, toml: str, *, reason: str | None = None, idempotency_key: str | None = None
) -> list[Contract]:
    """Replace all of the agent's contracts with those in a TOML text. To read a file, use `mnemolog.load_contracts`.

    Args:
        toml: The text, with a `[kinds]` table, a `[categories]` table or both.
        reason: Why the contracts change. The `approvals` report shows it.
        idempotency_key: A name for this call. Repeating the call with the same key writes nothing, and gives the first
            result.

    Returns:
        All of the agent's contracts.

    Raises:
        Denied: A period is outside the tenant's floor and ceiling, or the token may not change this agent's contracts.
    """
    return _change(handle, settle, "replace", clause_checks.from_toml(toml), reason, idempotency_key)


@operation("contracts.trigger", "write", action="reset", sweep="none")
def trigger(handle: Handle, /, name: str, *, idempotency_key: str | None = None) -> Reset:
    """Destroy the items whose contracts reset on a trigger.

    A handle with a user reaches only that user's memory. One without reaches only shared memory.

    Args:
        name: The trigger's name, as the contracts give it in `reset_on`.
        idempotency_key: A name for this call. Repeating the call with the same key doesn't fire the trigger again.

    Returns:
        The contracts that name the trigger, the ids that were removed, and the ids that must wait.
    """
    name = check_name(name, "The trigger's name")
    events, _ = handle.write(lambda batch, access: contracts.trigger(batch, access, name), idempotency_key, name)
    fired = next((e.envelope for e in events if isinstance(e.envelope.facts, ContractsTriggered)), None)
    if fired is None:
        return Reset((), (), ())
    receipts, waiting = apply_trigger(handle, fired)
    then = contracts.clauses_in(handle.log.event(fired.facts.contracts, fired.facts.version))
    named = _presented((clause for clause in then if clause.reset_on == name), handle.admitted().rules)
    return Reset(tuple(named), tuple(item for receipt in receipts for item in receipt.items), tuple(waiting))


def _change(
    handle: Handle, decide: Callable[..., None], verb: str, given: object, reason: object, key: object
) -> list[Contract]:
    why = optional_reason(reason)
    events, _ = handle.write(lambda batch, access: decide(batch, access, given, why), key, ((verb, given), why))
    access = handle.admitted()
    written = next((event for event in events if isinstance(event.envelope.facts, ContractsSet)), None)
    return _presented(contracts.clauses_in(written or contracts.latest(handle.log, access)), access.rules)


def _presented(found: Iterable[Clause], rules: Rules) -> list[Contract]:
    def effective(keep: Keep) -> Keep:
        return None if keep is None else bounded(rules, keep) or "forever"

    return [Contract(c.kind, c.category, _period(c.keep), c.reset_on, _period(effective(c.keep))) for c in found]


def _period(keep: Keep) -> Period:
    return timedelta(microseconds=keep) if isinstance(keep, int) else keep
