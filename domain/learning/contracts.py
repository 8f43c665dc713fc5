"""An agent's persistence contracts are one stream, and each version holds them all.

A trigger is an event too. It names the version that it fired under, so a reset that a crash, a hold or the floor puts
off is finished later on the same terms. Both events move the tenant's control stream, which is how every process learns
that items may have fallen due.
"""

from collections.abc import Iterable
from datetime import timedelta
from typing import Literal, get_args

from msgspec import Struct

from mnemolog.domain import limits
from mnemolog.domain.access import Access, Refusal
from mnemolog.domain.batch import Batch
from mnemolog.domain.bodies import body_of
from mnemolog.domain.errors import Denied, Invalid, NotFound
from mnemolog.domain.events import Event, Facts, Name
from mnemolog.domain.governance import control
from mnemolog.domain.governance.control import Rules
from mnemolog.domain.ids import new_id
from mnemolog.domain.labels import Classification, Purposes
from mnemolog.domain.ports import Streams
from mnemolog.domain.record_events import Form
from mnemolog.domain.values import encode

Kind = Literal["message", "record", "artifact", "run", Form]
KINDS: tuple[Kind, ...] = get_args(Kind)
MOST_CONTRACTS = 200
RECORD_KINDS: tuple[Kind, ...] = ("record", *get_args(Form))
Keep = int | Literal["forever"] | None  # in microseconds; with None, a broader contract or the tenant decides


class Clause(Struct, frozen=True):
    """One contract. It has a kind or a category, never both."""

    kind: Kind | None
    category: str | None
    keep: Keep = None
    reset_on: str | None = None

    @property
    def covers(self) -> tuple[Kind | None, str | None]:
        return self.kind, self.category

    def describe(self) -> str:
        return f"kind {self.kind!r}" if self.kind else f"category {self.category!r}"


class Term(Struct, frozen=True, array_like=True):
    """The part of a contract that goes in the envelope, which holds none of the caller's text."""

    kind: Kind | None  # None for a category
    keep: Keep
    resets: bool


class Wording(Struct, frozen=True):
    """The caller's text for each term, in the order of the terms."""

    categories: tuple[str | None, ...]
    triggers: tuple[str | None, ...]
    reason: str | None = None


class ContractsSet(Facts, frozen=True):
    """All of an agent's contracts after a change. It is in the agent's partition."""

    TYPE = "contracts.set"
    BODY = Wording
    tenant: str  # it is the parent of the name that this binds, by which a tenant's contracts are listed
    terms: tuple[Term, ...] = ()

    def binds(self, partition: str, body: Wording) -> Name:
        return Name(self.tenant, "contracts", partition)


class ContractsTriggered(Facts, frozen=True):
    """A trigger was fired. It records what its caller could see and write, and reaches only that."""

    TYPE = "contracts.triggered"
    agent: str
    contracts: str
    version: int
    fired: tuple[int, ...]  # indexes into that version's terms
    partitions: tuple[str, ...]
    project_records: bool  # an agent's token writes sessions and runs in its project, but not always records
    clearance: Classification
    purposes: Purposes | None = None


EVENT_TYPES: tuple[type[Facts], ...] = (ContractsSet, ContractsTriggered)


def clauses_in(event: Event | None) -> tuple[Clause, ...]:
    if event is None or (words := body_of(event)) is None:
        return ()
    parts = zip(event.envelope.facts.terms, words.categories, words.triggers, strict=True)
    return tuple(Clause(term.kind, category, term.keep, trigger) for term, category, trigger in parts)


def latest(streams: Streams, access: Access) -> Event | None:
    """The last event that set the contracts of the handle's agent."""
    if not access.address.agent:
        raise Invalid("Contracts belong to an agent. Use a handle that names one: store.memory(agent=...), or --agent.")
    stream = streams.lookup(Name(access.place.tenant, "contracts", access.place.agent))
    return streams.event(stream, streams.version(stream)) if stream else None


def in_force(streams: Streams, tenant: str) -> dict[str, tuple[str, int]]:
    """For each agent that has ever had contracts, their stream and its version."""
    return {agent: (stream, streams.version(stream)) for agent, stream in streams.named(tenant, "contracts").items()}


def governing(clauses: Iterable[Clause], kind: str, category: str | None) -> list[Clause]:
    """The contracts that cover an item, its category's before its kind's."""
    matching = (clause for clause in clauses if clause.covers in ((kind, None), (None, category)))
    return sorted(matching, key=lambda clause: clause.category is None)


def require_few(count: int) -> None:
    limits.enforce("The agent", count, MOST_CONTRACTS, "contracts", "Use broader categories.")


def put(batch: Batch, access: Access, new: Clause, reason: str | None) -> None:
    """Add a contract, or put it in the place of the one that covers the same."""
    was = clauses_in(latest(batch.streams, access))
    settle(batch, access, tuple({clause.covers: clause for clause in (*was, new)}.values()), reason)


def drop(batch: Batch, access: Access, gone: Clause, reason: str | None) -> None:
    was = clauses_in(latest(batch.streams, access))
    if all(clause.covers != gone.covers for clause in was):
        raise NotFound(f"The agent has no contract for {gone.describe()}. List its contracts to see them.")
    settle(batch, access, tuple(clause for clause in was if clause.covers != gone.covers), reason)


def settle(batch: Batch, access: Access, clauses: tuple[Clause, ...], reason: str | None) -> None:
    """Make these the agent's contracts.

    Only new and changed ones must lie within the tenant's bounds, which may have moved since the others were made.
    """
    last = latest(batch.streams, access)
    require_few(len(clauses))
    _require_own(access)
    if access.origin.grant and access.terms.person:
        raise _denied("Contracts cover all of an agent's users, and this token is for one. Use the agent's own token.")
    was = set(clauses_in(last))
    for clause in clauses:
        if clause not in was:
            _require_within(access.rules, clause)
    facts = ContractsSet(access.place.tenant, tuple(Term(c.kind, c.keep, c.reset_on is not None) for c in clauses))
    words = Wording(tuple(c.category for c in clauses), tuple(c.reset_on for c in clauses), reason)
    if set(clauses) != was:
        stream = last.envelope.stream if last else batch.start(new_id(), facts.binds(access.place.agent, words))
        batch.add(access.origin, access.place.agent, stream, facts, encode(words, "The contracts"))
        control.move(batch, access.origin)


def trigger(batch: Batch, access: Access, name: str) -> None:
    """Fire a trigger. It writes nothing if no contract names it."""
    last, place = latest(batch.streams, access), access.place
    _require_own(access)
    fired = tuple(index for index, clause in enumerate(clauses_in(last)) if clause.reset_on == name)
    if last is None or not fired:
        return
    # The scopes above a user hold other users' memory too, so a user's trigger doesn't reach them.
    own = (place.member,) if place.member else (place.agent, place.project, place.tenant)
    promotes = "promote" in access.terms.rights
    partitions = tuple(partition for partition in own if promotes or not access.is_above_its_grant(partition))
    project_records = promotes or not access.is_above_its_grant(place.project, "project")
    reach = partitions, project_records, access.clearance, access.purposes
    facts = ContractsTriggered(place.agent, last.envelope.stream, last.envelope.version, fired, *reach)
    batch.add(access.origin, own[0], batch.start(new_id()), facts)
    control.move(batch, access.origin)


def _require_own(access: Access) -> None:
    if access.layers:
        raise _denied("A fork can't change contracts or reset memory. To let it, pass write_memory=True.")
    governs = "erase" in access.terms.rights
    if access.origin.grant and access.terms.agent != access.place.agent and not governs:
        raise _denied("These are another agent's contracts. Use that agent's token, or one with the 'erase' right.")


def _require_within(rules: Rules, clause: Clause) -> None:
    keep, floor, ceiling = clause.keep, rules.floor_micros, rules.ceiling_micros
    if ceiling is not None and (keep == "forever" or (isinstance(keep, int) and keep > ceiling)):
        problem, bound = "longer than the tenant's ceiling", ceiling
    elif floor is not None and isinstance(keep, int) and keep < floor:
        problem, bound = "shorter than the tenant's floor", floor
    else:
        return
    period = str(timedelta(microseconds=bound)).removesuffix(", 0:00:00")
    raise _denied(f"The term for {clause.describe()} is {problem} of {period}. Choose one within it. Nothing changed.")


def _denied(problem: str) -> Refusal:
    return Refusal(Denied(problem), "right")
