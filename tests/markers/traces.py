"""Finding markers in bytes, files and results. It uses none of Mnemolog's decoders, so it can't share their faults."""

import base64
import binascii
import json
import re
import sqlite3
import zlib
from collections import defaultdict
from contextlib import closing, suppress
from functools import cache

import duckdb

from tests.markers.writers import MARKER

_BASE64 = re.compile(rb"[A-Za-z0-9+/_-]{11,}")
_COMPRESSED = re.compile(rb"\x1f\x8b\x08|\x78[\x01\x5e\x9c\xda]")
_DELTA = re.compile(r'"(content|text|delta|arguments|partial_json)\\*": ?\\*"([^"\\]*)')
_LAYERS = 3
_SALT_BYTES = 16
_BODIES = (
    "SELECT stream, version, topic, body FROM events JOIN bodies USING (position) WHERE body NOTNULL ORDER BY position"
)


@cache
def in_bytes(data, layers=_LAYERS):
    """MessagePack and pickle keep a string's bytes together, so a search of the bytes reads both."""
    text = data.replace(b"\0", b"").decode("latin-1")  # without its zeros, UTF-16 is ASCII
    found = set(MARKER.findall(text.lower())) | _in_deltas(text)
    for inner in _unpacked(data) if layers else ():
        found |= in_bytes(inner, layers - 1)
    return frozenset(found)


def in_value(value):
    return in_bytes(repr(value).encode())


def in_files(folder):
    """The markers in the bytes of any file, and in the decoded values of any database or Parquet file."""
    found = set().union(*by_event_type(folder).values())
    for file in filter(lambda path: path.is_file(), folder.rglob("*")):
        data = file.read_bytes()
        found |= set(MARKER.findall(f"{file.name} {data.decode('latin-1')}"))
        if data.startswith(b"SQLite format 3"):
            found.update(*map(in_bytes, _database_values(file)))
        elif data.startswith(b"PAR1"):
            found |= in_value(duckdb.execute("SELECT * FROM read_parquet(?)", [str(file)]).fetchall())
        elif not file.name.endswith(("-wal", "-shm")):
            found |= in_bytes(data)
    return found


def by_event_type(folder):
    """For each type of event, the markers that its bodies hold."""
    found = defaultdict(set)
    values = {}
    with _opened(folder / "log.sqlite") as db:
        for stream, version, topic, body in db.execute(_BODIES):
            kind = topic.partition("/")[0]
            found[kind] |= in_bytes(body)
            if kind.startswith("step."):
                values[stream, version] = _step_value(json.loads(body[_SALT_BYTES:]).get("value") or [], stream, values)
                found[kind] |= in_bytes(values[stream, version])
    return found


def _step_value(pieces, stream, earlier):
    """A step's value is stored as literal pieces, and ranges of the bytes of earlier values."""
    return b"".join(
        piece.encode() if isinstance(piece, str) else earlier.get((stream, piece[0]), b"")[piece[1] : piece[2]]
        for piece in pieces
    )


def _opened(file):
    return closing(sqlite3.connect(f"{file.as_uri()}?mode=ro", uri=True))


def _database_values(file):
    """A keyword index shortens each word by what it shares with the one before, so its words are listed too."""
    values = set()
    with _opened(file) as db:
        for name, definition in db.execute("SELECT name, sql FROM sqlite_master WHERE type = 'table'").fetchall():
            if "using fts5(" in definition.lower():
                db.execute(f"CREATE VIRTUAL TABLE temp.{name}_words USING fts5vocab(main, {name}, row)")
                values.update(term for (term,) in db.execute(f"SELECT term FROM temp.{name}_words"))
            elif "virtual" not in definition.lower():
                values.update(value for row in db.execute(f'SELECT * FROM "{name}"') for value in row)
    return [v.encode() if isinstance(v, str) else v for v in values if isinstance(v, str | bytes) and len(v) >= 8]


def _unpacked(data):
    for run in set(_BASE64.findall(data)):
        with suppress(binascii.Error):
            yield base64.urlsafe_b64decode(run + b"==")
    for header in _COMPRESSED.finditer(data):
        with suppress(zlib.error):
            yield zlib.decompressobj(wbits=47).decompress(data[header.start() :])


def _in_deltas(text):
    """Join the values of each field in which a stream delivers text, and the strings of each list."""
    joined = defaultdict(str)
    for name, delta in _DELTA.findall(text):
        joined[name] += delta
    return set(MARKER.findall(json.dumps([*joined.values(), re.sub(r"""\\*["'], ?\\*["']""", "", text)])))
