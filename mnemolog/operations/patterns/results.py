"""Reading patterns inside a read that is already open. The caller puts the items that it hands on in its receipt."""

from collections.abc import Iterator
from typing import Any, NamedTuple

import msgspec
from msgspec import Struct

from mnemolog.domain import timeline
from mnemolog.domain.access import Access
from mnemolog.domain.ids import split_reference
from mnemolog.domain.labels import Scope
from mnemolog.domain.learning.patterns import Kind, Ledger, SupportCounted, Traits, ledger_id
from mnemolog.domain.ports import Streams
from mnemolog.domain.record_events import RecordWritten
from mnemolog.engine.handle import Handle
from mnemolog.projections.items import queries
from mnemolog.projections.items.gate import PERMITTED, Gate, permissions
from mnemolog.projections.items.rows import Item
from mnemolog.projections.items.terms import query_terms

_MATCHED_EPISODES = 100
_SAYS_NOTHING = frozenset(query_terms("error exception failed n id value name url path"))
_LEAST_SHARE = 1 / 3


class Pattern(Struct, frozen=True):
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
    """Among the episodes behind it. None if none of them either failed or succeeded."""
    base_rate: float | None
    """Among all the episodes that it was learned from, when it was last learned."""
    episode_count: int = 0
    """How many episodes are behind it, whoever may see them."""
    signature: str = ""
    """The masked error, or the step."""
    scope: Scope = "user"
    user: str | None = None
    users: int | None = None
    """How many users are behind one that was learned across users."""
    version: int = 1


class _Shown(NamedTuple):
    item: Item
    traits: Traits
    counted: SupportCounted


def patterns_in(handle: Handle, access: Access) -> list[tuple[Item, Pattern]]:
    """Best supported first."""
    return [(shown.item, _presented(handle, access, shown)) for shown in _distinct(handle, access)]


def pattern_by_id(handle: Handle, access: Access, id: object) -> tuple[Item, Pattern]:
    stream = timeline.require_record(handle.log, access, id).stream
    item = handle.derived.items.query(lambda db: queries.record(db, Gate(access), stream))
    shown = _shown(handle.log, item) if item and item.form == "pattern" else None
    if shown is None:
        raise access.not_found(id, "pattern")
    return shown.item, _presented(handle, access, shown)


def matching(handle: Handle, access: Access, query: str, k: int) -> list[tuple[Item, Pattern]]:
    """The patterns that bear on a query, best first, each with no more than its latest 100 episodes.

    Only what is a pattern's own is compared: the sentence around it is the same in all of them.
    """
    asked = _terms(query)
    scored = [(_relevance(asked, shown.traits), shown) for shown in _distinct(handle, access)] if asked else []
    best = [shown for score, shown in sorted(scored, key=lambda pair: -pair[0])[:k] if score]
    return [(shown.item, _presented(handle, access, shown, _MATCHED_EPISODES)) for shown in best]


def traits_of(metadata: dict[str, Any]) -> Traits:
    """`mem.revise` can put anything in a record's metadata."""
    try:
        return msgspec.convert(metadata, Traits)
    except msgspec.ValidationError:
        return Traits()


def _relevance(asked: set[str], traits: Traits) -> float:
    fields = [own for text in (traits.signature, traits.step, traits.task_type, traits.domain) if (own := _terms(text))]
    shares = [len(asked & own) / len(own) for own in fields]
    is_relevant = max(shares, default=0) >= _LEAST_SHARE or len(asked & set().union(*fields)) > 1
    return sum(shares) if is_relevant else 0.0


def _terms(text: str | None) -> set[str]:
    return set(query_terms((text or "").replace("_", " "))) - _SAYS_NOTHING


def _distinct(handle: Handle, access: Access) -> Iterator[_Shown]:
    """A handle can see one lesson several times: as its own, as published and as promoted. The best supported stays."""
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
    counted = _counted(streams, item.stream)
    return _Shown(item, traits_of(item.decoded().metadata), counted) if counted and counted.is_shown else None


def _counted(streams: Streams, pattern: str) -> SupportCounted | None:
    """A promoted copy has no ledger, and shows that of the pattern that it was made from."""
    while (head := streams.head(ledger_id(pattern))) is None:
        first = streams.event(pattern, 1)
        cited = (streams.event(*split_reference(source)) for source in (first.envelope.sources if first else ()))
        records = [event.envelope for event in cited if event and isinstance(event.envelope.facts, RecordWritten)]
        if not (pattern := next((e.stream for e in records if e.facts.form == "pattern"), "")):
            return None
    counted: SupportCounted = head.envelope.facts
    return counted


def _presented(handle: Handle, access: Access, shown: _Shown, most: int | None = None) -> Pattern:
    item, traits, counted = shown
    totals, record = counted.totals, handle.present(access).record(item)
    entries = Ledger(handle.log, counted.pattern).entries.values()
    partitions = set(access.partitions)
    ids = [entry.episode for entry in entries if entry.count and entry.owner in partitions]
    episodes = _visible(handle, access, ids[-most:] if most else ids)
    return Pattern(
        item.stream, record.text or "", traits.kind, traits.strategy, totals.support, episodes, traits.task_type,
        traits.domain, totals.failures / totals.decided if totals.decided else None, counted.base_rate,
        totals.episodes, traits.signature, record.scope, record.user, totals.owners if counted.shared else None,
        item.version,
    )  # fmt: skip


def _visible(handle: Handle, access: Access, ids: list[str]) -> tuple[str, ...]:
    sql = f"""SELECT i.stream FROM json_each(:ids) listed CROSS JOIN items i ON i.stream = listed.value
              WHERE i.version = 1 AND {PERMITTED} ORDER BY i.position"""
    values = {**permissions(access), "ids": msgspec.json.encode(ids).decode()}
    return handle.derived.items.query(lambda db: tuple(stream for (stream,) in db.execute(sql, values)))
