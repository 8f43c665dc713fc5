"""Taking a backup beside writers, and reading one back."""

import os
from contextlib import closing, suppress
from datetime import datetime
from hashlib import file_digest
from pathlib import Path

import msgspec
from msgspec import Struct

from mnemolog.domain import limits
from mnemolog.domain.errors import Corrupt, Erased, Invalid, NotFound, Unavailable
from mnemolog.domain.governance.epochs import epoch_of
from mnemolog.domain.ports import Log
from mnemolog.domain.times import to_datetime
from mnemolog.engine.engine import Engine
from mnemolog.engine.handle import Handle
from mnemolog.engine.table import operation
from mnemolog.engine.wiring import KEYS, LOG_FILE, MANIFEST, folder_at, keys_in, open_log
from mnemolog.infrastructure import private_files
from mnemolog.infrastructure.staging import UNFINISHED, staged_folder
from mnemolog.operations.seals import signers
from mnemolog.operations.storage import transfer, unfinished_copies
from mnemolog.replay.loop import Progress, quiet

# It differs from a store's name for its log, because opening a backup as a store would undo all later erasures.
_LOG_COPY = "log.backup"
_ATTEMPTS = 5
_MANIFEST_BYTES = 2**20


class Backup(Struct, frozen=True):
    """What a backup holds. It is also the content of its `backup.json`."""

    log_id: str
    epoch: int
    position: int
    blobs: int
    taken_at: datetime
    key: str
    """The public half of the signing key."""
    holds_key: bool
    """Whether the private half is in the backup. It is only if that was asked for."""
    log_sha256: str


@operation("store.backup", "inspect")
def take_backup(
    handle: Handle, /, folder: str | os.PathLike[str], *, include_key: bool = False, progress: Progress = quiet
) -> Backup:
    """Copy the log and the blobs to a new folder, while writers carry on. `mnemolog.restore` makes a store from it.

    Args:
        folder: A new or empty folder for the backup, outside the store.
        include_key: Also copy the private signing key. Whoever has that key can forge seals and receipts.
        progress: A function that is called with the task, how much of it is done, and how much there is.

    Raises:
        Conflict: The folder holds other files.
        Corrupt: The log is damaged, or has failed a verification.
    """
    engine = handle.engine
    with suppress(Unavailable):  # the failure has been logged, and a store in trouble needs its backup most
        engine.expiry.sweep_all()
    target = folder_at(folder, "backup")
    if include_key and engine.keys.is_supplied:
        raise Invalid("This store's signing key is supplied by its operator, and is never copied. Leave the key out.")
    engine.log.require_sound("No backup was made")
    if target.is_relative_to(engine.folder):
        raise Invalid(f"{target} is inside the store, where erasure would not reach it. Name a folder elsewhere.")
    for _ in range(_ATTEMPTS):
        try:
            with unfinished_copies.noted(engine, target), staged_folder(target) as staging:
                backup = _copy(engine, staging, include_key, progress)
                private_files.write(staging / MANIFEST, msgspec.json.format(msgspec.json.encode(backup)) + b"\n")
            return backup
        except (Erased, _KeyChanged):
            continue
    raise Unavailable("Erasures or key changes kept overtaking the backup. Nothing was kept; try again.")


def unpack(folder: Path, staging: Path) -> Backup:
    """Copy a backup's files into a new store's folder, and check them against the backup's manifest."""
    backup = read_manifest(folder)
    try:
        private_files.copy(folder / _LOG_COPY, staging / LOG_FILE)
        if backup.holds_key:
            _copy_keys(folder, staging)
    except FileNotFoundError as error:
        raise Corrupt(f"The backup is incomplete: {error.filename} is missing. Use another backup.") from None
    if _sha256(staging / LOG_FILE) != backup.log_sha256:
        raise Corrupt(f"{folder / _LOG_COPY} has changed since the backup was taken. Use another backup.")
    if backup.holds_key and not keys_in(staging).holds(backup.key):
        raise Corrupt(f"{folder / KEYS} does not hold the key that was backed up. Use another backup.")
    if (folder / "blobs").is_dir():
        _copy_folder(folder / "blobs", staging / "blobs")
    return backup


def read_manifest(folder: Path) -> Backup:
    try:
        if (folder / UNFINISHED).exists():
            raise Invalid(f"{folder} was never finished. Use another backup.")
        size = (folder / MANIFEST).stat().st_size
        limits.enforce(str(folder / MANIFEST), size, _MANIFEST_BYTES, "bytes", "Use another backup.")
        return msgspec.json.decode((folder / MANIFEST).read_bytes(), type=Backup)
    except (FileNotFoundError, NotADirectoryError):
        raise NotFound(f"There is no backup in {folder}. Name a folder that `mnemolog backup` made.") from None
    except OSError as error:
        raise Unavailable(f"{folder} can't be read ({error.strerror}). Check its permissions.") from error
    except (msgspec.DecodeError, UnicodeError, RecursionError) as error:
        raise Corrupt(f"{folder / MANIFEST} is damaged ({error}). Use another backup.") from None


class _KeyChanged(Exception):
    """The snapshot of the log may name another key than the one that was copied."""


def _copy(engine: Engine, staging: Path, include_key: bool, progress: Progress) -> Backup:
    if include_key:
        engine.keys.public()  # it makes a key if that is lost, and refuses on a node that lacks the log's
    # A store that has never signed gets its key now: a restore must know whom to believe.
    key, now = signers.public_key(engine), to_datetime(engine.log.now())
    engine.log.copy_to(staging / _LOG_COPY)
    if include_key:
        _copy_keys(engine.folder, staging)
    holds_key = keys_in(staging).holds(key)
    if signers.public_key(engine) != key or holds_key != include_key:
        raise _KeyChanged
    with closing(open_log(staging / _LOG_COPY)) as log:
        end, epoch = log.end().position, epoch_of(log)
        blobs = _copy_blobs(engine, log, staging / "blobs", progress)
        if problems := log.check(lambda events, _: progress("Checking", events[-1].envelope.position, end))[1]:
            raise Corrupt(f"No backup was made, because the log is damaged. {problems[0].text}")
    return Backup(log.id, epoch, end, blobs, now, key, holds_key, _sha256(staging / _LOG_COPY))


def _copy_blobs(engine: Engine, snapshot: Log, folder: Path, progress: Progress) -> int:
    """Copy the blobs that the snapshot names. Raise `Erased` if one has been erased since the snapshot was taken."""
    end, copied = snapshot.end().position, 0
    private_files.make_folder(folder)
    for name, event in transfer.named_blobs(snapshot):
        path = folder.joinpath(*name)
        private_files.make_folder(path.parent)
        with private_files.create(path) as file:
            file.writelines(transfer.chunks_of(engine, event))
        copied += 1
        progress("Copying artifacts", event.envelope.position, end)
    return copied


def _copy_keys(source: Path, target: Path) -> None:
    private_files.make_folder(target / KEYS)
    for path in (source / KEYS).glob("*.pem"):
        with suppress(FileNotFoundError):  # a rotation has moved it; the caller checks for the key that it needs
            private_files.copy(path, target / KEYS / path.name)


def _copy_folder(source: Path, target: Path) -> None:
    private_files.make_folder(target)
    for path in source.iterdir():
        if path.is_dir():
            _copy_folder(path, target / path.name)
        else:
            private_files.copy(path, target / path.name)


def _sha256(path: Path) -> str:
    with path.open("rb") as file:
        return file_digest(file, "sha256").hexdigest()
