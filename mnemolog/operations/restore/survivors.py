"""Reading a store that outlived its backup. It may be damaged, which is often why there is a restore."""

from collections.abc import Iterator
from contextlib import closing, suppress
from dataclasses import dataclass, field
from pathlib import Path

from mnemolog.domain.checkpoints import conversion
from mnemolog.domain.errors import Corrupt, Invalid
from mnemolog.domain.event_log import EventLog
from mnemolog.domain.events import Event
from mnemolog.domain.governance import epochs
from mnemolog.domain.governance.epochs import LogRestored
from mnemolog.domain.governance.erasures import ErasureStarted
from mnemolog.domain.governance.later_names import Binding, bindings_of
from mnemolog.domain.governance.seals import KeySet
from mnemolog.domain.ports import Log
from mnemolog.engine.engine import Engine
from mnemolog.engine.wiring import LOG_FILE, keys_in, open_log
from mnemolog.infrastructure.keys import Keys
from mnemolog.infrastructure.staging import UNFINISHED
from mnemolog.operations.erasure.erasure_receipts import Erasure, receipt_of
from mnemolog.operations.governance.governance_receipts import CHANGES, GovernanceReceipt, unsigned_receipt


@dataclass
class Survivor:
    """What one store says happened after the backup. Whoever has a store's files is its owner, so it is believed."""

    where: str
    keys: Keys
    erasures: list[tuple[Erasure, tuple[str, ...]]] = field(default_factory=list)
    """Each erasure, finished or not, with the holds that were in force when it began."""
    changes: list[GovernanceReceipt] = field(default_factory=list)
    names: dict[str, Binding] = field(default_factory=dict)
    """The names that its holds and policies are about, by id."""
    key_changes: list[KeySet] = field(default_factory=list)
    restated: dict[str, set[bytes]] = field(default_factory=dict)
    """For each LangGraph thread that it has restated since the backup, the digests of the parts that remain."""
    epoch: int = 0
    gap: str | None = None
    """Why some of what happened after the backup is missing from it, if it is."""
    doubt: str | None = None
    """Why it can't show that no other token was revoked, even though it has no gap."""


def read_survivor(store: Engine | Path, backup: Log) -> Survivor:
    """Read all that can be read. Raises `Invalid` if the store has nothing to do with the backup."""
    folder = store.folder if isinstance(store, Engine) else store
    survivor = Survivor(str(folder), store.keys if isinstance(store, Engine) else keys_in(folder))
    if (folder / UNFINISHED).exists():
        survivor.gap = "was never finished"
        return survivor
    try:
        if isinstance(store, Engine):
            _read(survivor, store.log, backup)
        else:
            with closing(open_log(folder / LOG_FILE)) as log:
                _read(survivor, log, backup)
    except Corrupt as error:
        survivor.gap = f"is damaged ({error})"
    return survivor


def _read(survivor: Survivor, log: EventLog, backup: Log) -> None:
    if log.id != backup.id:
        raise Invalid(f"{survivor.where} holds log {log.id}, and the backup is of {backup.id}. Name its own store.")
    fork, end = backup.end(), log.end().position
    continues = log.mark(fork.position) == fork
    if not continues:
        survivor.gap = "is older than the backup, or is a copy that has gone its own way"
    for event in _readable(log, fork.position if continues else 0, end):
        try:
            _note(survivor, log, event)
        except Corrupt:
            survivor.gap = "is damaged in the part that follows the backup"
    log.require_sound("Its newest events may be missing")
    if not (survivor.gap or survivor.doubt):
        survivor.doubt = "is damaged"
        with suppress(Corrupt):
            if not log.check(lambda events, total: None)[1]:
                survivor.doubt = None


def _readable(log: Log, after: int, upto: int) -> Iterator[Event | None]:
    """Yield each event, or None for one that can't be read. A range that fails is halved to find the bad event."""
    try:
        for events in log.between(after, upto):
            yield from events
            after = events[-1].envelope.position
    except Corrupt:
        if upto - after == 1:
            yield None
        else:
            middle = (after + upto) // 2
            yield from _readable(log, after, middle)
            yield from _readable(log, middle, upto)


def _note(survivor: Survivor, log: Log, event: Event | None) -> None:
    if event is None:
        raise Corrupt("An event can't be read.")
    facts = event.envelope.facts
    if isinstance(facts, ErasureStarted):
        survivor.erasures.append((receipt_of(log, event.envelope.stream), facts.holds))
    elif conversion.is_restated(event):
        survivor.restated.setdefault(event.envelope.stream, set()).update(filter(None, [conversion.digest_of(event)]))
    elif type(facts) in CHANGES:
        survivor.changes.append(change := unsigned_receipt(log.id, event))
        if change.change in ("hold", "policy"):
            for binding in bindings_of(log, (change.tenant_id, *(change.hold.targets if change.hold else ()))):
                survivor.names.setdefault(binding.envelope.stream, binding)
    elif isinstance(facts, KeySet):
        survivor.key_changes.append(KeySet(facts.key, facts.handover))
    elif event.envelope.stream == epochs.stream_of(log.id):
        survivor.epoch = facts.epoch
        if isinstance(facts, LogRestored) and facts.told != "nothing":
            survivor.doubt = "is itself a restored copy, and the store that it came from may have gone on"
        else:
            survivor.gap = "has lost events since the backup, and was never told what they were"
