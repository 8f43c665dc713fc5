"""Where the demo keeps its store. It replaces only a store that it made, and that nobody has written to since."""

from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import mnemolog
from mnemolog.cli.folders import in_use, remove_store
from mnemolog.infrastructure import private_files

_DEFAULT = "mnemolog-demo"
_MARK = "made-by-demo"
_MOST_FOLDERS = 100


@contextmanager
def demo_folder(asked: str | None) -> Iterator[Path]:
    """Give a folder with no store in it. MNEMOLOG_STORE is not consulted: it names someone's real memory."""
    if asked and "://" in asked:
        raise mnemolog.Invalid("The demo keeps its store in a folder. Give --store a path.")
    names = [asked] if asked else [_DEFAULT, *(f"{_DEFAULT}-{number}" for number in range(2, _MOST_FOLDERS))]
    folder = next(filter(_is_free, (Path(name).expanduser() for name in names)), None)
    if folder is None:
        raise mnemolog.Conflict(
            f"{names[0]} is in use, or holds something that the demo didn't make. Give --store a new folder."
        )
    remove_store(folder)
    (folder / _MARK).unlink(missing_ok=True)
    try:
        yield folder
    finally:
        with suppress(mnemolog.Error):  # a bad file leaves no store to mark
            private_files.write(folder / _MARK, _fingerprint(folder).encode())


def _is_free(folder: Path) -> bool:
    try:
        if not folder.exists() or not any(folder.iterdir()):
            return True
        return (folder / _MARK).read_text("utf-8") == _fingerprint(folder) and not in_use(folder)
    except (mnemolog.Error, OSError, UnicodeError):
        return False


def _fingerprint(folder: Path) -> str:
    """Return a hash that changes with any write, but not with a read."""
    with mnemolog.open(folder, embedder=None, create=False) as store:
        return store.digest()
