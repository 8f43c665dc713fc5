"""Persistence contracts from a TOML file."""

import os
from pathlib import Path

from mnemolog.api.generated.memory import Memory
from mnemolog.domain import limits
from mnemolog.domain.errors import Invalid
from mnemolog.domain.learning.clause_checks import TOML_CHARACTERS, from_toml
from mnemolog.formats.source import Source, located, size_of
from mnemolog.operations.contracts.commands import Contract

_FILE_BYTES = 4 * TOML_CHARACTERS


def load_contracts(
    memory: Memory,
    path: str | os.PathLike[str],
    *,
    encoding: str | None = None,
    reason: str | None = None,
    idempotency_key: str | None = None,
) -> list[Contract]:
    """Replace all the contracts of an agent with those in a TOML file, and return them.

    Args:
        memory: The memory of the agent.
        path: The file, which has the tables `[kinds]` and `[categories]`.
        encoding: The encoding of the file. By default it is detected.
        reason: Why the contracts change. It is kept in the log.
        idempotency_key: A name for this call. Repeating the call with the same key changes nothing.
    """
    if not isinstance(path, str | os.PathLike):
        raise Invalid(f"path must name a file, and not be a {type(path).__name__}.")
    source = Source(Path(path), encoding)
    limits.enforce(source.path.name, size_of(source.path), _FILE_BYTES, "bytes", "Check that it is the right file.")
    text = source.text()
    with located(source.path.name):
        from_toml(text)  # only so that an error names the file
    return memory.contracts.load(text, reason=reason, idempotency_key=idempotency_key)
