"""Making a seal. It goes on from the last one's frontier, so it reads only what is new."""

from mnemolog.domain.batch import Batch
from mnemolog.domain.errors import Corrupt
from mnemolog.domain.events import Event
from mnemolog.domain.governance import epochs, seals
from mnemolog.domain.governance.seals import LogSealed
from mnemolog.domain.merkle import Frontier
from mnemolog.domain.ports import Streams
from mnemolog.engine.engine import Engine
from mnemolog.infrastructure.keys import Keys
from mnemolog.operations.seals import notes, signers
from mnemolog.operations.seals.notes import Seal


def seal(engine: Engine, claim: str = "") -> Seal:
    engine.log.require_sound("No seal was made")
    signers.prepare(engine)
    log, found = engine.log, []
    growth = _Growth(log)
    growth.reach(log, log.end().position)  # most of the work, without keeping writers waiting

    def command(batch: Batch) -> None:
        last, end = seals.latest(batch.streams, LogSealed), batch.first_position - 1
        if earlier := seals.claimed(batch.streams, LogSealed, claim):
            found.append(earlier)
        elif last and last.envelope.position == end and not claim:
            found.append(last)
        else:
            growth.reach(batch.streams, end)
            seals.record(batch, growth.signed(batch.streams, engine.keys, claim))

    # A durable write also syncs the receipts before it, so no seal is given out for events that a power cut can take.
    events: list[Event] = log.write(command) or found
    return notes.seal_of(log.id, events[-1])


class _Growth:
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

    def signed(self, streams: Streams, keys: Keys, claim: str) -> LogSealed:
        tree, key, epoch = self._tree, seals.current_key(streams), epochs.epoch_of(streams)
        text = notes.checkpoint(streams.id, epoch, tree.size, notes.to_base64(tree.root()))
        return LogSealed(tree.size, tuple(tree.peaks), key, keys.sign(text, key).value, epoch, claim)
