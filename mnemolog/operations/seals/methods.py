"""The methods of `Store` that seal the log and check it."""

from mnemolog.domain.errors import Invalid
from mnemolog.domain.governance.seals import LogSealed, claim_of, history
from mnemolog.domain.values import check_name
from mnemolog.engine.handle import Handle
from mnemolog.engine.table import operation
from mnemolog.operations.seals import sealing, signers
from mnemolog.operations.seals.notes import Seal, as_seal, check_key, seal_of
from mnemolog.operations.seals.proofs import ConsistencyProof, InclusionProof, Prover, position_of
from mnemolog.operations.storage import health
from mnemolog.replay.loop import Progress, quiet


@operation("store.seal", "inspect")
def seal_log(handle: Handle, /, *, idempotency_key: str | None = None) -> Seal:
    """Sync the log and sign its root. If nothing has been written since the last seal, that one is given."""
    return sealing.seal(handle.engine, _claim(handle, idempotency_key))


@operation("store.seals", "inspect")
def seals(handle: Handle, /) -> list[Seal]:
    """Those that the log records, oldest first. Only a copy kept elsewhere is evidence."""
    log = handle.engine.log
    return [seal_of(log.id, event) for event in history(log, LogSealed)]


@operation("store.verify", "inspect")
def verify(
    handle: Handle, /, *, against: Seal | str | bytes | None = None, key: str | None = None, progress: Progress = quiet
) -> health.Verification:
    """Check every event, body, chain link, name and blob, and compare the views with what the log gives.

    `against` is a seal that was kept elsewhere, or its text. It must be signed by one of the store's keys or, if
    `key` is given, by that public key or one that it handed over to.
    """
    if key is not None and against is None:
        raise Invalid("A key pins the signer of a seal. Give the seal too, as `against`.")
    seal = None if against is None else as_seal(against)
    return health.verify(handle.engine, progress, seal, None if key is None else check_key(key))


@operation("store.public_key", "inspect")
def public_key(handle: Handle, /) -> str:
    """The Ed25519 key that signs seals, evidence and erasures' receipts, in base64."""
    return signers.public_key(handle.engine)


@operation("store.public_keys", "inspect")
def public_keys(handle: Handle, /) -> list[str]:
    """Every key that this store has had, oldest first."""
    return list(dict.fromkeys([*(link.key for link in signers.chain_of(handle.engine.log)), public_key(handle)]))


@operation("store.rotate_key", "inspect")
def rotate_key(handle: Handle, /, pem: bytes | str | None = None, *, idempotency_key: str | None = None) -> str:
    """Sign with a new key, made here or given as `pem`. The old one signs it, and is destroyed.

    Other nodes can't sign again until they are opened with the new key.
    """
    if handle.engine.node:
        handle.engine.node.name_key()
    return signers.rotate(handle.engine, pem, _claim(handle, idempotency_key))


@operation("store.prove_inclusion", "inspect")
def prove_inclusion(handle: Handle, /, event: object, seal: Seal | str | None = None) -> InclusionProof:
    """That an event is under a seal, by default a fresh one. `event` is a position, an item or its id."""
    with handle.engine.log.current():
        position = position_of(handle.engine.log, event)
        return _prover(handle, seal).inclusion(position)


@operation("store.prove_consistency", "inspect")
def prove_consistency(handle: Handle, /, earlier: Seal | str, seal: Seal | str | None = None) -> ConsistencyProof:
    """That a seal, by default a fresh one, covers all that an earlier one did, unchanged."""
    old = as_seal(earlier)
    with handle.engine.log.current():
        return _prover(handle, seal).consistency(old)


def _prover(handle: Handle, seal: Seal | str | None) -> Prover:
    return Prover(handle.engine.log, seal_log(handle) if seal is None else as_seal(seal))


def _claim(handle: Handle, key: str | None) -> str:
    return claim_of(handle.engine.log, None if key is None else check_name(key, "idempotency_key"))
