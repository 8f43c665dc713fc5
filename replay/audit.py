"""Keeps the audit segments level with the log."""

import threading
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from mnemolog.domain.events import START
from mnemolog.domain.ports import Log
from mnemolog.infrastructure import private_files
from mnemolog.projections.audit import segments
from mnemolog.projections.audit.segments import Segment, SegmentFolder, SegmentWriter
from mnemolog.replay.loop import Progress, feed, quiet


class AuditView:
    """The log's envelopes as Parquet segments, and a tail in memory for those that don't yet fill a segment."""

    def __init__(self, folder: Path, log: Log) -> None:
        self.folder = SegmentFolder(folder, log, _save)
        self._log = log
        self._lock = threading.Lock()
        self._tail = segments.to_arrow([])
        self._tail_end = START

    def current(self, progress: Progress = quiet) -> tuple[list[Segment], Any]:
        """Catch up, and return the segments and the tail. Together they hold each event of the log exactly once."""
        with self._lock:
            found = self.folder.sound()
            end = self._log.end()
            chain: list[Segment] = []
            for segment in found:
                if segment.first > _last(chain):
                    chain += self._fold(SegmentWriter(self.folder), _last(chain), segment.first - 1, progress).written
                if segment.first == _last(chain) + 1:
                    chain.append(segment)
            writer, after = SegmentWriter(self.folder), _last(chain)
            known = self._tail_end
            if known.position - len(self._tail) == after and self._log.mark(known.position) == known:
                writer.tail, after = self._tail, known.position
            self._fold(writer, after, end.position, progress)
            self._tail, self._tail_end = writer.tail.combine_chunks(), end
            return chain + writer.written, self._tail

    def position(self) -> int:
        """Return how far the files reach without a gap. What follows is read from the log at each query."""
        position = 0
        for segment in self.folder.sound():
            position = segment.last if segment.first == position + 1 else position
        return position

    def compact(self, progress: Progress = quiet) -> int:
        """Write the segments that are due, and merge them into fewer files. Return how many merged files it made."""
        merged = self.folder.merge(self.current(progress)[0])
        self.folder.drop_superseded()
        return merged

    def adopt(self, writer: SegmentWriter) -> None:
        """After a rebuild, delete the older files for the events that it wrote.

        A merged file is kept if it holds the same rows.
        """
        for segment in self.folder.sound():
            if segment not in writer.written and segment.last <= _last(writer.written):
                parts = [part for part in writer.written if segment.first <= part.first <= segment.last]
                if len(parts) < 2 or not segments.read(segment).equals(segments.joined(parts)):
                    segment.path.unlink(missing_ok=True)

    def tables(self) -> Iterator[Any]:
        chain, tail = self.current()
        yield from map(segments.read, chain)
        yield tail

    def disagreement(self) -> int | None:
        """Return the first position of a segment that does not hold what the log does, or None."""
        for segment in self.current()[0]:
            held = segments.read(segment)
            for events in self._log.between(segment.first - 1, segment.last):
                if not held[: len(events)].equals(segments.to_arrow(events)):
                    return segment.first
                held = held[len(events) :]
            if len(held):
                return segment.first
        return None

    def _fold(self, writer: SegmentWriter, after: int, upto: int, progress: Progress) -> SegmentWriter:
        feed(self._log, [writer], after, upto, lambda done: progress("Auditing", done - after, upto - after))
        return writer


def _last(chain: list[Segment]) -> int:
    return chain[-1].last if chain else 0


def _save(path: Path, data: bytes) -> None:
    """Write a segment without syncing it, because one that a power cut has damaged is noticed and made again."""
    private_files.make_folder(path.parent)
    try:
        with private_files.replacing(path, durable=False) as file:
            file.write(data)
    except PermissionError:
        # Windows can't replace a file that is being read. The name holds the hash, so that file has the same bytes.
        if not path.exists():
            raise
