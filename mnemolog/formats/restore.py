"""`mnemolog.restore`, and reading receipts from files."""

import os
from collections.abc import Iterable, Iterator, Sequence
from contextlib import ExitStack, closing
from pathlib import Path

import msgspec

from mnemolog.api.generated.store import Store
from mnemolog.domain.errors import Invalid
from mnemolog.domain.times import Clock
from mnemolog.domain.values import check_flag
from mnemolog.engine.node_wiring import is_postgres
from mnemolog.engine.twins import twin
from mnemolog.engine.wiring import LOG_FILE, OpenOptions
from mnemolog.formats.json_text import Cursor
from mnemolog.formats.source import BAD_INPUT, Source, located, size_of
from mnemolog.operations.erasure.erasure_receipts import Erasure
from mnemolog.operations.governance.governance_receipts import GovernanceReceipt
from mnemolog.operations.governance.holds import Hold
from mnemolog.operations.restore.backup_restore import Restored, restore_from
from mnemolog.operations.restore.later_history import Testimony, Witness
from mnemolog.operations.storage.startup import open_engine
from mnemolog.replay.loop import Progress, quiet

Receipts = Erasure | GovernanceReceipt | Hold | Store | str | os.PathLike[str]


def restore(
    backup: str | os.PathLike[str],
    target: str | os.PathLike[str],
    *,
    receipts: Receipts | Iterable[Receipts] = (),
    without_receipts: bool = False,
    trust: Sequence[str] = (),
    signing_key: bytes | str | None = None,
    clock: Clock | None = None,
    progress: Progress = quiet,
) -> Restored:
    """Make a store from a backup, and apply again the governance that came after the backup.

    Unless a whole surviving store shows that no other token was revoked, all of the backup's tokens are suspended.

    Args:
        backup: The folder that `store.backup` made.
        target: A new or empty folder, or a postgresql:// URL.
        receipts: What happened since the backup. It takes a surviving store, open or as its path or URL, and the
            receipts of erasures, revocations, holds and policy, as objects, JSON files or folders of such files.
        without_receipts: Restore even if nothing says what happened, so that whatever was erased since comes back.
        trust: The public keys that the store began to sign with after the backup.
        signing_key: An Ed25519 private key in PEM, as for `open`. Without a key from here or from the backup, the
            restored store makes a new one.
        clock: A function that returns the time as an aware datetime, as for `open`.
        progress: A function that is called with the task, how much of it is done, and how much there is.

    Raises:
        Invalid: A receipt is false, or nothing says what happened since the backup.
        Corrupt: The backup is damaged.
    """
    with ExitStack() as opened:
        testimony = testimony_of(receipts, trust, without_receipts, opened)
        return restore_from(backup, target, testimony, OpenOptions(clock=clock, signing_key=signing_key), progress)


arestore = twin(restore)


def testimony_of(receipts: object, trust: object, without_receipts: object, opened: ExitStack) -> Testimony:
    """Check a caller's arguments, and read the files that they name. A store at a URL stays open in `opened`."""
    if not isinstance(trust, list | tuple) or not all(isinstance(key, str) for key in trust):
        raise Invalid("trust must be a list of public keys, each as a receipt's .key gives it.")
    may_be_untold = check_flag(without_receipts, "without_receipts")
    given = receipts if isinstance(receipts, Iterable) and not isinstance(receipts, str) else [receipts]
    return Testimony([found for one in given for found in _witnesses(one, opened)], trust, may_be_untold)


def _witnesses(given: object, opened: ExitStack) -> Sequence[Witness]:
    if is_postgres(given):
        return [opened.enter_context(closing(open_engine(str(given), OpenOptions(create=False))))]
    if isinstance(given, Hold):
        return [given.receipt]
    if isinstance(given, Store):
        return [given.engine]
    if isinstance(given, Erasure | GovernanceReceipt):
        return [given]
    if not isinstance(given, str | os.PathLike) or not os.fspath(given):
        raise Invalid("Each of receipts must be a receipt, a store, or the path of a store or of a receipt's file.")
    path = Path(given).expanduser()
    if (path / LOG_FILE).is_file():
        return [path.resolve()]
    files = sorted(_receipt_files(path)) if path.is_dir() else [path]
    if not files:
        raise Invalid(f"{path} is not a store, and holds no .json or .jsonl file. Check the path.")
    return [receipt for file in files for receipt in _read(file)]


def _receipt_files(folder: Path) -> Iterator[Path]:
    found = (path for path in folder.rglob("*") if path.suffix.lower() in (".json", ".jsonl"))
    return (path for path in found if path.is_file() and not path.name.startswith("."))


def _read(path: Path) -> list[Erasure | GovernanceReceipt]:
    """Read a file that holds one receipt, an array of them, or one after another."""
    size_of(path)  # it raises if the file is missing or unreadable
    source = Source(path)
    cursor, found = Cursor(source), []
    with located(source.place, BAD_INPUT):
        if not cursor.peek():
            raise Invalid("the file is empty. Save the receipt again.")
        while start := cursor.peek():
            found += [_receipt(cursor.value()) for _ in (cursor.elements() if start == "[" else [1])]
    return found


def _receipt(value: object) -> Erasure | GovernanceReceipt:
    """With --json, the commands `hold`, `release` and `revoke` print their receipt inside a larger object."""
    value = value.get("receipt", value) if isinstance(value, dict) else value
    try:
        text = msgspec.json.encode(value)  # encoding refuses lone surrogates
        if isinstance(value, dict) and "change" in value:
            return msgspec.json.decode(text, type=GovernanceReceipt)
        return msgspec.json.decode(text, type=Erasure)
    except (msgspec.DecodeError, UnicodeError, RecursionError) as error:
        raise Invalid(f"this is not a receipt ({error}). Give what `mnemolog receipts --json` printed.") from None
