"""Exporting a whole log to one file, beside writers. `mnemolog.formats.log_file` gives the file its form."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import closing
from pathlib import Path

from mnemolog.domain.errors import Erased, Invalid, Unavailable
from mnemolog.domain.event_log import RawEvent
from mnemolog.engine.engine import Engine
from mnemolog.infrastructure import private_files
from mnemolog.infrastructure.disk_sync import sync
from mnemolog.infrastructure.staging import scratch_folder
from mnemolog.operations.seals import signers
from mnemolog.operations.storage import transfer, unfinished_copies
from mnemolog.operations.storage.transfer import REPORT_EVENTS, Piece, Provenance, Transferred
from mnemolog.replay.loop import Progress

Encoder = Callable[[Provenance, Iterable[Piece]], Iterable[bytes]]
_ATTEMPTS = 5


def export_to(engine: Engine, target: Path, encode: Encoder, progress: Progress) -> Transferred:
    if target.exists() and not target.is_file():
        raise Invalid(f"{target} is a folder or a device. Name a file, such as memory.jsonl.")
    if target.is_relative_to(engine.folder):
        raise Invalid(f"{target} is inside the store, where erasure would not reach it. Name a file elsewhere.")
    engine.expiry.sweep_all()
    for _ in range(_ATTEMPTS):
        try:
            return _export_snapshot(engine, target, encode, progress)
        except Erased:
            continue  # a blob has been erased since the snapshot, whose events still name it
        except OSError as error:
            advice = "Check its folder and the space."
            raise Unavailable(f"{target} can't be written: {error.strerror}. {advice}") from error
    raise Unavailable("Erasures kept overtaking the export. Nothing was kept; try again.")


def _export_snapshot(engine: Engine, target: Path, encode: Encoder, progress: Progress) -> Transferred:
    end, events, blobs = engine.log.end().position, 0, 0
    folder = "" if engine.node else str(engine.folder).encode(errors="replace").decode()
    provenance = Provenance(signers.public_key(engine), folder)

    def counted(pieces: Iterable[Piece]) -> Iterator[Piece]:
        nonlocal events, blobs
        for piece in pieces:
            yield piece
            if not isinstance(piece, RawEvent):
                blobs += 1
            elif (events := piece.position) == end or not events % REPORT_EVENTS:
                progress("Exporting", min(events, end), end)

    with unfinished_copies.noted(engine, target), closing(transfer.pieces_of(engine)) as pieces:
        _replace(target, encode(provenance, counted(pieces)))
    return Transferred(str(target), engine.log.id, events, blobs)


def _replace(target: Path, lines: Iterable[bytes]) -> None:
    """Write the file in one step, so that a failure halfway leaves whatever was at the path before."""
    with scratch_folder(target) as scratch:
        with private_files.create(scratch / "export") as file:
            file.writelines(lines)
            private_files.flush(file)
        (scratch / "export").replace(target)
    sync(target.parent)
