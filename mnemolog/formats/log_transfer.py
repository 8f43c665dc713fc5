"""`mnemolog.export_log` and `mnemolog.import_log`, which move a whole log through one JSON Lines file."""

import os
from collections.abc import Iterable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from pathlib import Path

from mnemolog.api.generated.store import Store
from mnemolog.domain.errors import Corrupt, Invalid, LimitExceeded
from mnemolog.engine.twins import twin
from mnemolog.formats import log_file
from mnemolog.formats.restore import Receipts, testimony_of
from mnemolog.formats.source import Source, size_of
from mnemolog.infrastructure.private_files import file_at
from mnemolog.operations.restore.log_import import import_from
from mnemolog.operations.storage.log_export import export_to
from mnemolog.operations.storage.transfer import REPORT_EVENTS, Piece, Provenance, Transferred
from mnemolog.replay.loop import Progress, quiet


def export_log(store: Store, path: str | os.PathLike[str], *, progress: Progress = quiet) -> Transferred:
    """Write every tenant's events and blobs to a JSON Lines file, while writers carry on. It holds no private key.

    Args:
        store: The open store to export.
        path: The file to write, outside the store's folder. A file that is there is replaced once the export is whole.
        progress: A function that is called with the task, how much of it is done, and how much there is.

    Raises:
        Corrupt: The log is damaged, or has failed a verification.
    """
    return export_to(store.engine, file_at(path, "An export", "memory.jsonl").resolve(), log_file.lines, progress)


def import_log(
    path: str | os.PathLike[str],
    target: str | os.PathLike[str],
    *,
    receipts: Receipts | Iterable[Receipts] = (),
    without_receipts: bool = False,
    trust: Sequence[str] = (),
    progress: Progress = quiet,
) -> Transferred:
    """Make a store from an export. The store appears at its target only once it has verified.

    An export is a copy from the past, so the governance that came after it is applied again, as in `restore`. If there
    is nothing to apply again and no token to suspend, the new store is an exact copy.

    Args:
        path: The file that `export_log` wrote.
        target: A new or empty folder, or a postgresql:// URL.
        receipts: What happened since the export, as `restore` takes it. If neither this nor `without_receipts` is
            given, and the exported store is still in its folder, that store is asked.
        without_receipts: Import even if nothing says what happened, so that whatever was erased since comes back.
        trust: The public keys that the store began to sign with after the export.
        progress: A function that is called with the task, how much of it is done, and how much there is.

    Raises:
        Invalid: The file is not an export, a receipt is false, or nothing says what happened since.
        Corrupt: The file has been changed or cut off.
    """
    with ExitStack() as opened:
        testimony = testimony_of(receipts, trust, without_receipts, opened)
        file = file_at(path, "An export", "memory.jsonl")
        return import_from(_read(file, size_of(file), progress), file, target, testimony, progress)


aexport_log = twin(export_log)
aimport_log = twin(import_log)


@contextmanager
def _read(file: Path, size: int, progress: Progress) -> Iterator[tuple[Provenance, Iterator[Piece]]]:
    source = Source(file)

    def reported(pieces: Iterable[Piece]) -> Iterator[Piece]:
        for count, piece in enumerate(pieces, 1):
            if not count % REPORT_EVENTS:
                progress("Importing", source.bytes_read, size)
            yield piece

    try:
        provenance, pieces = log_file.read(source)
        yield provenance, reported(pieces)
    except (Invalid, Corrupt, LimitExceeded) as error:
        cause = str(error).partition(" Run `mnemolog verify`")[0]  # that advice is for a store, and there is none yet
        raise type(error)(f"{source.place()}: {cause} No store was made.") from None
