"""An evidence bundle's lines, and checking them with nothing but a public key."""

from collections import Counter
from collections.abc import Iterable, Iterator
from datetime import datetime
from hashlib import sha256
from typing import Any, Literal

import msgspec
from msgspec import Struct

from mnemolog.domain.errors import Invalid
from mnemolog.domain.event_log import Problem
from mnemolog.domain.events import SALT_BYTES, Envelope
from mnemolog.domain.governance.seals import KeySet
from mnemolog.domain.runs.classes import recorded_as
from mnemolog.domain.times import to_datetime
from mnemolog.infrastructure.keys import Signature, is_signed
from mnemolog.operations.seals import proofs, signers
from mnemolog.operations.seals.notes import Seal, check_key

State = Literal["present", "none", "erased", "withheld"]
_DOMAIN = b"mnemolog evidence 1\n"  # so that no other signature of the store's can pass for a bundle's
_MOST_PROBLEMS = 20
_CAVEATS = (
    "This shows that these events are in the sealed log. It can't show that they are all that bear on the subject, "
    "nor that an absent body was erased or withheld: for those there is only the signer's word.",
    "Times are by the store's clock. Compare the seal with one kept elsewhere to know that the log is the same.",
)


@recorded_as("Header")
class Header(Struct, frozen=True, forbid_unknown_fields=True, tag_field="line", tag="mnemolog evidence 1"):
    """The first line of a bundle, which has the seal and says what was selected."""

    seal: str
    tenant_id: str
    selector: Literal["run", "user", "period"]
    targets: tuple[str, ...]
    since: datetime | None
    until: datetime | None


class Entry(Struct, frozen=True, forbid_unknown_fields=True, omit_defaults=True, tag_field="line", tag="event"):
    """The line of one event. Its first four fields repeat the envelope, so that a person can read them."""

    position: int
    id: str
    topic: str
    recorded_at: datetime
    state: State
    envelope: bytes
    proof: tuple[bytes, ...]
    salt: bytes = b""
    body: str | None = None  # the stored JSON, as text, so that its hash holds


class Trailer(Struct, frozen=True, forbid_unknown_fields=True, tag_field="line", tag="end"):
    """The last line of a bundle, which signs all the others."""

    keys: tuple[KeySet, ...]
    signature: str


Line = Header | Entry | Trailer


class Evidence(Struct, frozen=True):
    """What a bundle holds, and the verdict on it."""

    ok: bool
    header: Header
    events: int
    bodies: dict[str, int]
    """How many are `present`, `erased` or `withheld`, and how many events have `none`."""
    problems: tuple[Problem, ...] = ()
    caveats: tuple[str, ...] = _CAVEATS
    receipt: str | None = None
    """The id of the receipt of the read that made the bundle. It is not in the file."""

    def __bool__(self) -> bool:
        return self.ok


class BundleHash:
    """Hashes lines by their values, so that the file's encoding and line ends don't matter."""

    def __init__(self) -> None:
        self.states: Counter[str] = Counter()
        self._hash = sha256()

    def add(self, line: Header | Entry) -> bytes:
        encoded = msgspec.json.encode(line) + b"\n"
        self._hash.update(encoded)
        if isinstance(line, Entry):
            self.states[line.state] += 1
        return encoded

    def signed_bytes(self) -> bytes:
        return _DOMAIN + self._hash.digest()


def check(lines: Iterable[Line], key: str) -> Evidence:
    key, rest, contents = check_key(key), iter(lines), BundleHash()
    if not isinstance(header := next(rest, None), Header):
        raise Invalid("This is not an evidence bundle: its first line is missing. Give the whole file.")
    contents.add(header)
    seal, ends = Seal.from_text(header.seal), []
    problems: list[Problem] = []
    for line in rest:
        if isinstance(line, Trailer):
            ends.append(line)
            continue
        contents.add(line)
        if isinstance(line, Entry) and len(problems) < _MOST_PROBLEMS and (fault := _fault(line, header, seal)):
            problems.append(Problem(line.position, f"Event {line.position}: {fault}."))
    problems += [Problem(None, text) for text in _signature_faults(seal, key, ends, contents)]
    return Evidence(not problems, header, contents.states.total(), dict(contents.states), tuple(problems))


def _signature_faults(seal: Seal, key: str, ends: list[Trailer], contents: BundleHash) -> Iterator[str]:
    if len(ends) != 1:
        yield "The bundle does not have one last line: it has been cut off, or joined to another."
        return
    trusted = signers.heirs(seal.log_id, key, ends[0].keys)
    if not any(map(seal.verify, trusted)):
        yield "The seal is not signed by the given key, or one that it handed over to."
    elif not any(is_signed(contents.signed_bytes(), Signature(one, ends[0].signature)) for one in trusted):
        yield "The bundle is not as it was signed: a line has been changed, moved, added or removed."


def _fault(entry: Entry, header: Header, seal: Seal) -> str | None:
    if not proofs.includes(seal, entry.position, entry.envelope, entry.proof):
        return "it is not in the sealed log"
    try:
        envelope = msgspec.msgpack.decode(entry.envelope, type=Envelope[Any])
        described = (envelope.position, envelope.reference, envelope.topic, to_datetime(envelope.recorded_at))
    except (msgspec.DecodeError, UnicodeError, OverflowError, RecursionError):
        return "its envelope can't be read"
    if described != (entry.position, entry.id, entry.topic, entry.recorded_at) or envelope.tenant != header.tenant_id:
        return "its envelope is not as the bundle describes it"
    if (entry.state == "none", entry.state == "present") != (not envelope.body_hash, entry.body is not None):
        return "the state of its body is misstated"
    if entry.body is not None and not matches(envelope, entry.salt, entry.body.encode()):
        return "its body does not match its envelope"
    return None


def matches(envelope: Envelope[Any], salt: bytes, payload: bytes) -> bool:
    """Check a body against its envelope. The salt's length is checked too, or it could hide the start of a body."""
    return len(salt) == SALT_BYTES and sha256(salt + payload).digest() == envelope.body_hash
