"""LangGraph's long-term store, on a handle's entries."""

import asyncio
import math
from collections.abc import Iterable, Mapping, Sequence
from datetime import timedelta
from functools import partial
from typing import Any, Literal

from langgraph.store.base import (
    NOT_PROVIDED,
    BaseStore,
    GetOp,
    Item,
    ListNamespacesOp,
    NotProvided,
    Op,
    PutOp,
    Result,
    SearchItem,
    SearchOp,
    TTLConfig,
    validate_op_namespace,
)

from mnemolog import Invalid, Memory, Record
from mnemolog.integrations.langgraph.store_filters import fits, indexed_text, value_test

_ROOT = "langgraph.store"
_BEFORE_KEY = "."  # no label has a period, so a namespace prefix never matches a key
_DEEPEST = 64
_MOST_MINUTES = 1e9
_NO_EXPIRY = math.inf  # a PutOp has None both for a ttl that was left out and for an explicit None


class Store(BaseStore):
    """Keeps LangGraph's items in a handle's scope, so that they go when it is erased. `delete` only retracts.

    Args:
        mem: The handle whose entries hold the items.
        fields: The paths of the fields that are searched when a `put` has no `index=`. `$` is the whole value.
        ttl: LangGraph's settings for expiry, such as `default_ttl` in minutes and `refresh_on_read`.
    """

    supports_ttl = True

    def __init__(self, mem: Memory, *, fields: Sequence[str] = ("$",), ttl: TTLConfig | None = None) -> None:
        self._entries = mem.entries
        self._fields = _checked_fields(fields, "fields")
        self.ttl_config = ttl

    def put(
        self,
        namespace: tuple[str, ...],
        key: str,
        value: Mapping[str, Any],
        index: Literal[False] | list[str] | None = None,
        *,
        ttl: float | NotProvided | None = NOT_PROVIDED,
    ) -> None:
        """Store an item. Without `ttl` or a default for it, the item keeps its expiry. `ttl=None` lifts that."""
        super().put(namespace, key, value, index, ttl=_NO_EXPIRY if ttl is None else ttl)

    async def aput(
        self,
        namespace: tuple[str, ...],
        key: str,
        value: Mapping[str, Any],
        index: Literal[False] | list[str] | None = None,
        *,
        ttl: float | NotProvided | None = NOT_PROVIDED,
    ) -> None:
        await super().aput(namespace, key, value, index, ttl=_NO_EXPIRY if ttl is None else ttl)

    def batch(self, ops: Iterable[Op]) -> list[Result]:
        """Do several operations. As in LangGraph's stores, reads don't see the writes, and a key's last write wins."""
        given = list(ops)
        for op in given:
            _check(op)
        puts = {tuple(_path(op.namespace, op.key)): self._options(op) for op in given if isinstance(op, PutOp)}
        results = [self._read(op) for op in given]
        for path, options in puts.items():
            if options is None:
                self._entries.delete(path)
            else:
                self._put(path, options)
        return results

    async def abatch(self, ops: Iterable[Op]) -> list[Result]:
        return await asyncio.to_thread(self.batch, list(ops))

    def _put(self, path: Sequence[str], options: dict[str, Any]) -> None:
        # To lift an expiry, first write without a ttl. Only that shows whether the item inherits one, as it can even
        # from a deleted item.
        put = partial(self._entries.put, path, **options)
        if options["ttl"] != timedelta.max or put(ttl=None).expires_at is not None:
            put()

    def _options(self, op: PutOp) -> dict[str, Any] | None:
        if op.value is None:
            return None
        if not isinstance(op.value, Mapping):
            raise Invalid(f"The value of {op.key!r} must be a dict, not {type(op.value).__name__}.")
        if op.ttl not in (None, _NO_EXPIRY) and not (isinstance(op.ttl, int | float) and 0 < op.ttl < _MOST_MINUTES):
            raise Invalid(f"ttl must be a number of minutes above 0, not {op.ttl!r}. For no expiry, pass None.")
        value = _plain(op.value)
        fields = self._fields if op.index is None else _checked_fields(op.index or (), "index")
        lifetime = None if op.ttl is None else timedelta.max if op.ttl == _NO_EXPIRY else timedelta(minutes=op.ttl)
        return {"value": value, "text": indexed_text(value, fields) or None, "ttl": lifetime}

    def _read(self, op: Op) -> Result:
        if isinstance(op, GetOp):
            return self._get(op)
        if isinstance(op, SearchOp):
            return self._search(op)
        return self._namespaces(op) if isinstance(op, ListNamespacesOp) else None

    def _get(self, op: GetOp) -> Item | None:
        record = self._entries.get(_path(op.namespace, op.key))
        if record is None:
            return None
        if op.refresh_ttl:
            self._refresh([record])
        return Item(**_item_fields(record))

    def _search(self, op: SearchOp) -> list[SearchItem]:
        ranked = self._ranked(op) if op.query else [(record, None) for record in self._filtered(op)]
        page = ranked[op.offset : op.offset + op.limit]
        if op.refresh_ttl:
            self._refresh(record for record, _ in page)
        return [SearchItem(**_item_fields(record), score=score) for record, score in page]

    def _filtered(self, op: SearchOp) -> list[Record]:
        """List the matching items, newest first. A refresh keeps the order, so reading a page doesn't move the next."""
        passes = value_test(op.filter or {})
        found = [r for r in self._entries.list([_ROOT, *op.namespace_prefix]) if passes(r.metadata["value"])]
        found.sort(key=lambda record: record.metadata["path"])
        return sorted(found, key=lambda record: record.valid_from, reverse=True)

    def _ranked(self, op: SearchOp) -> Sequence[tuple[Record, float | None]]:
        among = [record.metadata["path"] for record in self._filtered(op)] if op.filter else None
        most = max(1, op.offset + op.limit)
        hits = self._entries.search(op.query or "", [_ROOT, *op.namespace_prefix], k=most, among=among)
        return [(hit.item, hit.score) for hit in hits if isinstance(hit.item, Record)]

    def _namespaces(self, op: ListNamespacesOp) -> list[tuple[str, ...]]:
        used = {tuple(record.metadata["path"][1:-2]) for record in self._entries.list([_ROOT])}
        kept = {name[: op.max_depth] for name in used if all(fits(name, c) for c in op.match_conditions or ())}
        return sorted(kept)[op.offset : op.offset + op.limit]

    def _refresh(self, records: Iterable[Record]) -> None:
        if expiring := [record.metadata["path"] for record in records if record.expires_at]:
            self._entries.renew(expiring)


def _check(op: Op) -> None:
    if not isinstance(op, GetOp | SearchOp | PutOp | ListNamespacesOp):
        raise Invalid(f"A batch holds GetOp, SearchOp, PutOp and ListNamespacesOp, not {type(op).__name__}.")
    validate_op_namespace(op)
    if isinstance(op, SearchOp | ListNamespacesOp) and not all(
        type(n) is int and n >= 0 for n in (op.limit, op.offset)
    ):
        raise Invalid(f"limit and offset must be whole numbers, 0 or more, not {op.limit!r} and {op.offset!r}.")


def _checked_fields(fields: object, what: str) -> tuple[str, ...]:
    if not isinstance(fields, list | tuple) or not all(isinstance(field, str) for field in fields):
        raise Invalid(f'{what} must be a list of field paths, such as ["title", "notes[*].text"].')
    return tuple(fields)


def _path(namespace: tuple[str, ...], key: str) -> list[str]:
    return [_ROOT, *namespace, _BEFORE_KEY, key]


def _plain(value: Any, depth: int = 0) -> Any:
    """Make each tuple in a value a list, as LangGraph's database stores do."""
    if depth > _DEEPEST:
        raise Invalid(f"The value is nested more than {_DEEPEST} levels deep, or contains itself. Flatten it.")
    if isinstance(value, Mapping):
        return {key: _plain(part, depth + 1) for key, part in value.items()}
    return [_plain(part, depth + 1) for part in value] if isinstance(value, list | tuple) else value


def _item_fields(record: Record) -> dict[str, Any]:
    """Get an item's fields. A refresh keeps `valid_from`, so that is the time of the last `put`."""
    _, *namespace, _, key = record.metadata["path"]
    times = {"created_at": record.valid_from, "updated_at": record.valid_from}
    return {"namespace": tuple(namespace), "key": key, "value": record.metadata["value"], **times}
