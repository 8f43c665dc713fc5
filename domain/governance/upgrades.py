"""Shutting earlier releases out of a shared log that one of them began.

A log's first event gives its format and never changes. A file has a header that can be raised instead. On PostgreSQL a
node has only the right to append, so it appends an event that earlier releases don't know, and they stop at it.
"""

from hashlib import sha256

from mnemolog.domain.batch import Batch, Origin
from mnemolog.domain.events import FORMAT_VERSION, Facts


class LogUpgraded(Facts, frozen=True):
    TYPE = "log.upgraded"
    format: int


def announce(batch: Batch) -> None:
    """Record the present format, unless the log already has."""
    stream = sha256(f"formats of {batch.streams.id}".encode()).hexdigest()[:24]
    head = batch.streams.head(stream)
    if head is None or head.envelope.facts.format < FORMAT_VERSION:
        batch.add(Origin(""), "", stream, LogUpgraded(FORMAT_VERSION))
