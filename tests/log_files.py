"""Reaching into a log's file behind the store's back."""

import apsw

from mnemolog.infrastructure import page_checksums


def connect(file):
    """A connection whose writes get valid page checksums, as those of someone who tampers with care would."""
    return apsw.Connection(str(file), vfs=page_checksums.vfs())
