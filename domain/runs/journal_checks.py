"""Checks on the entries that a remote worker sends. Whatever passes can be folded, joined and replayed.

A journal up to a version never changes, except by erasure, so the checks are made before the write lock is taken.
"""

import re
from collections.abc import Iterator, Sequence
from itertools import chain

import msgspec
from msgspec.structs import replace

from mnemolog.domain import limits
from mnemolog.domain.access import Access, Refusal
from mnemolog.domain.bodies import body_of
from mnemolog.domain.errors import Erased, Invalid
from mnemolog.domain.events import Event
from mnemolog.domain.ids import parse_reference
from mnemolog.domain.names import NameBound
from mnemolog.domain.ports import Streams
from mnemolog.domain.runs import worker_reach
from mnemolog.domain.runs.lifecycle import require_unerased
from mnemolog.domain.runs.pieces import Joiner, Pieces
from mnemolog.domain.runs.steps import (
    CheckpointTaken,
    Entry,
    Inputs,
    ResendEntries,
    Result,
    StepEvent,
    StepFinished,
    StepStarted,
    Terms,
)
from mnemolog.domain.runs.tree_checks import checked_text, is_exception
from mnemolog.domain.runs.typed import Tree
from mnemolog.domain.secrets import Screen
from mnemolog.domain.values import check_count, check_name

_IS_FINGERPRINT = re.compile(r"[0-9a-f]{24}").fullmatch
_ERROR_CHARACTERS = 11_000  # A worker cuts an error at 10,000, and redaction may then lengthen it.
_LONGEST_MICROS = 2**53
_PIECES_FOLLOWED = 200_000


class JournalChecks:
    """The checks on one request, against the `version` that the journal has now."""

    def __init__(self, streams: Streams, access: Access, run: str, journal: str) -> None:
        self._streams = streams
        self._access = access
        self._run = run
        self._journal = journal
        self.version = streams.version(journal)
        self._added: list[StepEvent] = []
        self._pieces: dict[int, Pieces] = {}
        self._followed = 0

    def check(self, entries: Sequence[Entry], control_version: int) -> None:
        """Check entries that were made under a version of the control stream.

        It raises `ResendEntries` if that has moved, or if a value costs too much to join. A value that is sent whole
        starts a new chain of pieces.
        """
        require_unerased(self._streams, self._run)
        if self._access.control_version != control_version:
            raise ResendEntries(Terms.of(self._access))
        for entry in entries:
            self._check_place(entry.facts)
            _check_numbers(entry.facts)
            self._check_purposes(entry.facts.purposes)
            if entry.body is not None:
                self._check_body(entry.facts, entry.body)
            limits.enforce("An entry", len(entry.sources), limits.BATCH_MESSAGES, "sources", "Split the step.")
            for source in entry.sources:
                self._check_source(source)
            self._added.append(entry.facts)

    def require_unfinished(self, step: int) -> None:
        for facts in self._newest_first():
            if isinstance(facts, StepStarted) and facts.step == step:
                return
            began_earlier = isinstance(facts, StepStarted) and facts.step < step
            if began_earlier or (isinstance(facts, StepFinished) and facts.step == step):
                break
        raise Invalid(f"Step {step} has not begun, or has already ended.")

    def is_repeat(self, after: int, entries: Sequence[Entry]) -> bool:
        """Whether these entries follow a version and end the journal, because the answer to a request was lost."""
        stored = self._streams.read(self._journal, after=after, limit=len(entries) + 1)
        return len(stored) == len(entries) and all(map(_is_stored_as, entries, stored))

    def _newest_first(self) -> Iterator[StepEvent]:
        stored = (self._streams.event(self._journal, version) for version in range(self.version, 0, -1))
        return chain(reversed(self._added), (event.envelope.facts for event in stored if event))

    def _check_place(self, facts: StepEvent) -> None:
        if isinstance(facts, StepStarted):
            last = next((earlier.step for earlier in self._newest_first() if isinstance(earlier, StepStarted)), 0)
            if facts.step != last + 1:
                raise Invalid(f"The next step's number is {last + 1}.")
            if not (0 <= facts.parent <= last and 0 <= facts.follows <= last) or facts.at is not None:
                raise Invalid("A step's parent and follows are earlier steps or 0, and its time is the server's.")
        elif isinstance(facts, CheckpointTaken):
            before = self._added[-1] if self._added else None
            if not isinstance(before, StepFinished) or before.step != facts.step:
                raise Invalid("A checkpoint is sent with the end of its step.")
        else:
            self.require_unfinished(facts.step)

    def _check_purposes(self, purposes: tuple[str, ...]) -> None:
        limits.enforce("A step", len(purposes), limits.REFERENCES, "purposes", "Send those that the server gave.")
        for purpose in purposes:
            bound = self._streams.event(purpose, 1) if parse_reference(purpose)[0] == purpose else None
            if bound is None or bound.envelope.facts != NameBound("purpose", self._access.place.tenant):
                raise Invalid("A step's purposes are ids of this tenant's purposes. Send those that the server gave.")

    def _check_source(self, source: str) -> None:
        stream, version = parse_reference(source)
        if version is None or (cited := self._streams.event(stream, version)) is None:
            raise Refusal(self._access.not_found(source, "item"), "not_found")
        own = cited.envelope.cause == self._run or stream == self._run
        worker_reach.require_visible(self._streams, self._access, cited.envelope, source, labels=not own)

    def _check_body(self, facts: StepEvent, body: Inputs | Result) -> None:
        tree, error = self._tree(body.value), None
        if isinstance(body, Inputs):
            check_name(body.name, "A step's name")
            if not _IS_FINGERPRINT(body.fingerprint):
                raise Invalid("A step's fingerprint is 24 hexadecimal digits.")
            if isinstance(facts, StepStarted) and facts.kind == "checkpoint" and not isinstance(tree, dict):
                raise Invalid('The inputs of a checkpoint are {"state": ...}.')
        else:
            error = body.error
            limits.enforce("A step's error", len(error or ""), _ERROR_CHARACTERS, "characters", "Shorten it.")
            if body.model is not None:
                check_name(body.model, "model")
            if isinstance(facts, StepFinished) and facts.raised and not is_exception(tree):
                raise Invalid("The result of a step that raised is an exception's types, text and attributes.")
        if self._access.rules.secrets != "allow":
            # Later entries will refer to these very bytes, so only the worker can redact them.
            Screen("refuse", f"Step {facts.step}").value([tree, error], tagged=True)

    def _tree(self, pieces: Pieces) -> Tree:
        size = 0
        for piece in pieces:
            if not isinstance(piece, str) and not (1 <= piece[0] <= self.version and 0 <= piece[1] < piece[2]):
                raise Invalid("A piece is text, or an earlier version of the journal and a range of its bytes.")
            size += len(piece.encode()) if isinstance(piece, str) else min(piece[2] - piece[1], 2**53)
        limits.enforce("A step's value", size, limits.STEP_BYTES, "bytes", "Split it, or keep it in a file.")
        text = Joiner(lambda version: self._stored(version) if version else pieces).text(0)
        try:
            tree = msgspec.json.decode(text)
        except (msgspec.DecodeError, UnicodeError, RecursionError):
            raise Invalid("A step's pieces don't make up a JSON text.") from None
        if len(text) != size or checked_text(tree, "A step's value") != text:
            raise Invalid("A step's pieces must make up compact JSON, and lie within the texts that they refer to.")
        return tree

    def _stored(self, version: int) -> Pieces:
        if version not in self._pieces:
            event = self._streams.event(self._journal, version)
            if event is None or not event.envelope.body_hash:
                raise Invalid(f"A piece refers to version {version} of the journal, which has no value.")
            if event.payload is None:
                raise Erased(f"A piece refers to version {version} of the journal, which has been erased.")
            self._pieces[version] = body_of(event).value
        self._followed += len(self._pieces[version])
        if self._followed > _PIECES_FOLLOWED:
            raise ResendEntries(Terms.of(self._access))
        return self._pieces[version]


def _is_stored_as(entry: Entry, event: Event) -> bool:
    """The log may have tightened the entry's labels, or erased its body."""
    facts = replace(event.envelope.facts, classification=entry.facts.classification, purposes=entry.facts.purposes)
    return facts == entry.facts and event.payload in (None, msgspec.json.encode(entry.body))


def _check_numbers(facts: StepEvent) -> None:
    if isinstance(facts, CheckpointTaken):
        for count in msgspec.structs.astuple(facts.tally):
            check_count(count, "A checkpoint's tally")
    elif isinstance(facts, StepFinished):
        facts.with_usage(facts.input_tokens, facts.output_tokens, facts.cost)
        if not 0 <= (facts.duration_micros or 0) <= _LONGEST_MICROS:
            raise Invalid("A step's duration is a number of microseconds, 0 or more.")
