"""Persistence contracts from a TOML file."""

import os
from pathlib import Path

from mnemolog.api.generated.memory import Memory
from mnemolog.domain import limits
from mnemolog.domain.errors import Invalid, LimitExceeded
from mnemolog.domain.learning.clause_checks import TOML_CHARACTERS, from_toml
from mnemolog.formats.charsets import check_encoding
from mnemolog.formats.source import Source, size_of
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
    """Make a file's contracts the only ones of the handle's agent."""
    if not isinstance(path, str | os.PathLike):
        raise Invalid(f"path must name a file, and not be a {type(path).__name__}.")
    if encoding is not None:
        check_encoding(encoding)
    return memory.contracts.load(_checked_text(Path(path), encoding), reason=reason, idempotency_key=idempotency_key)


def _checked_text(path: Path, encoding: str | None) -> str:
    limits.enforce(path.name, size_of(path), _FILE_BYTES, "bytes", "Check that it is the right file.")
    source = Source(path, encoding)
    try:
        text = "".join(source.chunks())
    except Invalid as error:
        raise Invalid(f"{source.place()}: {error}") from None
    try:
        from_toml(text)
    except (Invalid, LimitExceeded) as error:
        raise type(error)(f"{path.name}: {error}") from None
    return text
