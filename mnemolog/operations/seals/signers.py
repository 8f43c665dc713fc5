"""Which key signs for a log, and how one hands over to the next."""

from collections.abc import Sequence

from mnemolog.domain.batch import Batch
from mnemolog.domain.errors import Conflict
from mnemolog.domain.governance import seals
from mnemolog.domain.governance.seals import KeySet
from mnemolog.engine.engine import Engine
from mnemolog.engine.handle import Handle
from mnemolog.engine.table import operation
from mnemolog.infrastructure import logs
from mnemolog.infrastructure.keys import Keys, Signature, is_signed, public_of


@operation("store.public_key", "inspect")
def store_public_key(handle: Handle, /) -> str:
    """Return, in base64, the public half of the Ed25519 key that signs seals, evidence and receipts."""
    return public_key(handle.engine)


@operation("store.public_keys", "inspect")
def public_keys(handle: Handle, /) -> list[str]:
    """List every public key that this store has had, oldest first."""
    return list(dict.fromkeys([*(link.key for link in seals.key_chain(handle.log)), public_key(handle.engine)]))


@operation("store.rotate_key", "inspect")
def rotate_key(handle: Handle, /, pem: bytes | str | None = None, *, idempotency_key: str | None = None) -> str:
    """Sign with a new key from now on, and return its public half. The old key signs the new one, and is destroyed.

    Other nodes can't sign again until they are opened with the new key.

    Args:
        pem: The new Ed25519 private key in PEM. By default the store makes one.
        idempotency_key: A key that makes the call safe to repeat. A second call with it returns the first one's result.

    Raises:
        Conflict: The log has already used that key.
    """
    log, keys, node = handle.log, handle.engine.keys, handle.engine.node
    if node:
        node.name_key()
    claim = seals.claim_of(log, idempotency_key)

    def hand_over(old: str) -> KeySet:
        new = keys.stage(pem)
        return KeySet(new, handover_by(keys, log.id, old, new), claim)

    def command(batch: Batch) -> None:
        if not seals.claimed(batch.streams, KeySet, claim):
            seals.rotate(batch, keys.public, None if pem is None else public_of(pem), hand_over)

    events = log.write(command)
    event = events[-1] if events else seals.claimed(log, KeySet, claim)
    _promote(handle.engine, seals.current_key(log))
    return event.envelope.facts.key if event else ""


def handover_by(keys: Keys, log_id: str, old: str, new: str) -> str:
    """Return the old key's signature of the new one, or "" if the old key is not among these keys."""
    return keys.sign(seals.handover_bytes(log_id, old, new), old).value if keys.holds(old) else ""


def is_handed_over(log_id: str, old: str, new: KeySet) -> bool:
    return is_signed(seals.handover_bytes(log_id, old, new.key), Signature(old, new.handover))


def heirs(log_id: str, key: str, chain: Sequence[KeySet]) -> list[str]:
    """Return a key and those that it handed over to. Trust never runs backwards, as an earlier key may be stolen."""
    line = [key]
    for link in chain:
        if is_handed_over(log_id, line[-1], link):
            line.append(link.key)
    return line


def public_key(engine: Engine) -> str:
    named, keys = seals.current_key(engine.log), engine.keys
    return named if named and keys.holds(named) else keys.existing() or named or keys.public()


def key_for_receipts(engine: Engine) -> str:
    """Return the key to sign a receipt with. If the log names a key that is lost, it is made to name a new one."""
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


def _adopt(engine: Engine, batch: Batch) -> None:
    named = seals.current_key(batch.streams)
    if not named or not (engine.keys.is_supplied or engine.keys.holds(named)):
        seals.record(batch, KeySet(engine.keys.public()))


def _promote(engine: Engine, committed: str) -> None:
    """Start using the key that the log names. The write lock keeps a slow process from restoring an old one."""

    def command(batch: Batch) -> None:
        *retired, last = (link.key for link in seals.key_chain(batch.streams))
        if last == committed:
            engine.keys.promote(committed, retired)

    if engine.keys.existing() != committed:
        engine.log.write(command, durable=False)
