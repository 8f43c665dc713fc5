"""Giving a restored log a signing key that is in force, and that follows from the keys before it."""

from contextlib import suppress
from functools import partial

from mnemolog.domain.batch import Batch
from mnemolog.domain.errors import Corrupt, Invalid
from mnemolog.domain.governance import seals
from mnemolog.domain.governance.seals import KeySet
from mnemolog.engine.engine import Engine
from mnemolog.operations.restore.later_history import LaterHistory
from mnemolog.operations.seals import signers


def continue_chain(engine: Engine, key: str | None, later: LaterHistory) -> str | None:
    """Record the keys that the log had after the backup, and a new key if the last of those is not here.

    `key` was the public key when the backup was taken. A key that was rotated away never signs again, even if the
    backup holds it. It returns a warning if no earlier key could vouch for the new one.
    """
    named = [link.key for link in seals.key_chain(engine.log)]
    links = _known_links(engine, named, key, later)
    chain, warning = [*named, *(link.key for link in links)], None
    if not (chain and engine.keys.holds(chain[-1])):
        new = engine.keys.public() if engine.keys.is_supplied else engine.keys.stage()
        if new in chain:
            raise Invalid(f"The signing key that was given has been retired. Give {chain[-1]}, a new one, or none.")
        links.append(KeySet(new, _handover(engine.log.id, chain[-1], new, later) if chain else ""))
        if chain and not links[-1].handover:
            warning = f"The store signs with a new key, {new}, that the old one has not vouched for. Hand it out."
    elif len(chain) == 1:
        return None  # as in the original, the log names its first key only at its first seal

    def record(batch: Batch) -> None:
        for link in links:
            seals.record(batch, link)

    engine.log.write(record)
    engine.keys.promote(seals.current_key(engine.log), chain[:-1])
    return warning


def _known_links(engine: Engine, named: list[str], key: str | None, later: LaterHistory) -> list[KeySet]:
    """Return the keys that the log doesn't name yet, oldest first."""
    supplied = engine.keys.public() if engine.keys.is_supplied else None
    candidates = [KeySet(key)] if key else []
    candidates += [link for survivor in later.survivors for link in survivor.key_changes]
    candidates += [KeySet(signer) for signer in sorted(later.signers, key=lambda signer: signer == supplied)]
    return seals.missing_links(named, candidates, partial(signers.is_handed_over, engine.log.id))


def _handover(log_id: str, old: str, new: str, later: LaterHistory) -> str:
    """Return the old key's signature of the new one, if a surviving store has the old key. That key is never copied."""
    for survivor in later.survivors:
        with suppress(Corrupt):
            if signature := signers.handover_by(survivor.keys, log_id, old, new):
                return signature
    return ""
