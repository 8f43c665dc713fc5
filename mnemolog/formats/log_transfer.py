"""Exporting a whole log to a file, and making a store from one."""

import os
from collections.abc import Iterable, Iterator, Sequence
from contextlib import ExitStack, closing, contextmanager
from functools import partial
from pathlib import Path

from msgspec import Struct
from msgspec.structs import replace

from mnemolog.api.generated.store import Store
from mnemolog.domain.errors import Corrupt, Erased, Invalid, LimitExceeded, Unavailable
from mnemolog.domain.governance.seals import current_key
from mnemolog.engine.node_wiring import is_postgres
from mnemolog.engine.twins import twin
from mnemolog.engine.wiring import LOG_FILE, folder_at, key_or_default, keys_in, wire
from mnemolog.formats import log_file
from mnemolog.formats.log_file import Tally
from mnemolog.formats.restore import Receipts, testimony_of
from mnemolog.formats.source import Source, size_of
from mnemolog.infrastructure import private_files
from mnemolog.infrastructure.disk_sync import sync
from mnemolog.infrastructure.log.sealed import Sealed
from mnemolog.infrastructure.staging import scratch_folder, staged_folder
from mnemolog.operations.erasure.erasure_receipts import Erasure
from mnemolog.operations.migration.store_migration import by_way_of_a_folder
from mnemolog.operations.restore import reapplication
from mnemolog.operations.restore.later_history import Later, Testimony
from mnemolog.operations.storage import transfer, unfinished_copies
from mnemolog.operations.storage.transfer import Piece
from mnemolog.replay.loop import Progress, quiet

_ATTEMPTS = 5
_REPORT_EVENTS = 2000


class Transferred(Struct, frozen=True):
    path: str
    """The file or folder that was made. Empty for a store on PostgreSQL."""
    log_id: str
    events: int
    blobs: int
    erasures: tuple[Erasure, ...] = ()
    """For an import, new receipts for what was erased again."""
    suspended: tuple[str, ...] = ()
    """For an import, the ids of the grants that were suspended, because they may have been revoked."""
    warnings: tuple[str, ...] = ()
    """What an import could not know, and what is left for the operator to do."""


def export_log(store: Store, path: str | os.PathLike[str], *, progress: Progress = quiet) -> Transferred:
    """Write every tenant's events and blobs to a JSON Lines file, while writers carry on. It holds no private key."""
    target = _file_for(store, path)
    store.engine.expiry.sweep_all()
    folder = "" if store.engine.node else str(store.path).encode(errors="replace").decode()
    for _ in range(_ATTEMPTS):
        tally, end = Tally(), store.engine.log.end().position
        header = log_file.Header(log_file.VERSION, store.public_key(), folder)
        try:
            with unfinished_copies.noted(store.engine, target), closing(transfer.pieces_of(store.engine)) as pieces:
                _replace(target, log_file.lines(header, _reported(pieces, end, progress), tally))
        except Erased:
            continue  # a blob has gone since the snapshot, whose events would name it
        except OSError as error:
            raise Unavailable(
                f"{target} can't be written: {error.strerror}. Check its folder and the space."
            ) from error
        return Transferred(str(target), store.engine.log.id, tally.events, tally.blobs)
    raise Unavailable("Erasures kept overtaking the export. Nothing was kept; try again.")


def import_log(
    path: str | os.PathLike[str],
    target: str | os.PathLike[str],
    *,
    receipts: Receipts | Iterable[Receipts] = (),
    without_receipts: bool = False,
    trust: Sequence[str] = (),
    progress: Progress = quiet,
) -> Transferred:
    """Make a store from an export, in a new folder or at a URL. It appears there only once it has verified.

    An export is a copy from the past, so `receipts`, `without_receipts` and `trust` are as for `restore`. If neither
    of the first two is given and the exported store is still in its folder, that store says what happened since. If
    there is nothing to apply again and no token to suspend, the new store is an exact copy.
    """
    with ExitStack() as opened:
        testimony = testimony_of(receipts, trust, without_receipts, opened)
        with by_way_of_a_folder(target, None, progress) as folder:
            done = _import(_path(path), folder_at(folder, "store"), testimony, progress)
    return replace(done, path="") if is_postgres(target) else done


def _import(file: Path, folder: Path, testimony: Testimony, progress: Progress) -> Transferred:
    size, source, tally = size_of(file), Source(file, None), Tally()

    def reported(pieces: Iterable[Piece]) -> Iterator[Piece]:
        for piece in pieces:
            if not tally.events % _REPORT_EVENTS:
                progress("Importing", source.bytes_read, size)
            yield piece

    keys = partial(keys_in, signing_key=key_or_default(None))
    with staged_folder(folder) as staging, ExitStack() as stack:
        with _located(source):
            header, pieces = log_file.read(source, tally)
            if not isinstance(first := next(pieces, None), Sealed):
                raise Corrupt("the log's first event is missing. Export the log again.")
            store = stack.enter_context(Store(wire(staging, keys(staging), first=first)))
            transfer.append(store.engine, reported(pieces))
        if not (verdict := store.verify(progress=progress)).ok:
            raise Corrupt(f"{file} does not verify, so no store was made. {verdict.problems[0].text}")
        log = store.engine.log
        key, made = header.key or current_key(log), Transferred(str(folder), log.id, tally.events, tally.blobs)
        later = Later(log, key, _with_source(testimony, header))
        if not reapplication.is_needed(store.engine, later):
            return replace(made, warnings=tuple(reapplication.warnings_about(later, 0)))
        done = reapplication.reapply(store, key, later, progress)
        return replace(made, erasures=done.erasures, suspended=done.suspended, warnings=done.warnings)


def _with_source(testimony: Testimony, header: log_file.Header) -> Testimony:
    """If the caller has said nothing, ask the store that was exported. An export of the first release names none."""
    if testimony.witnesses or testimony.without_receipts:
        return testimony
    if header.source is None:
        return testimony._replace(without_receipts=True)
    is_there = bool(header.source) and os.path.isfile(Path(header.source) / LOG_FILE)  # noqa: PTH113 - it never raises
    return testimony._replace(source=Path(header.source)) if is_there else testimony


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


def _replace(target: Path, lines: Iterable[bytes]) -> None:
    """A failure halfway leaves whatever was at the path before."""
    with scratch_folder(target) as scratch:
        with private_files.create(scratch / "export") as file:
            file.writelines(lines)
            private_files.flush(file)
        (scratch / "export").replace(target)
    sync(target.parent)


@contextmanager
def _located(source: Source) -> Iterator[None]:
    try:
        yield
    except (Invalid, Corrupt, LimitExceeded) as error:
        cause = str(error).partition(" Run `mnemolog verify`")[0]  # advice for a store, which this is not yet
        raise type(error)(f"{source.place()}: {cause} No store was made.") from None
