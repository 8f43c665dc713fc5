"""Telling a folder that has lost its log from one that never had any. A fresh log in the first would hide the loss."""

from pathlib import Path

from mnemolog.infrastructure.log.end_mark import END_FILE

_BLOB = f"blobs/{'[0-9a-f]' * 24}/{'[0-9a-f]' * 64}"


def has_had_events(log: Path) -> bool:
    """Whether any file beside a log could only have been made after the log was."""
    folder = log.parent
    if (folder / END_FILE).exists() or any(folder.glob("derived/*.sqlite")) or any(folder.glob(_BLOB)):
        return True
    # The WAL is looked at first: a process that is creating the log writes the main file's header before it.
    return not is_empty(Path(f"{log}-wal")) and is_empty(log)


def is_empty(file: Path) -> bool:
    try:
        return file.stat().st_size == 0
    except FileNotFoundError:
        return True
