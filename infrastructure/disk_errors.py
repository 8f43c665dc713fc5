"""Reporting what the operating system refuses."""

from collections.abc import Iterator
from contextlib import contextmanager

from mnemolog.domain.errors import Unavailable


@contextmanager
def disk_errors(failure: str) -> Iterator[None]:
    """Turn an `OSError` in the block into `Unavailable`. `failure` begins the message, as in "X can't be read"."""
    try:
        yield
    except OSError as error:
        cause = error.strerror or error
        raise Unavailable(f"{failure} ({cause}). Check the path, the disk's space and permissions.") from error
