"""JSON values under paths, as in a key-value store. Each is a record, so it has a history and is erased."""

import builtins
from collections.abc import Sequence
from datetime import timedelta
from typing import Any

import msgspec
from msgspec.structs import replace

from mnemolog.domain import limits, records, sessions, timeline
from mnemolog.domain.access import Access
from mnemolog.domain.batch import Batch
from mnemolog.domain.errors import Conflict, Invalid
from mnemolog.domain.labels import Classification
from mnemolog.domain.results import Hit, Record, hit_of
from mnemolog.domain.times import LATEST
from mnemolog.domain.values import check_json, check_text
from mnemolog.engine import arguments
from mnemolog.engine.arguments import OMITTED, Omitted
from mnemolog.engine.handle import Handle, Reading
from mnemolog.engine.table import operation
from mnemolog.operations.records.versions import write_record
from mnemolog.operations.search import retrieval
from mnemolog.projections.items import queries
from mnemolog.projections.items.gate import Gate, Selection

_FORM: records.Form = "entry"


@operation("entries.put", "write")
def put(
    handle: Handle,
    /,
    path: Sequence[str],
    value: Any,
    *,
    text: str | None = None,
    session: str | Omitted = OMITTED,
    ttl: timedelta | None = None,
    subjects: Sequence[str] | None = None,
    classification: Classification | None = None,
    purposes: Sequence[str] | None = None,
    expected_version: int | None = None,
    idempotency_key: str | None = None,
) -> Record:
    """Write a path's next value. `text` is what `search` finds it by.

    `ttl`, `subjects`, `classification` and `purposes` are as for `Memory.remember`. One that is left out stays as
    it was in the path's previous value.

    With `session`, the entry belongs to that session, which has paths of its own, and is erased with it.
    """
    parts = _parts(path, 1)
    check_json(value, "The value")
    change = arguments.change(
        text=text,
        ttl=ttl,
        subjects=subjects,
        purposes=purposes,
        classification=classification,
        expected_version=expected_version,
    )
    change = replace(change, key=_key(parts), form=_FORM, metadata={"path": parts, "value": value})
    if not (change.text and change.text.strip()):
        # A record needs text, and any text is near something by meaning.
        change = replace(change, text="-", metadata={"path": parts, "value": value, "searchable": False})
    name = arguments.optional_name(session, "session")
    inputs = (change,) if name is None else (change, name)
    return write_record(handle, "remember", records.plan_remember, inputs, idempotency_key)


@operation("entries.get", "read")
def get(handle: Handle, /, path: Sequence[str], *, session: str | Omitted = OMITTED) -> Record | None:
    """A path's entry, or None if it has none. `session` looks among the entries that were put with it."""
    key = _key(_parts(path, 1))
    name = arguments.optional_name(session, "session")

    def query(access: Access) -> Reading[Record | None]:
        places = _own(access).partitions
        if name is not None:
            homes = [layer.partition for layer in reversed(access.layers)] or [access.home]
            places = tuple(filter(None, (handle.log.lookup(sessions.session_name(h, name)) for h in homes)))
        streams = filter(None, (handle.log.lookup(records.key_name(place, key, _FORM)) for place in places))
        for stream in streams:
            if item := handle.derived.items.query(lambda db: queries.record(db, Gate(access), stream)):  # noqa: B023
                return Reading(handle.present(access).record(item), [item])
        return Reading(None)

    return handle.read(query)[0]


@operation("entries.list", "read", action="records")
def list_entries(
    handle: Handle, /, prefix: Sequence[str] = (), *, limit: int | None = None, after: Record | str | None = None
) -> builtins.list[Record]:
    """The entries whose path begins with these parts, in the order last written."""
    under = _under(prefix)
    most = arguments.optional_count(limit, "limit")

    def query(access: Access) -> Reading[builtins.list[Record]]:
        start, gate = arguments.page_position(handle.log, access, after, "record"), Gate(_own(access), under)
        found = handle.derived.items.query(lambda db: queries.records(db, gate, start, most, _FORM))
        return Reading([handle.present(access).record(item) for item in found], found)

    return handle.read(query)[0]


@operation("entries.search", "read")
def search(
    handle: Handle,
    /,
    query: str,
    prefix: Sequence[str] = (),
    *,
    k: int = 10,
    among: Sequence[Sequence[str]] | None = None,
) -> builtins.list[Hit]:
    """The best entries under a prefix, by the `text` that they were put with. `among` allows only those paths."""
    text = retrieval.check_query(query)
    options = retrieval.options(k)
    under = _searchable(prefix, among)

    def run(access: Access) -> Reading[builtins.list[Hit]]:
        ranked = retrieval.Retrieval(handle, _own(access), under, options).best(text)
        hits = [hit_of(handle.present(access).record(r.item), r.score, r.signals) for r in ranked]
        return Reading(hits, [r.item for r in ranked], query=text)

    return handle.read(run)[0]


@operation("entries.delete", "write", action="forget")
def delete(
    handle: Handle,
    /,
    path: Sequence[str],
    *,
    session: str | Omitted = OMITTED,
    expected_version: int | None = None,
    idempotency_key: str | None = None,
) -> bool:
    """Retract an entry; false if there was none. Only erasure destroys it.

    With `expected_version`, raises `Conflict` unless the entry is still at that version, so that a delete can't
    take a value that was put since it was read. `session` is the one that it was put with, if any.
    """
    name = arguments.optional_name(session, "session")
    key, expected = _key(_parts(path, 1)), arguments.optional_count(expected_version, "expected_version")

    def command(batch: Batch, access: Access) -> None:
        if name is None:
            place = access.partition_for(access.default_scope)
        else:
            place = batch.lookup(sessions.session_name(access.home, name))
        stream = place and batch.lookup(records.key_name(place, key, _FORM))
        head = batch.head(stream) if stream else None
        if expected is not None:
            found = access.require(batch.streams, stream, "record").envelope.version if head else 0
            if found != expected:
                raise Conflict(f"The entry is at version {found}, not {expected}. Read it again, then retry.")
        if head and not isinstance(head.envelope.facts, records.RecordForgotten):
            records.commit(batch, access, records.plan_forget(batch, access, stream, None))

    inputs = (_FORM, key) if expected is None and name is None else (_FORM, key, expected, name)
    events, _ = handle.write(command, idempotency_key, inputs)
    return any(isinstance(event.envelope.facts, records.RecordForgotten) for event in events)


@operation("entries.renew", "write", action="revise", rights=("write", "read"))
def renew(handle: Handle, /, paths: Sequence[Sequence[str]], *, idempotency_key: str | None = None) -> None:
    """Start these entries' lifetimes again. Those that are gone, or that never expire, stay as they are."""
    keys = _keys(paths)

    def command(batch: Batch, access: Access) -> None:
        for key in keys:
            _renew(batch, access, key)

    # Frameworks renew whatever they read, and being read by a run must not give an entry that run's subjects.
    handle.write(command, idempotency_key, (_FORM, keys), inherits=False)


def _renew(batch: Batch, access: Access, key: str) -> None:
    """Decided under the write lock, so it can't bring back what was replaced, deleted or erased since it was read."""
    stream = batch.lookup(records.key_name(access.partition_for(access.default_scope), key, _FORM))
    head = batch.streams.event(stream, batch.version(stream)) if stream else None
    if head is None or head.payload is None or not isinstance(was := head.envelope.facts, records.RecordWritten):
        return
    if was.expires_at is not None and head.envelope.recorded_at < batch.now and batch.clock < was.expires_at < LATEST:
        change = arguments.change(ttl=timedelta(microseconds=timeline.lifetime(batch.streams, head.envelope)))
        records.commit(batch, access, records.plan_revise(batch, access, stream, change))


def _parts(path: object, fewest: int) -> list[str]:
    if not isinstance(path, list | tuple) or len(path) < fewest:
        raise Invalid('A path is a list of strings, such as ["notes", "travel"].')
    parts = [check_text(part, "A part of a path") for part in path]
    limits.enforce("The path", len(_key(parts)), 4 * limits.NAME_CHARACTERS, "characters", "Shorten it.")
    return parts


def _key(parts: list[str]) -> str:
    return msgspec.json.encode(parts).decode()


def _keys(paths: object) -> list[str]:
    if not isinstance(paths, list | tuple):
        raise Invalid('Give a list of paths, such as [["notes", "travel"]].')
    return list(dict.fromkeys(_key(_parts(path, 1)) for path in paths))


def _searchable(prefix: object, among: object) -> Selection:
    parts, keys = _parts(prefix, 0), None if among is None else set(_keys(among))

    def matches(metadata: dict[str, Any]) -> bool:
        path = metadata.get("path", [])
        return path[: len(parts)] == parts and "searchable" not in metadata and (keys is None or _key(path) in keys)

    return Selection((_FORM,), matches)


def _under(prefix: object) -> Selection:
    parts = _parts(prefix, 0)
    return Selection((_FORM,), (lambda metadata: metadata.get("path", [])[: len(parts)] == parts) if parts else None)


def _own(access: Access) -> Access:
    """In a fork, its own writes come before what it shares."""
    place = access.place
    own = {"user": place.member, "agent": place.agent, "project": place.project}.get(access.default_scope, place.tenant)
    return replace(access, partitions=tuple(filter(None, (*access.forks, own))))
