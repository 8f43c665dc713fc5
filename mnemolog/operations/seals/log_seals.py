"""Making and listing the seals of a log."""

from mnemolog.domain.batch import Batch
from mnemolog.domain.errors import Corrupt
from mnemolog.domain.governance import epochs, seals
from mnemolog.domain.governance.seals import LogSealed
from mnemolog.domain.merkle import Frontier
from mnemolog.domain.ports import Streams
from mnemolog.engine.handle import Handle
from mnemolog.engine.table import operation
from mnemolog.infrastructure.keys import Keys
from mnemolog.operations.seals import notes, signers
from mnemolog.operations.seals.notes import Seal


@operation("store.seal", "inspect")
def seal_log(handle: Handle, /, *, idempotency_key: str | None = None) -> Seal:
    """Sync the log and sign its root. If nothing has been written since the last seal, that seal is returned.

    Args:
        idempotency_key: A key that makes the call safe to repeat. A second call with it returns the first one's result.

    Raises:
        Corrupt: The log is known to be damaged, or has failed a verification.
    """
    log, keys = handle.log, handle.engine.keys
    claim = seals.claim_of(log, idempotency_key)
    log.require_sound("No seal was made")
    signers.prepare(handle.engine)
    tree, earlier = _GrowingTree(log), []
    tree.reach(log, log.end().position)  # this does most of the work, without keeping writers waiting

    def command(batch: Batch) -> None:
        earlier.append(seals.seal(batch, claim, lambda end: tree.signed(batch.streams, end, keys, claim)))

    # A durable write also syncs the receipts before it, so no seal is given out for events that a power cut can take.
    events = log.write(command)
    return notes.seal_of(log.id, earlier[-1] or events[-1])


@operation("store.seals", "inspect")
def list_seals(handle: Handle, /) -> list[Seal]:
    """List the seals that the log records, oldest first. Only a copy that is kept elsewhere is evidence."""
    return [notes.seal_of(handle.log.id, event) for event in seals.history(handle.log, LogSealed)]


class _GrowingTree:
    """The log's Merkle tree. It goes on from the frontier in the last seal, so only newer events are read."""

    def __init__(self, streams: Streams) -> None:
        self._tree = Frontier()
        if last := seals.latest(streams, LogSealed):
            facts = last.envelope.facts
            if not notes.is_sound(streams.id, last):
                raise Corrupt(f"The seal in event {last.envelope.position} has been changed. Run `mnemolog verify`.")
            self._tree = Frontier(facts.size, facts.peaks)

    def reach(self, streams: Streams, end: int) -> None:
        for events in streams.between(self._tree.size, end):
            for event in events:
                self._tree.append(event.stored)

    def signed(self, streams: Streams, end: int, keys: Keys, claim: str) -> LogSealed:
        self.reach(streams, end)
        tree, key, epoch = self._tree, seals.current_key(streams), epochs.epoch_of(streams)
        text = notes.checkpoint(streams.id, epoch, tree.size, notes.to_base64(tree.root()))
        return LogSealed(tree.size, tuple(tree.peaks), key, keys.sign(text, key).value, epoch, claim)
