"""JSON values under paths, as in a key-value store. Each is a record, so it has a history and is erased."""

from collections.abc import Sequence
from datetime import timedelta
from functools import partial
from typing import Any

import msgspec
from msgspec.structs import replace

from mnemolog.domain import entries, limits, records, sessions
from mnemolog.domain.access import Access
from mnemolog.domain.entries import FORM
from mnemolog.domain.errors import Invalid
from mnemolog.domain.labels import Classification
from mnemolog.domain.record_events import RecordForgotten, key_name
from mnemolog.domain.results import Hit, Record, hit_of
from mnemolog.domain.values import check_json, check_text
from mnemolog.engine import arguments
from mnemolog.engine.arguments import OMITTED, Omitted
from mnemolog.engine.handle import Handle, Reading
from mnemolog.engine.table import operation
from mnemolog.operations.records.history import first_current
from mnemolog.operations.records.versions import REVISE, write_record
from mnemolog.operations.search import retrieval
from mnemolog.projections.items import queries
from mnemolog.projections.items.gate import Gate, Selection


@operation("entries.put", "write", action="remember")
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
    """Write the next value of a path.

    A label or lifetime that is left out stays as it was in the path's previous value.

    Args:
        path: The path of the entry, as a list of strings such as `["notes", "travel"]`.
        value: Any JSON value.
        text: The words by which `search` finds it. Without them it is never found.
        session: The session that the entry belongs to, which has paths of its own. The entry is erased with it.
        ttl: How long to keep it. After that it is hidden from every read, and destroyed.
        subjects: The users whom it is about. Erasing one of them erases it too.
        classification: How sensitive it is. A first value is `internal` by default.
        purposes: The only purposes for which it may be read.
        expected_version: The version that the entry must be at, or else the call raises `Conflict`. 0 means that it
            must not exist yet.
        idempotency_key: A name for this call. Repeating the call with the same key writes nothing, and gives the first
            result.
    """
    parts = _parts(path, 1)
    check_json(value, "The value")
    change = arguments.change_from(locals())
    change = replace(change, key=_key(parts), form=FORM, metadata={"path": parts, "value": value})
    if not (change.text and change.text.strip()):
        # A record needs text, and any text is near something by meaning.
        change = replace(change, text="-", metadata={"path": parts, "value": value, "searchable": False})
    name = arguments.optional_name(session, "session")
    inputs = (change,) if name is None else (change, name)
    return write_record(handle, records.plan_remember, inputs, idempotency_key)


@operation("entries.get", "read")
def get(handle: Handle, /, path: Sequence[str], *, session: str | Omitted = OMITTED) -> Record | None:
    """Get the entry at a path, or None if there is none. Its value is `metadata["value"]`.

    Args:
        path: The path of the entry, as a list of strings such as `["notes", "travel"]`.
        session: The session that it was put with, if any.
    """
    key = _key(_parts(path, 1))
    name = arguments.optional_name(session, "session")

    def query(access: Access) -> Reading[Record | None]:
        parents = _own(access).partitions if name is None else reversed(sessions.parts_of(handle.log, access, name))
        streams = (handle.log.lookup(key_name(parent, key, FORM)) for parent in parents)
        item = first_current(handle, Gate(access), streams)
        return Reading(handle.present(access).record(item), [item]) if item else Reading(None)

    return handle.read(query)[0]


@operation("entries.list", "read", action="records")
def list_entries(
    handle: Handle, /, prefix: Sequence[str] = (), *, limit: int | None = None, after: Record | str | None = None
) -> list[Record]:
    """List the entries under a prefix, in the order in which they were last written.

    Args:
        prefix: The first parts of the paths to include. By default all are included.
        limit: The most results to return. By default all are returned.
        after: The last entry of the previous page, or its id.
    """
    under = _under(prefix)
    most = arguments.optional_count(limit, "limit")

    def query(access: Access) -> Reading[list[Record]]:
        start, gate = arguments.page_position(handle.log, access, after, "record"), Gate(_own(access), under)
        found = handle.derived.items.query(lambda db: queries.records(db, gate, start, most, FORM))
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
) -> list[Hit]:
    """Find the best entries under a prefix, by the `text` that they were put with.

    Args:
        query: What to look for, in plain words.
        prefix: The first parts of the paths to include. By default all are included.
        k: The most results to return.
        among: The only paths that may be returned.
    """
    text = retrieval.check_query(query)
    options = retrieval.options(k)
    under = _searchable(prefix, among)

    def run(access: Access) -> Reading[list[Hit]]:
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
    """Retract an entry. Only erasure destroys it.

    Args:
        path: The path of the entry, as a list of strings such as `["notes", "travel"]`.
        session: The session that it was put with, if any.
        expected_version: The version that the entry must still be at, or else the call raises `Conflict`. It keeps a
            delete from taking a value that was put since it was read.
        idempotency_key: A name for this call. Repeating the call with the same key writes nothing, and gives the first
            result.

    Returns:
        False if there was no such entry.
    """
    name = arguments.optional_name(session, "session")
    key, expected = _key(_parts(path, 1)), arguments.optional_count(expected_version, "expected_version")

    inputs = (FORM, key) if expected is None and name is None else (FORM, key, expected, name)
    events, _ = handle.write(
        lambda batch, access: entries.delete(batch, access, key, expected, name), idempotency_key, inputs
    )
    return any(isinstance(event.envelope.facts, RecordForgotten) for event in events)


@operation("entries.renew", "write", action=REVISE)
def renew(handle: Handle, /, paths: Sequence[Sequence[str]], *, idempotency_key: str | None = None) -> None:
    """Start the lifetimes of some entries again. Those that are gone, or that never expire, stay as they are.

    Args:
        paths: The paths of the entries.
        idempotency_key: A name for this call. Repeating the call with the same key writes nothing, and gives the first
            result.
    """
    keys = _keys(paths)

    # Frameworks renew whatever they read, and being read by a run must not give an entry that run's subjects.
    handle.write(partial(entries.renew, keys=keys), idempotency_key, (FORM, keys), inherits=False)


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

    return Selection((FORM,), matches)


def _under(prefix: object) -> Selection:
    parts = _parts(prefix, 0)
    return Selection((FORM,), (lambda metadata: metadata.get("path", [])[: len(parts)] == parts) if parts else None)


def _own(access: Access) -> Access:
    """Entries are read only from the handle's own scope. In a fork, its own writes come before what it shares."""
    place = access.place
    own = {"user": place.member, "agent": place.agent, "project": place.project}.get(access.default_scope, place.tenant)
    return replace(access, partitions=tuple(filter(None, (*access.forks, own))))
