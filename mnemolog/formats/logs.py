"""Exporting a whole log to a file, and making a store from one."""

import os
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, closing, contextmanager
from pathlib import Path

from msgspec import Struct
from msgspec.structs import replace

from mnemolog.api import transfer
from mnemolog.api.migrating.migrate import by_way_of_a_folder
from mnemolog.api.nodes import is_postgres
from mnemolog.api.store import Store
from mnemolog.api.transfer import Piece
from mnemolog.api.twins import twin
from mnemolog.api.wiring import folder_at, keys_in, wire
from mnemolog.domain.errors import Corrupt, Erased, Invalid, LimitExceeded, Unavailable
from mnemolog.formats import log_file
from mnemolog.formats.log_file import Tally
from mnemolog.formats.source import Source, size_of
from mnemolog.infrastructure import private_files
from mnemolog.infrastructure.log.sealed import Sealed
from mnemolog.infrastructure.staging import staged_folder
from mnemolog.replay.loop import Progress, quiet

_ATTEMPTS = 5
_REPORT_EVENTS = 2000


class Transferred(Struct, frozen=True):
    path: str
    """The file or folder that was made. Empty for a store on PostgreSQL."""
    log_id: str
    events: int
    blobs: int


def export_log(store: Store, path: str | os.PathLike[str], *, progress: Progress = quiet) -> Transferred:
    """Write every tenant's events and blobs to a JSON Lines file, while writers carry on. Keys are left out."""
    target = _file_for(store, path)
    for _ in range(_ATTEMPTS):
        tally, end = Tally(), store._engine.log.end().position
        try:
            with closing(transfer.pieces_of(store._engine)) as pieces, private_files.replacing(target) as file:
                file.writelines(log_file.lines(_reported(pieces, end, progress), tally))
        except Erased:
            continue  # a blob has gone since the snapshot, whose events would name it
        except OSError as error:
            raise Unavailable(
                f"{target} can't be written: {error.strerror}. Check its folder and the space."
            ) from error
        return Transferred(str(target), store._engine.log.id, tally.events, tally.blobs)
    raise Unavailable("Erasures kept overtaking the export. Nothing was kept; try again.")


def import_log(
    path: str | os.PathLike[str], target: str | os.PathLike[str], *, progress: Progress = quiet
) -> Transferred:
    """Make a store from an export, in a new folder or at a URL. It appears there only once it has verified."""
    with by_way_of_a_folder(target, progress) as folder:
        done = _import(_path(path), folder_at(folder, "store"), progress)
    return replace(done, path="") if is_postgres(target) else done


def _import(file: Path, folder: Path, progress: Progress) -> Transferred:
    size, source, tally = size_of(file), Source(file, None), Tally()

    def read() -> Iterator[Piece]:
        for piece in log_file.pieces(source, tally):
            if not tally.events % _REPORT_EVENTS:
                progress("Importing", source.bytes_read, size)
            yield piece

    with staged_folder(folder) as staging, ExitStack() as stack:
        with _located(source):
            pieces = read()
            if not isinstance(first := next(pieces, None), Sealed):
                raise Corrupt("the log's first event is missing. Export the log again.")
            store = stack.enter_context(Store(wire(staging, keys_in(staging), first=first)))
            transfer.append(store._engine, pieces)
        if not (verdict := store.verify(progress=progress)).ok:
            raise Corrupt(f"{file} does not verify, so no store was made. {verdict.problems[0].text}")
        return Transferred(str(folder), store._engine.log.id, tally.events, tally.blobs)


aexport_log = twin(export_log)
aimport_log = twin(import_log)


def _path(path: object) -> Path:
    if not isinstance(path, str | os.PathLike) or not os.fspath(path) or "\0" in str(path) or "://" in str(path):
        raise Invalid("An export is a file. Give its path, such as 'memory.jsonl'.")
    return Path(path).expanduser()


def _file_for(store: Store, path: object) -> Path:
    target = _path(path).resolve()
    if target.exists() and not target.is_file():
        raise Invalid(f"{target} is a folder or a device. Name a file, such as memory.jsonl.")
    if target.is_relative_to(store.path):
        raise Invalid(f"{target} is inside the store, where erasure would not reach it. Name a file elsewhere.")
    return target


def _reported(pieces: Iterable[Piece], end: int, progress: Progress) -> Iterator[Piece]:
    for piece in pieces:
        yield piece
        if isinstance(piece, Sealed) and (piece.position == end or not piece.position % _REPORT_EVENTS):
            progress("Exporting", min(piece.position, end), end)


@contextmanager
def _located(source: Source) -> Iterator[None]:
    try:
        yield
    except (Invalid, Corrupt, LimitExceeded) as error:
        cause = str(error).partition(" Run `mnemolog verify`")[0]  # advice for a store, which this is not yet
        raise type(error)(f"{source.place()}: {cause} No store was made.") from None
