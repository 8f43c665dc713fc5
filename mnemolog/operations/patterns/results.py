"""Patterns as callers see them. These functions work inside a read, whose receipt must list the items that it uses."""

from collections.abc import Iterator
from typing import NamedTuple

from msgspec import Struct

from mnemolog.domain import timeline
from mnemolog.domain.access import Access
from mnemolog.domain.labels import Scope
from mnemolog.domain.learning.patterns import Kind, Ledger, SupportCounted, Traits, support_of, traits_of
from mnemolog.domain.ports import Streams
from mnemolog.engine.handle import Handle
from mnemolog.projections.items import episodes, queries
from mnemolog.projections.items.gate import Gate
from mnemolog.projections.items.rows import Item
from mnemolog.projections.items.terms import query_terms

_MATCHED_EPISODES = 100
_SAYS_NOTHING = frozenset(query_terms("error exception failed n id value name url path"))
_LEAST_SHARE = 1 / 3


class Pattern(Struct, frozen=True):
    """Something that recurs in episodes: an error, or a step that goes with success or failure."""

    id: str
    text: str
    kind: Kind
    strategy: str
    """What to do about it."""
    support: int
    """How many times it was seen. An error counts each time, though one episode may have it several times."""
    episodes: tuple[str, ...]
    """The ids of the episodes behind it that this handle may see, pruned ones included."""
    task_type: str | None
    domain: str | None
    failure_rate: float | None
    """The share that failed among the episodes behind it. None if none of them either failed or succeeded."""
    base_rate: float | None
    """The share that failed among all the episodes that it was last learned from."""
    episode_count: int = 0
    """How many episodes are behind it, whoever may see them."""
    signature: str = ""
    """The masked error, or the name of the step."""
    scope: Scope = "user"
    user: str | None = None
    users: int | None = None
    """How many users are behind it, if it was learned across users."""
    version: int = 1


class _Shown(NamedTuple):
    item: Item
    traits: Traits
    counted: SupportCounted


def patterns_in(handle: Handle, access: Access) -> list[tuple[Item, Pattern]]:
    """List every pattern that the gate admits, best supported first."""
    return [(shown.item, _presented(handle, access, shown)) for shown in _distinct(handle, access)]


def pattern_by_id(handle: Handle, access: Access, id: object) -> tuple[Item, Pattern]:
    stream = timeline.require_record(handle.log, access, id).stream
    item = handle.derived.items.query(lambda db: queries.record(db, Gate(access), stream))
    shown = _shown(handle.log, item) if item and item.form == "pattern" else None
    if shown is None:
        raise access.not_found(id, "pattern")
    return shown.item, _presented(handle, access, shown)


def matching(handle: Handle, access: Access, query: str, k: int) -> list[tuple[Item, Pattern]]:
    """List the patterns that bear on a query, best first, each with no more than its latest 100 episodes.

    The query is compared with a pattern's error, step, task type and domain. Its text is mostly a fixed sentence, which
    would match everything alike.
    """
    asked = _terms(query)
    scored = [(_relevance(asked, shown.traits), shown) for shown in _distinct(handle, access)] if asked else []
    best = [shown for score, shown in sorted(scored, key=lambda pair: -pair[0])[:k] if score]
    return [(shown.item, _presented(handle, access, shown, _MATCHED_EPISODES)) for shown in best]


def _relevance(asked: set[str], traits: Traits) -> float:
    fields = [own for text in (traits.signature, traits.step, traits.task_type, traits.domain) if (own := _terms(text))]
    shares = [len(asked & own) / len(own) for own in fields]
    is_relevant = max(shares, default=0) >= _LEAST_SHARE or len(asked & set().union(*fields)) > 1
    return sum(shares) if is_relevant else 0.0


def _terms(text: str | None) -> set[str]:
    return set(query_terms((text or "").replace("_", " "))) - _SAYS_NOTHING


def _distinct(handle: Handle, access: Access) -> Iterator[_Shown]:
    """Yield each pattern once, best supported first. A handle may see it as its own, as published and as promoted."""
    items = handle.derived.items.query(lambda db: queries.records(db, Gate(access), 0, None, "pattern"))
    found = filter(None, (_shown(handle.log, item) for item in items))
    own, seen = access.own_partitions, set()
    for shown in sorted(found, key=lambda shown: -shown.counted.totals.support):
        item, traits = shown.item, shown.traits
        about = (traits.kind, traits.signature or item.stream, traits.kind != "error" and traits.task_type)
        if (lesson := (*about, item.partition not in own and item.partition)) not in seen:
            seen.add(lesson)
            yield shown


def _shown(streams: Streams, item: Item) -> _Shown | None:
    counted = support_of(streams, item.stream)
    return _Shown(item, traits_of(item.decoded().metadata), counted) if counted and counted.is_shown else None


def _presented(handle: Handle, access: Access, shown: _Shown, most: int | None = None) -> Pattern:
    item, traits, counted = shown
    totals, record = counted.totals, handle.present(access).record(item)
    entries = Ledger(handle.log, counted.pattern).entries.values()
    partitions = set(access.partitions)
    ids = [entry.episode for entry in entries if entry.count and entry.owner in partitions]
    listed, gate = ids[-most:] if most else ids, Gate(access)
    return Pattern(
        id=item.stream,
        text=record.text or "",
        kind=traits.kind,
        strategy=traits.strategy,
        support=totals.support,
        episodes=handle.derived.items.query(lambda db: episodes.permitted(db, gate, listed)),
        task_type=traits.task_type,
        domain=traits.domain,
        failure_rate=totals.failures / totals.decided if totals.decided else None,
        base_rate=counted.base_rate,
        episode_count=totals.episodes,
        signature=traits.signature,
        scope=record.scope,
        user=record.user,
        users=totals.owners if counted.shared else None,
        version=item.version,
    )
