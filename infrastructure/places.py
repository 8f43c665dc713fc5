"""Telling a folder from a bucket."""

import os
from pathlib import Path

from mnemolog.domain.errors import Invalid
from mnemolog.infrastructure.bucket import Address, address_of

Location = str | os.PathLike[str]


def place_at(location: object, what: str) -> Path | Address:
    """Return the folder or the bucket that a caller has named. No error repeats a URL, which may hold a password."""
    text = os.fspath(location) if isinstance(location, str | os.PathLike) else None
    if isinstance(text, str) and text.lower().startswith("s3://"):
        return address_of(text, what)
    # A Path makes "s3:/bucket" of a URL, which would quietly become a local folder.
    if not isinstance(text, str) or not text or "\0" in text or "://" in text or text.lower().startswith("s3:"):
        raise Invalid(f"{what} must be a folder's path, or a str such as 's3://bucket/prefix'.")
    return Path(text).expanduser().resolve()
