"""Writes one run to a file."""

import os
from pathlib import Path

from mnemolog.api.generated.memory import Memory
from mnemolog.domain.errors import Invalid, Unavailable
from mnemolog.formats.runs import run_file
from mnemolog.formats.runs.redaction import Redact, Redactor
from mnemolog.infrastructure import private_files


def export_run(memory: Memory, name: str, path: str | os.PathLike[str], redact: Redact | None = None) -> None:
    """Write a run, with what it read from memory, to a file that replays anywhere.

    Args:
        memory: A memory that can see the run.
        name: The name or id of the run.
        path: The file to write. An existing file is replaced.
        redact: A function that is given every string, and returns what to write in its place.
    """
    redactor = None if redact is None else Redactor(redact)
    run, steps = memory.runs.dump(name)
    lines = run_file.lines(redactor.run(run), map(redactor.step, steps)) if redactor else run_file.lines(run, steps)
    target = Path(path).expanduser()
    if target.exists() and not target.is_file():
        raise Invalid(f"{target} is a folder or a device. Name a file, such as incident.jsonl.")
    try:
        with private_files.replacing(target.resolve()) as file:
            file.writelines(lines)
    except OSError as error:
        kind = Invalid if isinstance(error, FileNotFoundError | NotADirectoryError | PermissionError) else Unavailable
        raise kind(f"{target} can't be written: {error.strerror}. Check its folder and the free space.") from error
