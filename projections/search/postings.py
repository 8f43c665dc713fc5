"""Which documents have a term, and how often. The long lists of a large partition are kept in memory."""

import threading
from functools import cache
from typing import Any, NamedTuple

import apsw
import msgspec
import numpy as np
from cachetools import LRUCache, cached

from mnemolog.projections.items.keywords import Statistics, rowid_of
from mnemolog.projections.items.rows import BODIES
from mnemolog.projections.items.terms import spaced_terms

_LARGE_DOCUMENTS = 5000
_LONG_LIST = 200
_CACHED_POSTINGS = 8_000_000
_FRESH_DOCUMENTS = 100  # with more new ones than this, reading the index again is quicker
_READ = "SELECT group_concat(doc) FROM json_each(?) CROSS JOIN postings ON term = value"


class Postings(NamedTuple):
    """The documents that have one term, and how many times each has it."""

    rowids: Any  # in order
    counts: Any


class _Kept(NamedTuple):
    """A term's postings in one partition, and the state of that partition when they were read."""

    postings: Postings
    statistics: Statistics
    last: int  # the position of the partition's last item then


_Hashes = tuple[int, ...]  # the hashes of a document's terms
_lock = threading.Lock()
# The key has a term's hash and not the term, so that no text waits here for an erasure.
_kept: LRUCache[tuple[str, str, int], _Kept] = LRUCache(_CACHED_POSTINGS, lambda kept: len(kept.postings.rowids))


def postings_of(db: apsw.Connection, partitions: list[Statistics], terms: list[str]) -> list[Postings]:
    """Return the postings of each term, over all of these partitions."""
    small = [part for part in partitions if part.documents < _LARGE_DOCUMENTS]
    large = [_of_a_large_partition(db, part, terms) for part in partitions if part.documents >= _LARGE_DOCUMENTS]
    return [_merged([_read(db, small, term), *(lists[i] for lists in large)]) for i, term in enumerate(terms)]


def _read(db: apsw.Connection, partitions: list[Statistics], term: str) -> Postings:
    wanted = [f"{part.number}x{term}" for part in partitions]
    if not wanted or not (listed := db.execute(_READ, (msgspec.json.encode(wanted).decode(),)).get):
        return Postings(np.empty(0, np.int64), np.empty(0, np.int64))
    return Postings(*np.unique(np.fromstring(listed, np.int64, sep=","), return_counts=True))


def _merged(lists: list[Postings]) -> Postings:
    if len(filled := [postings for postings in lists if len(postings.rowids)]) < 2:
        return (filled or lists)[0]
    rowids, counts = map(np.concatenate, zip(*filled, strict=True))
    order = rowids.argsort(kind="stable")
    return Postings(rowids[order], counts[order])


def _of_a_large_partition(db: apsw.Connection, now: Statistics, terms: list[str]) -> list[Postings]:
    """Return each term's postings from memory, brought up to date, or else from the index."""
    last = db.execute("SELECT max(position) FROM items WHERE partition = ?", (now.id,)).get
    added = cache(lambda then, after: _added(db, then, now, after))
    lists = []
    for term in terms:
        key = (db.filename, now.id, hash(term))
        with _lock:
            kept = _kept.get(key)
        if kept is None or kept.last > last or (new := added(kept.statistics, kept.last)) is None:
            postings = _read(db, [now], term)
        else:
            having = np.array([(rowid, words.count(key[2])) for rowid, words in new if key[2] in words], np.int64)
            postings = _merged([kept.postings, Postings(*having.reshape(-1, 2).T)])
        if _LONG_LIST <= len(postings.rowids) <= _CACHED_POSTINGS:
            with _lock:
                _kept[key] = _Kept(postings, now, last)
        lists.append(postings)
    return lists


def _added(db: apsw.Connection, then: Statistics, now: Statistics, after: int) -> list[tuple[int, _Hashes]] | None:
    """Return the documents added since `then`, each with its terms.

    Return None if there are many, or if any has been taken out.
    """
    if not 0 <= (count := now.documents - then.documents) <= _FRESH_DOCUMENTS:
        return None
    sql = """SELECT position, stream, version, kind, body FROM items
             WHERE partition = ? AND position > ? AND body IS NOT NULL LIMIT +?"""
    rows: list[Any] = db.execute(sql, (now.id, after, count + 1)).fetchall()
    if len(rows) != count:
        return None
    return [(rowid_of(row[0], len(words := _hashes_of(*row[1:]))), words) for row in rows]


@cached(LRUCache(2 * _FRESH_DOCUMENTS), key=lambda stream, version, kind, body: (stream, version), lock=_lock)
def _hashes_of(stream: str, version: int, kind: str, body: bytes) -> _Hashes:
    """This is cached because every kept list must be brought past each new document, one search at a time."""
    return tuple(map(hash, spaced_terms(BODIES[kind].decode(body).searchable).split()))
