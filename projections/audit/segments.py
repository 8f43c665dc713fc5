"""Immutable Parquet files of envelopes. They hold no text that a caller supplied, so erasure never rewrites one.

A file's name gives its range, the hash of its last event and the hash of its own bytes. One that belongs to another
log, or has been damaged, is thus known for what it is, and made again.
"""

import re
import time
from collections.abc import Callable
from contextlib import suppress
from hashlib import file_digest, sha256
from itertools import groupby
from pathlib import Path
from typing import Any, NamedTuple

import msgspec
import pyarrow as pa
import pyarrow.parquet as pq

from mnemolog.domain.events import Event
from mnemolog.domain.ports import Log

SEGMENT_EVENTS = 10_000
MERGED_SEGMENTS = 10
GRACE_SECONDS = 24 * 3600  # a connection that a notebook keeps open still names the files that it began with
_TICK_SECONDS = 2
_NAME = re.compile(r"v1-(\d{14})-(\d{14})-([0-9a-f]{16})-([0-9a-f]{16})\.parquet")
_TEXT, _TEXTS = pa.string(), pa.list_(pa.string())
_COLUMNS = {
    "position": pa.int64(),
    "recorded_at": pa.timestamp("us"),
    "stream": _TEXT,
    "version": pa.int64(),
    "tenant": _TEXT,
    "partition": _TEXT,
    "actor": _TEXT,
    "grant": _TEXT,
    "cause": _TEXT,
    "subjects": _TEXTS,
    "sources": _TEXTS,
}
_encode = msgspec.json.Encoder().encode


class Segment(NamedTuple):
    first: int
    last: int
    path: Path


def to_arrow(events: list[Event]) -> Any:
    envelopes = [event.envelope for event in events]
    fields = dict.fromkeys(_COLUMNS, ())
    if envelopes:
        by_field = zip(*map(msgspec.structs.astuple, envelopes), strict=True)
        fields = dict(zip(envelopes[0].__struct_fields__, by_field, strict=True))
    columns = {name: pa.array(fields[name], kind) for name, kind in _COLUMNS.items()}
    columns["type"] = pa.array([e.facts.TYPE for e in envelopes], _TEXT)
    columns["facts"] = pa.array([_encode(e.facts) for e in envelopes], _TEXT)
    return pa.table(columns)


class SegmentFolder:
    def __init__(self, path: Path, log: Log, save: Callable[[Path, bytes], None]) -> None:
        """`save` writes a whole file, and makes its folder."""
        self.path = path
        self._save = save
        self._log = log
        self._intact: set[tuple[str, int, int]] = set()

    def sound(self) -> list[Segment]:
        """Return the intact segments of this log, by first position and then longest first, and delete any others."""
        segments = []
        for path in self.path.glob("*.parquet"):
            match = _NAME.fullmatch(path.name)
            if match and self._last_hash(int(match[2])) == match[3] and self._is_intact(path, match[4]):
                segments.append(Segment(int(match[1]), int(match[2]), path))
            else:
                path.unlink(missing_ok=True)
        return sorted(segments, key=lambda segment: (segment.first, -segment.last))

    def write(self, table: Any) -> Segment:
        first, last = table["position"][0].as_py(), table["position"][-1].as_py()
        buffer = pa.BufferOutputStream()
        pq.write_table(table, buffer, compression="zstd")
        data = buffer.getvalue()
        path = self.path / f"v1-{first:014}-{last:014}-{self._last_hash(last)}-{sha256(data).hexdigest()[:16]}.parquet"
        self._save(path, data)
        return Segment(first, last, path)

    def merge(self, chain: list[Segment]) -> int:
        """Join each full group of segments into one. Groups are fixed by position, so all processes write the same."""
        span = SEGMENT_EVENTS * MERGED_SEGMENTS
        groups = (list(group) for _, group in groupby(chain, lambda segment: (segment.first - 1) // span))
        full = [group for group in groups if len(group) > 1 and group[-1].last - group[0].first + 1 == span]
        for group in full:
            self.write(joined(group))
        return len(full)

    def drop_superseded(self) -> None:
        """Delete what a longer segment has covered for long enough, and what a crash left half written."""
        cover: Segment | None = None
        for segment in self.sound():
            if cover is None or segment.last > cover.last:
                cover = segment
            elif _is_old(cover.path):
                with suppress(PermissionError):  # Windows keeps a file that a query is reading, until the next time
                    segment.path.unlink(missing_ok=True)
        for partial in filter(_is_old, self.path.glob("*.partial")):
            partial.unlink(missing_ok=True)

    def _last_hash(self, position: int) -> str:
        mark = self._log.mark(position)
        return mark.hash.hex()[:16] if mark else ""

    def _is_intact(self, path: Path, expected: str) -> bool:
        try:
            status = path.stat()
            stamp = (path.name, status.st_size, status.st_ctime_ns)
            if stamp not in self._intact:
                with path.open("rb") as file:
                    if not file_digest(file, "sha256").hexdigest().startswith(expected):
                        return False
                # A change in the same tick of the file system's clock would leave the stamp as it is.
                if time.time() - status.st_ctime > _TICK_SECONDS:
                    self._intact.add(stamp)
        except FileNotFoundError:
            return False
        return True


class SegmentWriter:
    """Folds events into whole segments. What is left over stays in memory as the `tail`."""

    skips: frozenset[str] = frozenset()

    def __init__(self, folder: SegmentFolder) -> None:
        self._folder = folder
        self.written: list[Segment] = []
        self.tail = to_arrow([])

    def apply(self, events: list[Event]) -> None:
        self.tail = pa.concat_tables([self.tail, to_arrow(events)])
        while len(self.tail) >= SEGMENT_EVENTS:
            self.written.append(self._folder.write(self.tail[:SEGMENT_EVENTS].combine_chunks()))
            self.tail = self.tail[SEGMENT_EVENTS:]


def read(segment: Segment) -> Any:
    return pq.read_table(segment.path)


def joined(segments: list[Segment]) -> Any:
    return pa.concat_tables(map(read, segments)).combine_chunks()


def _is_old(path: Path) -> bool:
    try:
        return time.time() - path.stat().st_mtime >= GRACE_SECONDS
    except FileNotFoundError:
        return False
