"""Proofs that an event is under a seal, and that one seal extends another. Checking one takes only a public key."""

from base64 import b64decode
from collections.abc import Iterator
from typing import Any, Self

import msgspec
from msgspec import Struct

from mnemolog.domain import merkle
from mnemolog.domain.errors import Corrupt, Invalid, NotFound
from mnemolog.domain.governance import seals
from mnemolog.domain.governance.seals import KeySet, LogSealed
from mnemolog.domain.ids import parse_reference
from mnemolog.domain.ports import Log
from mnemolog.engine.handle import Handle
from mnemolog.engine.table import operation
from mnemolog.operations.seals import signers
from mnemolog.operations.seals.log_seals import seal_log
from mnemolog.operations.seals.notes import Seal, as_seal, check_key


class Proof(Struct, frozen=True, tag_field="proof"):
    """What both kinds of proof have: a seal's text, the hashes of a path in its tree, and the log's keys."""

    seal: str
    hashes: tuple[bytes, ...]
    keys: tuple[KeySet, ...]

    def verify(self, key: str) -> bool:
        """Return whether the proof holds. It needs no store.

        Args:
            key: The public key that signed the seals, or an earlier key that handed over to that one.
        """
        return _is_vouched_for(as_seal(self.seal), key, self.keys) and self._holds(key)

    def to_json(self) -> str:
        """Return the proof as JSON, which `from_json` reads."""
        return msgspec.json.encode(self).decode()

    @classmethod
    def from_json(cls, text: str | bytes) -> Self:
        """Read a proof, without checking that it holds.

        Args:
            text: What `to_json` returned.
        """
        kind: Any = InclusionProof | ConsistencyProof if cls is Proof else cls
        try:
            proof: Self = msgspec.json.decode(text, type=kind)
        except (msgspec.DecodeError, UnicodeError, RecursionError) as error:
            raise Invalid(f"This is not a proof: {error}.") from None
        return proof

    def _holds(self, key: str) -> bool:
        return False


class InclusionProof(Proof, frozen=True, tag="inclusion"):
    """Proof that the event with this envelope is at this position in a sealed log."""

    position: int
    envelope: bytes

    def _holds(self, key: str) -> bool:
        return includes(as_seal(self.seal), self.position, self.envelope, self.hashes)


class ConsistencyProof(Proof, frozen=True, tag="consistency"):
    """Proof that a seal covers all that an earlier seal did, unchanged."""

    earlier: str

    def _holds(self, key: str) -> bool:
        old = as_seal(self.earlier)
        return _is_vouched_for(old, key, self.keys) and _extends(as_seal(self.seal), old, self.hashes)


@operation("store.prove_inclusion", "inspect")
def prove_inclusion(handle: Handle, /, event: object, seal: Seal | str | None = None) -> InclusionProof:
    """Make a proof that an event is under a seal.

    Args:
        event: A position in the log, an item, or an item's id. An id without a version means its last event.
        seal: The seal, or its text. By default the log is sealed now.
    """
    with handle.log.current():
        position = _position_of(handle.log, event)
        return Prover(handle.log, seal_log(handle) if seal is None else as_seal(seal)).inclusion(position)


@operation("store.prove_consistency", "inspect")
def prove_consistency(handle: Handle, /, earlier: Seal | str, seal: Seal | str | None = None) -> ConsistencyProof:
    """Make a proof that a seal covers all that an earlier one did, unchanged.

    Args:
        earlier: The earlier seal, or its text.
        seal: The later seal, or its text. By default the log is sealed now.
    """
    old = as_seal(earlier)
    with handle.log.current():
        return Prover(handle.log, seal_log(handle) if seal is None else as_seal(seal)).consistency(old)


def _is_vouched_for(seal: Seal, key: str, chain: tuple[KeySet, ...]) -> bool:
    return any(map(seal.verify, signers.heirs(seal.log_id, check_key(key), chain)))


def includes(seal: Seal, position: int, envelope: bytes, hashes: tuple[bytes, ...]) -> bool:
    return merkle.is_included(envelope, position - 1, seal.size, hashes, b64decode(seal.root))


class Prover:
    """Makes proofs under one seal.

    The seals that a log records hold the hashes of whole subtrees, so it reads little of a log that is sealed often.
    """

    def __init__(self, log: Log, seal: Seal) -> None:
        if seal.log_id != log.id or seal.size > log.end().position:
            raise Invalid("This seal is another log's, or covers more than this one has. Run `mnemolog verify` on it.")
        recorded = (event.envelope.facts for event in seals.history(log, LogSealed))
        known = {span: peak for f in recorded for span, peak in zip(merkle.peak_ranges(f.size), f.peaks, strict=False)}
        self._log = log
        self._seal = seal
        self._tree = merkle.Tree(seal.size, self._envelopes, known)

    def path(self, position: int, envelope: bytes) -> tuple[bytes, ...]:
        hashes = self._tree.inclusion(position - 1)
        if not includes(self._seal, position, envelope, hashes):
            raise _mismatch()
        return hashes

    def inclusion(self, position: int) -> InclusionProof:
        if position > self._seal.size:
            raise Invalid(f"Event {position} came after this seal, which ends at {self._seal.size}. Use a later one.")
        [envelope] = self._envelopes(position - 1, position)
        hashes = self.path(position, envelope)
        return InclusionProof(self._seal.text, hashes, seals.key_chain(self._log), position, envelope)

    def consistency(self, earlier: Seal) -> ConsistencyProof:
        if earlier.log_id != self._log.id or earlier.size > self._seal.size:
            raise Invalid("The earlier seal is another log's, or covers more than the later one. Check their order.")
        hashes = self._tree.consistency(earlier.size)
        if not _extends(self._seal, earlier, hashes):
            raise _mismatch()
        return ConsistencyProof(self._seal.text, hashes, seals.key_chain(self._log), earlier.text)

    def _envelopes(self, after: int, upto: int) -> Iterator[bytes]:
        return (event.stored for events in self._log.between(after, upto) for event in events)


def _position_of(log: Log, event: object) -> int:
    if isinstance(event, int) and not isinstance(event, bool):
        if 1 <= event <= log.end().position:
            return event
    else:
        stream, version = parse_reference(getattr(event, "id", event))
        version = version or getattr(event, "version", None)
        if found := log.event(stream, version) if version else log.head(stream):
            return found.envelope.position
    raise NotFound(f"There is no event {repr(event)[:80]}. Give a position in the log, or an item's id.")


def _extends(new: Seal, old: Seal, hashes: tuple[bytes, ...]) -> bool:
    roots_agree = merkle.is_consistent(old.size, b64decode(old.root), new.size, b64decode(new.root), hashes)
    return roots_agree and old.log_id == new.log_id


def _mismatch() -> Corrupt:
    return Corrupt("The log is not what was sealed, so there is no proof. Run `mnemolog verify --against` the seal.")
