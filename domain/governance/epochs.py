"""A restore, or an accepted loss of events, starts a new epoch.

From there on, the log may differ from one that had the same id. Epochs have a stream of their own, because the
head of the log's own stream must stay the list of open erasures.
"""

from hashlib import sha256
from typing import Literal

from mnemolog.domain.batch import Batch, Origin
from mnemolog.domain.events import Facts
from mnemolog.domain.ports import Streams

Told = Literal["store", "receipts", "nothing"]


class LogRestored(Facts, frozen=True):
    TYPE = "log.restored"
    epoch: int
    restored_position: int  # the backup's last event
    told: Told | None = None  # what it knew of the time since the backup. The first release didn't record this.


class LossAccepted(Facts, frozen=True):
    """The owner has decided to go on with a log that lost its newest events, whose positions will be used again."""

    TYPE = "log.loss_accepted"
    epoch: int
    kept_position: int  # the log's last event when the loss was accepted
    lost_position: int  # the furthest event that is known to have been lost


EVENT_TYPES: tuple[type[Facts], ...] = (LogRestored, LossAccepted)


def stream_of(log_id: str) -> str:
    return sha256(f"epochs of {log_id}".encode()).hexdigest()[: len(log_id)]


def epoch_of(streams: Streams) -> int:
    """Return the log's epoch, which is 0 if it has never been restored and has never accepted a loss."""
    head = streams.head(stream_of(streams.id))
    return head.envelope.facts.epoch if head else 0


def begin(batch: Batch, told: Told, after_epoch: int = 0) -> None:
    """Record a restore. Its epoch is past `after_epoch`, the latest that another copy is known to have reached."""
    epoch = max(epoch_of(batch.streams), after_epoch) + 1
    batch.add(Origin(""), "", stream_of(batch.streams.id), LogRestored(epoch, batch.first_position - 1, told))


def accept_loss(batch: Batch, lost_position: int) -> None:
    facts = LossAccepted(epoch_of(batch.streams) + 1, batch.first_position - 1, lost_position)
    batch.add(Origin(""), "", stream_of(batch.streams.id), facts)
