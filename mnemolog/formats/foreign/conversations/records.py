"""The objects of a file that holds them one after another, or in one list."""

from collections.abc import Iterator
from itertools import islice

from mnemolog.formats.foreign.conversations.reader import Fields, File, shaped
from mnemolog.formats.json_text import Cursor

_OPENING_RECORDS = 200


def records(file: File) -> Iterator[Fields]:
    cursor = Cursor(file)
    for _ in cursor.entries():
        yield shaped(cursor.value(), dict, "the entry")


def opening_records(file: File) -> Iterator[Fields]:
    """Yield the first records, for detecting the format. It stops at a plain message or conversation."""
    for record in islice(records(file), _OPENING_RECORDS):
        if any(key.lower() in ("role", "messages") for key in record):
            return
        yield record
