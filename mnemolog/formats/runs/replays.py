"""Replays a run file without a store."""

import os
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from typing import NamedTuple

import mnemolog
from mnemolog.api.generated.memory import Memory
from mnemolog.api.generated.run import Run
from mnemolog.domain.errors import Invalid
from mnemolog.domain.owners import NO_FIELD
from mnemolog.formats.runs.imports import import_runs


class Replay(NamedTuple):
    run: Run
    memory: Memory
    """Give this to the agent. Its calls are answered from the recording."""


@contextmanager
def replay_file(path: str | os.PathLike[str], *children: str | os.PathLike[str]) -> Iterator[Replay]:
    """Replay a file's run in a temporary store, and give the run and its memory.

    Args:
        path: A file that holds one run.
        *children: The files of any runs that it started.
    """
    with tempfile.TemporaryDirectory(prefix="mnemolog-") as folder, mnemolog.open(folder, embedder=None) as store:
        memory = store.memory()
        names = import_runs(memory, path, user_field=NO_FIELD).added
        if len(names) != 1:
            raise Invalid(f"{path} holds {len(names)} runs. Import it, and replay one of them by its name.")
        for child in children:
            import_runs(memory, child, user_field=NO_FIELD)
        with memory.replay(names[0]) as run:
            yield Replay(run, memory)
