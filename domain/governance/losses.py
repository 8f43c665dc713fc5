"""The owner's decision to go on with a log that has lost its newest events."""

from mnemolog.domain.batch import Batch, Origin
from mnemolog.domain.events import Facts
from mnemolog.domain.governance import epochs


class LossAccepted(Facts, frozen=True):
    """It starts an epoch, as a restore does, because positions that other events once had are about to be reused."""

    TYPE = "log.loss_accepted"
    epoch: int
    kept_position: int  # the log's last event when the loss was accepted
    lost_position: int  # the furthest event that is known to have been lost


def accept(batch: Batch, lost_position: int) -> None:
    facts = LossAccepted(epochs.epoch_of(batch.streams) + 1, batch.first_position - 1, lost_position)
    batch.add(Origin(""), "", epochs.stream_of(batch.streams.id), facts)
