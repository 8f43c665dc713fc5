"""Finding the nearest vectors without reading them all from disk.

Each partition's vectors are kept in memory at one byte a dimension, and in a large one a pass over their sign bits goes
first. That only chooses: the cosines that a search reports come from the stored vectors.
"""

import threading
from collections import OrderedDict
from collections.abc import Callable, Iterator
from typing import Any

import apsw
import numpy as np

from mnemolog.projections.search import rejections
from mnemolog.projections.search.vectors import Space, last_purge

EXACT_VECTORS = 2000  # up to here, there is no pass over bits
_SHORTLIST_VECTORS = 1000
_FEWEST_DIMENSIONS = 128  # fewer bits than this rank too poorly
_CACHED_BYTES = 512 * 2**20
_LOAD_ROWS = 4096
_SCORED_ROWS = 16_384  # at a time, to bound the copy that is made

Admit = Callable[[Any, int], list[int]]


class _Vectors:
    """One partition's vectors, in the order stored. Rows below `size` never change, so readers need no lock."""

    def __init__(self, dimensions: int) -> None:
        self.size = 0
        self.last = (0, 0)
        self.rejected: set[rejections.Place] = set()
        self.centre: Any = None
        self.positions = np.empty(0, np.int64)
        self.scales = np.empty(0, np.float32)
        self.codes = np.empty((0, dimensions), np.int8)
        self.words = np.empty((-(-dimensions // 64), 0), np.uint64)  # a row for each 64 dimensions

    def extend(self, rows: list[Any]) -> None:
        vectors = np.frombuffer(b"".join(row[2] for row in rows), np.float32).reshape(len(rows), -1)
        start, end = self.size, self.size + len(rows)
        if end > len(self.positions):
            self._grow(end + end // 4)
        scales = np.maximum(np.abs(vectors).max(axis=1), 1e-30) / 127
        self.positions[start:end], self.scales[start:end] = [row[0] for row in rows], scales
        self.codes[start:end] = np.rint(vectors / scales[:, None])
        if self.centre is None and end > EXACT_VECTORS:
            self.centre, start = self._restored(0, EXACT_VECTORS).mean(axis=0), 0  # the same rows in every process
        if self.centre is not None:
            self.words[:, start:end] = _signs(self._restored(start, end) - self.centre)
        self.size, self.last = end, rows[-1][:2]

    def nearest_first(self, query: Any, size: int) -> Iterator[Any]:
        """Yield positions with their rough cosines, in ever larger groups. The most promising group comes first."""
        if size <= EXACT_VECTORS or len(query) < _FEWEST_DIMENSIONS:
            yield self._scored(np.arange(size), query)
            return
        distance, differing, counts = np.zeros(size, np.uint16), np.empty(size, np.uint64), np.empty(size, np.uint8)
        for row, word in zip(self.words, _signs(query[None] - self.centre), strict=True):
            distance += np.bitwise_count(np.bitwise_xor(row[:size], word, out=differing), out=counts)
        wanted, given, reached = max(_SHORTLIST_VECTORS, size // 100), 0, -1
        while given < size:
            last = min(wanted, size) - 1
            radius = int(np.partition(distance, last)[last])
            rows = np.flatnonzero((distance <= radius) & (distance >= reached + 1))
            yield self._scored(rows, query)
            wanted, given, reached = 4 * wanted, given + len(rows), radius

    def _scored(self, rows: Any, query: Any) -> tuple[Any, Any]:
        parts = [rows[start : start + _SCORED_ROWS] for start in range(0, len(rows), _SCORED_ROWS)] or [rows]
        dots = [np.einsum("ij,j->i", self.codes.take(part, axis=0), query, dtype=np.float32) for part in parts]
        return self.positions[rows], np.concatenate(dots) * self.scales[rows]

    def _restored(self, start: int, end: int) -> Any:
        return self.codes[start:end] * self.scales[start:end, None]

    def _grow(self, room: int) -> None:
        more = room - len(self.positions)
        self.positions, self.scales = np.pad(self.positions, (0, more)), np.pad(self.scales, (0, more))
        self.codes, self.words = np.pad(self.codes, ((0, more), (0, 0))), np.pad(self.words, ((0, 0), (0, more)))


class Shortlists:
    """The vectors of the partitions that were searched last.

    This is not a `cachetools` cache, because the partitions of the search under way must stay even when they exceed the
    limit. Otherwise every search of them would read them all from disk again.
    """

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._purge = 0
        self._bytes = 0
        self._cache: OrderedDict[tuple[int, str], _Vectors] = OrderedDict()

    def nearest(
        self, db: apsw.Connection, space: Space, partitions: tuple[str, ...], query: Any, most: int, admit: Admit
    ) -> list[int]:
        """Return positions that pass the gate, nearest first.

        What the caller can't see takes up no room in the list.
        """
        rings = [vectors.nearest_first(query, size) for vectors, size in self._current(db, space, partitions) if size]
        found: dict[int, None] = {}
        passed = np.empty(0, np.int64)
        while len(found) < most and (scored := [ring for rest in rings if (ring := next(rest, None))]):
            positions, cosines = (np.concatenate(column) for column in zip(*scored, strict=True))
            ordered = positions[np.argsort(-cosines)]
            # A long text has many chunks, which must not crowd out other items.
            items = ordered[np.sort(np.unique(ordered, return_index=True)[1])]
            found |= dict.fromkeys(admit(items[~np.isin(items, passed)] if len(passed) else items, most))
            passed = np.concatenate([passed, items])
        return list(found)

    def _current(self, db: apsw.Connection, space: Space, partitions: tuple[str, ...]) -> list[tuple[_Vectors, int]]:
        with self._lock:
            if (purge := last_purge(db)) != self._purge:
                self._cache.clear()
                self._purge, self._bytes = purge, 0
            current = [self._extended(db, space, partition) for partition in partitions]
            while self._bytes > _CACHED_BYTES and len(self._cache) > len(partitions):
                self._bytes -= self._cache.popitem(last=False)[1].codes.nbytes
            return [(vectors, vectors.size) for vectors in current]

    def _extended(self, db: apsw.Connection, space: Space, partition: str) -> _Vectors:
        """Return a partition's vectors, with any new ones added. They are stored in order, so only the rows after the
        last are read.

        The exception is a chunk that was rejected at first. Once it is no longer listed as rejected, all are read
        again.
        """
        sql = """SELECT position, chunk, vector FROM vectors WHERE space = ? AND partition = ?
                 AND (position, chunk) > (?, ?) ORDER BY position, chunk LIMIT +?"""
        vectors = self._cache.pop((space.id, partition), None) or _Vectors(space.dimensions)
        self._bytes -= vectors.codes.nbytes
        rejected = set(rejections.places(db, space, [partition]))
        if not vectors.rejected <= rejected:
            vectors = _Vectors(space.dimensions)
        vectors.rejected = rejected
        while rows := db.execute(sql, (space.id, partition, *vectors.last, _LOAD_ROWS)).fetchall():
            vectors.extend(rows)
        self._cache[space.id, partition] = vectors
        self._bytes += vectors.codes.nbytes
        return vectors


def _signs(vectors: Any) -> Any:
    bits = np.zeros((len(vectors), -(-vectors.shape[1] // 64) * 64), bool)
    bits[:, : vectors.shape[1]] = vectors > 0
    return np.ascontiguousarray(np.packbits(bits, axis=1).view(np.uint64).T)
