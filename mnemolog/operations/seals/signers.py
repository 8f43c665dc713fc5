"""Which key signs for a log, and how one hands over to the next."""

from collections.abc import Sequence

from mnemolog.domain.batch import Batch
from mnemolog.domain.errors import Conflict
from mnemolog.domain.governance import seals
from mnemolog.domain.governance.seals import KeySet
from mnemolog.domain.ports import Streams
from mnemolog.engine.engine import Engine
from mnemolog.infrastructure import logs
from mnemolog.infrastructure.keys import Signature, is_signed, public_of


def chain_of(streams: Streams) -> tuple[KeySet, ...]:
    return tuple(KeySet(e.envelope.facts.key, e.envelope.facts.handover) for e in seals.history(streams, KeySet))


def is_handed_over(log_id: str, old: str, new: KeySet) -> bool:
    return is_signed(seals.handover_bytes(log_id, old, new.key), Signature(old, new.handover))


def heirs(log_id: str, key: str, chain: Sequence[KeySet]) -> list[str]:
    """A key and those that it handed over to. Trust never runs backwards: the key before may have been stolen."""
    line = [key]
    for link in chain:
        if is_handed_over(log_id, line[-1], link):
            line.append(link.key)
    return line


def public_key(engine: Engine) -> str:
    named, keys = seals.current_key(engine.log), engine.keys
    return named if named and keys.holds(named) else keys.existing() or named or keys.public()


def key_for_receipts(engine: Engine) -> str:
    """The key to sign a receipt with. If the log names a key that is lost, it first names the new one."""
    if seals.current_key(engine.log) and engine.node is None:
        prepare(engine)
    return engine.keys.public()


def prepare(engine: Engine) -> None:
    """Make the log name a key that is here, and finish a rotation that a crash interrupted."""
    named = seals.current_key(engine.log)
    if named and engine.keys.holds(named):
        _promote(engine, named)
    elif named and engine.keys.is_supplied:
        raise Conflict(
            f"This log is sealed with the key {named}, and the one supplied is {engine.keys.public()}. "
            "Supply the right one or, if it is lost, give rotate_key() a new one."
        )
    elif engine.log.write(lambda batch: _adopt(engine, batch)) and named:
        logs.warning("signing_key_replaced", lost=named)


def rotate(engine: Engine, pem: bytes | str | None, claim: str) -> str:
    log, keys = engine.log, engine.keys

    def command(batch: Batch) -> None:
        if seals.claimed(batch.streams, KeySet, claim):
            return
        if not (old := seals.current_key(batch.streams)):
            seals.record(batch, KeySet(old := keys.public()))  # it may have signed erasures' receipts
        if pem is not None and public_of(pem) in (old, *(link.key for link in chain_of(batch.streams))):
            raise Conflict("This log has already used that key. Give a new one.")
        new = keys.stage(pem)
        handover = keys.sign(seals.handover_bytes(log.id, old, new), old).value if keys.holds(old) else ""
        seals.record(batch, KeySet(new, handover, claim))

    events = log.write(command)
    event = events[-1] if events else seals.claimed(log, KeySet, claim)
    _promote(engine, seals.current_key(log))
    return event.envelope.facts.key if event else ""


def _adopt(engine: Engine, batch: Batch) -> None:
    named = seals.current_key(batch.streams)
    if not named or not (engine.keys.is_supplied or engine.keys.holds(named)):
        seals.record(batch, KeySet(engine.keys.public()))


def _promote(engine: Engine, committed: str) -> None:
    """Under the write lock, so that a slow process can't put back a key that has since been retired."""

    def command(batch: Batch) -> None:
        *retired, last = (link.key for link in chain_of(batch.streams))
        if last == committed:
            engine.keys.promote(committed, retired)

    if engine.keys.existing() != committed:
        engine.log.write(command, durable=False)
