"""The audit segments, laid out by log and day for other engines to read.

A file holds one day's share of one block of positions, and is named by its first position. Recording times never
decrease, so an event has the same file whoever exports it and however the segments were merged: none appears twice.
"""

from collections.abc import Iterator
from typing import Any

import msgspec
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from mnemolog.domain.errors import Conflict
from mnemolog.domain.ports import Log
from mnemolog.infrastructure.destinations import Destination
from mnemolog.projections.audit import segments
from mnemolog.projections.audit.segments import Segment
from mnemolog.replay.audit import AuditView
from mnemolog.replay.loop import Progress

BLOCK_EVENTS = 100_000
_BLOCKS_BETWEEN_SAVES = 20
_RENAMED = {
    "tenant": "tenant_id",
    "partition": "partition_id",
    "actor": "actor_id",
    "grant": "grant_id",
    "subjects": "subject_ids",
}


class _File(msgspec.Struct, array_like=True, frozen=True):
    first: int
    rows: int
    size: int


class _Manifest(msgspec.Struct):
    """What a destination holds: the last event that was exported, and each file by its key."""

    position: int = 0
    hash: str = ""
    files: dict[str, _File] = {}


class Exporter:
    """One export to one destination. Afterwards `position`, `files` and `events` say what it reached and wrote."""

    def __init__(self, log: Log, destination: Destination) -> None:
        self._log = log
        self._destination = destination
        self._folder = f"events/log_id={log.id}"
        self._manifest_key = f"_manifests/{log.id}.json"
        self._manifest = self._load()
        self.position = self.files = self.events = 0

    def run(self, view: AuditView, progress: Progress) -> None:
        chain, tail = view.current(progress)
        self.position = (chain[-1].last if chain else 0) + len(tail)
        held = [0] * (self.position // BLOCK_EVENTS + 1)
        for file in self._manifest.files.values():
            held[(file.first - 1) // BLOCK_EVENTS] += file.rows
        spans = ((after, min(after + BLOCK_EVENTS, self.position)) for after in range(0, self.position, BLOCK_EVENTS))
        due = [(after, upto) for after, upto in spans if held[after // BLOCK_EVENTS] != upto - after]
        for done, (after, upto) in enumerate(due, 1):
            for day, rows in _by_day(_between(chain, tail, after, upto)):
                self._write(day, rows)
            if done % _BLOCKS_BETWEEN_SAVES == 0 or done == len(due):
                self._save()
            progress("Exporting", done, len(due))

    def _load(self) -> _Manifest:
        """Read the destination's manifest.

        Leave out the files that have gone, or that a slower export has since overwritten with fewer rows.
        """
        where, data = self._manifest_key, self._destination.get(self._manifest_key)
        if data is None:
            return _Manifest()
        try:
            manifest = msgspec.json.decode(data, type=_Manifest)
        except msgspec.DecodeError:
            raise Conflict(f"{where} in the destination is damaged. Delete it, and export again.") from None
        mark = self._log.mark(manifest.position)
        if mark is None or mark.hash.hex() != manifest.hash:
            raise Conflict(
                f"The destination holds events, up to position {manifest.position:,}, that this log does not, as "
                "happens after a restore. They were left alone. Export to a new destination."
            )
        sizes = self._destination.sizes(self._folder)
        manifest.files = {key: file for key, file in manifest.files.items() if sizes.get(key) == file.size}
        return manifest

    def _write(self, day: str, rows: Any) -> None:
        first = rows["position"][0].as_py()
        key = f"{self._folder}/recorded_on={day}/{first:014}.parquet"
        known = self._manifest.files.get(key)
        if known and known.rows == len(rows):
            return
        buffer = pa.BufferOutputStream()
        pq.write_table(_plain(rows), buffer, compression="zstd")
        data = buffer.getvalue().to_pybytes()
        self._destination.put(key, data)
        self._manifest.files[key] = _File(first, len(rows), len(data))
        self.files += 1
        self.events += len(rows) - (known.rows if known else 0)

    def _save(self) -> None:
        if mark := self._log.mark(self.position):
            self._manifest.position, self._manifest.hash = mark.position, mark.hash.hex()
        self._destination.put(self._manifest_key, msgspec.json.encode(self._manifest))


def _between(chain: list[Segment], tail: Any, after: int, upto: int) -> Any:
    parts = [segments.read(segment) for segment in chain if segment.last > after and segment.first <= upto]
    table = pa.concat_tables([*parts, tail])
    return table.slice(after + 1 - table["position"][0].as_py(), upto - after)


def _by_day(table: Any) -> Iterator[tuple[str, Any]]:
    days = table["recorded_at"].cast(pa.date32())
    for day in days.unique():
        yield day.as_py().isoformat(), table.filter(pc.equal(days, day))


def _plain(table: Any) -> Any:
    """Name and type the columns as the `events` table does, which also keeps SQL's reserved words out."""
    columns = {_RENAMED.get(name, name): table[name] for name in table.column_names}
    columns["recorded_at"] = columns["recorded_at"].cast(pa.timestamp("us", "UTC"))
    for name in ("tenant_id", "partition_id", "actor_id", "grant_id", "cause"):
        columns[name] = pc.if_else(pc.equal(columns[name], ""), None, columns[name])
    return pa.table(columns)
