"""CrewAI's `StorageBackend`, kept as entries under `["crewai", name]`.

CrewAI searches with a vector of its own and no text. Each vector lies in its entry, where erasure reaches it.
"""

import base64
from collections import Counter
from datetime import UTC, datetime
from typing import Any, Self

import mnemolog
from mnemolog.engine.twins import twin
from mnemolog.integrations.extras import needs_extra

with needs_extra("crewai", "CrewAI"):
    import numpy as np
    from crewai.memory.storage.backend import EmbeddingDimensionMismatchError
    from crewai.memory.types import MemoryRecord, ScopeInfo

__all__ = ["Storage"]

Filter = dict[str, Any] | None
Matches = list[tuple[MemoryRecord, float]]


class Storage:
    """Storage for CrewAI's memory: `crewai.Memory(storage=Storage(mem))`.

    `delete` and `reset` retract records. Only erasure destroys them.

    Args:
        mem: The handle whose entries hold the records.
        name: The name of this storage. Storages of different names are kept apart.
    """

    def __init__(self, mem: mnemolog.Memory, *, name: str = "default") -> None:
        self._entries, self._prefix = mem.entries, ["crewai", name]

    def __deepcopy__(self, memo: dict[int, Any]) -> Self:
        """CrewAI copies a crew with its memory, and the copies share one store."""
        return self

    def save(self, records: list[MemoryRecord]) -> None:
        """Store records, each in a write of its own."""
        for record, value in _packed(records, self._entries.list(self._prefix, limit=1)):
            self._entries.put([*self._prefix, record.id], value, text=record.content)

    def update(self, record: MemoryRecord) -> None:
        """Replace a record that is still there. Otherwise a copy read before an erasure would bring its text back."""
        path = [*self._prefix, record.id]
        if (entry := self._entries.get(path)) is None:
            raise mnemolog.NotFound(f"There is no CrewAI record {record.id!r} to update. Use save() for a new one.")
        [(_, value)] = _packed([record], [entry])
        self._entries.put(path, value, text=record.content, expected_version=entry.version)

    def get_record(self, record_id: str) -> MemoryRecord | None:
        entry = self._entries.get([*self._prefix, record_id])
        return None if entry is None else _record(entry)

    def search(
        self,
        query_embedding: list[float],
        scope_prefix: str | None = None,
        categories: list[str] | None = None,
        metadata_filter: Filter = None,
        limit: int = 10,
        min_score: float = 0.0,
    ) -> Matches:
        """Find the nearest records, by comparing the query with every record that passes the filters."""
        return _nearest(self._under(scope_prefix, categories, metadata_filter), query_embedding, limit, min_score)

    def delete(
        self,
        scope_prefix: str | None = None,
        categories: list[str] | None = None,
        record_ids: list[str] | None = None,
        older_than: datetime | None = None,
        metadata_filter: Filter = None,
    ) -> int:
        """Retract the records that meet every condition given."""
        named = None if record_ids is None else set(record_ids)
        return sum(
            self._entries.delete(entry.metadata["path"])
            for entry in self._under(scope_prefix, categories, metadata_filter)
            if (named is None or _value(entry)["id"] in named)
            and (older_than is None or _utc(_created(entry)) < _utc(older_than))
        )

    def reset(self, scope_prefix: str | None = None) -> None:
        self.delete(scope_prefix)

    def list_records(self, scope_prefix: str | None = None, limit: int = 200, offset: int = 0) -> list[MemoryRecord]:
        if limit < 0 or offset < 0:
            raise mnemolog.Invalid(f"limit and offset must be 0 or more, not {limit} and {offset}.")
        newest_first = sorted(self._under(scope_prefix), key=lambda entry: _utc(_created(entry)), reverse=True)
        return [_record(entry) for entry in newest_first[offset : offset + limit]]

    def get_scope_info(self, scope: str) -> ScopeInfo:
        entries, parent = self._under(scope), _parts(scope)
        times = sorted(map(_created, entries), key=_utc)
        scopes = (_parts(_value(entry)["scope"]) for entry in entries)
        return ScopeInfo(
            path="/" + "/".join(parent),
            record_count=len(entries),
            categories=sorted(_categories(entries)),
            oldest_record=times[0] if times else None,
            newest_record=times[-1] if times else None,
            child_scopes=sorted({"/" + "/".join(parts[: len(parent) + 1]) for parts in scopes if parts != parent}),
        )

    def list_scopes(self, parent: str = "/") -> list[str]:
        return list(self.get_scope_info(parent).child_scopes)

    def list_categories(self, scope_prefix: str | None = None) -> dict[str, int]:
        return _categories(self._under(scope_prefix))

    def count(self, scope_prefix: str | None = None) -> int:
        return len(self._under(scope_prefix))

    asave, asearch, adelete = twin(save), twin(search), twin(delete)

    def _under(
        self, scope: str | None, categories: list[str] | None = None, metadata: Filter = None
    ) -> list[mnemolog.Record]:
        """Scopes are compared in whole parts, so `/acme` doesn't hold `/acme-corp`."""
        parent = _parts(scope)
        return [
            entry
            for entry in self._entries.list(self._prefix)
            if _parts((value := _value(entry))["scope"])[: len(parent)] == parent
            and (not categories or any(category in value["categories"] for category in categories))
            and all(value["metadata"].get(key) == wanted for key, wanted in (metadata or {}).items())
        ]


def _packed(records: list[MemoryRecord], kept: list[mnemolog.Record]) -> list[tuple[MemoryRecord, dict[str, Any]]]:
    """Make the entries' values. All vectors are first checked against each other and against a stored one."""
    sizes = [len(_vector(entry)) for entry in kept] + [len(record.embedding or ()) for record in records]
    sizes = [size for size in sizes if size]
    if other := next((size for size in sizes if size != sizes[0]), None):
        raise EmbeddingDimensionMismatchError(sizes[0], other)
    packed = []
    for record in records:
        # Text is kept once, as the entry's own, which can't be blank.
        value = record.model_dump(mode="json", exclude={"content"} if record.content.strip() else None)
        vector = _floats(record.embedding or [], f"The embedding of record {record.id!r}")
        packed.append((record, value | {"embedding": base64.b64encode(vector.tobytes()).decode()}))
    return packed


def _floats(numbers: list[float], what: str) -> Any:
    vector = np.asarray(numbers, dtype="<f4")
    if not np.isfinite(vector).all():
        raise mnemolog.Invalid(f"{what} holds NaN or infinity. Check the embedder.")
    return vector


def _value(entry: mnemolog.Record) -> dict[str, Any]:
    value: dict[str, Any] = entry.metadata["value"]
    return value


def _vector(entry: mnemolog.Record) -> Any:
    return np.frombuffer(base64.b64decode(_value(entry)["embedding"]), dtype="<f4")


def _record(entry: mnemolog.Record) -> MemoryRecord:
    embedding = _vector(entry).tolist() or None
    return MemoryRecord.model_validate({"content": entry.text, **_value(entry), "embedding": embedding})


def _created(entry: mnemolog.Record) -> datetime:
    return datetime.fromisoformat(_value(entry)["created_at"])


def _utc(moment: datetime) -> datetime:
    """Give a time its zone. CrewAI's own times are in UTC, but have no zone."""
    return moment if moment.tzinfo else moment.replace(tzinfo=UTC)


def _parts(scope: str | None) -> list[str]:
    return [part for part in (scope or "").split("/") if part]


def _categories(entries: list[mnemolog.Record]) -> dict[str, int]:
    return dict(Counter(category for entry in entries for category in _value(entry)["categories"]))


def _nearest(entries: list[mnemolog.Record], embedding: list[float], limit: int, min_score: float) -> Matches:
    """Score as CrewAI's default storage does, by 1 / (1 + squared distance), so that its thresholds mean the same."""
    query, scored = _floats(embedding, "The query's embedding"), []
    for entry in entries:
        if not len(vector := _vector(entry)):
            continue
        if len(vector) != len(query):
            raise EmbeddingDimensionMismatchError(len(vector), len(query))
        if (score := 1 / (1 + float(np.square(vector - query).sum()))) >= min_score:
            scored.append((entry, score))
    scored.sort(key=lambda pair: pair[1], reverse=True)
    return [(_record(entry), score) for entry, score in scored[: max(limit, 0)]]
