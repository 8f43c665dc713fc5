"""What changes for a memory call that a run makes: its provenance, its fence and, in a fork, where it writes."""

from collections.abc import Iterable

from msgspec import Struct
from msgspec.structs import replace

from mnemolog.domain.access import Access, Layer
from mnemolog.domain.batch import Batch
from mnemolog.domain.errors import Denied
from mnemolog.domain.labels import Protection, Purposes, narrowest
from mnemolog.domain.ports import Streams
from mnemolog.domain.runs.lifecycle import RunStarted, require_lease, require_unerased
from mnemolog.domain.times import LATEST

# Events that are about runs and reads, and change no memory.
_BOOKKEEPING = ("name.", "key.", "items.", "run.", "board.", "task.")
_OF_A_RUN = ("episode.recorded", "episode.evaluated")


class Within(Struct, frozen=True):
    """The run that a memory call is part of."""

    run: str
    holder: str  # It is empty in a replay, which writes nothing.
    private: bool = False


def enter(streams: Streams, access: Access, within: Within) -> Access:
    """Give the access of a call that a run makes. A fork's id is also a partition, seen only by it and its forks."""
    layers = _layers(streams, access, within.run)
    forks = tuple(layer.partition for layer in layers[:0:-1])
    return replace(
        access,
        partitions=(*forks, *access.partitions),
        forks=forks,
        layers=layers if within.private else (),
        origin=replace(access.origin, cause=within.run),
    )


def labels_of(streams: Streams, run: str) -> Protection:
    """Return what a run's writes inherit: the labels that it was opened with, and those of all its steps."""
    started = streams.event(run, 1)
    assert started is not None
    # A journal starts from the run's own labels, and they only tighten.
    last = (streams.head(started.envelope.facts.journal) or started).envelope.facts
    return Protection(last.classification, last.purposes, started.envelope.subjects)


def check_write(batch: Batch, access: Access, within: Within) -> None:
    require_lease(batch, within.run, within.holder)
    require_unerased(batch.streams, within.run)
    # An episode with another cause is that of a run which this one has cancelled or judged.
    own = (draft for draft in batch.drafts if draft.origin.cause == within.run or draft.facts.TYPE not in _OF_A_RUN)
    if within.private and any(d.partition != access.home and not d.facts.TYPE.startswith(_BOOKKEEPING) for d in own):
        raise Denied("A fork can't change memory that it shares with others. To let it, pass write_memory=True.")


def inherited(streams: Streams, within: Within | None, labels: Iterable[Purposes]) -> Purposes:
    """Return the purposes that a step takes from what it reads or writes, or raise if its run would have none left."""
    if not (purposes := narrowest(*labels)):
        return ()
    if within is None:
        raise Denied("A run can't carry another tenant's purpose labels. Use this memory outside the run.")
    run = streams.head(within.run)
    last = (streams.head(run.envelope.facts.journal) or run) if run else None
    return narrowest(purposes, last.envelope.facts.purposes if last else ())


def _layers(streams: Streams, access: Access, run: str) -> tuple[Layer, ...]:
    layers, upto = [], LATEST
    while (started := streams.event(run, 1)) and isinstance(facts := started.envelope.facts, RunStarted):
        if facts.cut is not None:
            layers.append(Layer(run, upto))
            upto = facts.cut_position
        elif not facts.private:
            break
        run = facts.parent
    return (Layer(access.shared_home, upto), *reversed(layers))
