"""What learning must write: new patterns, new words for old ones, and changes to their ledgers."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from hashlib import sha256

import msgspec
from msgspec.structs import replace

from mnemolog.domain import records
from mnemolog.domain.access import Access
from mnemolog.domain.batch import Batch
from mnemolog.domain.bodies import body_of
from mnemolog.domain.errors import StartAgain
from mnemolog.domain.labels import Purposes, Scope, strictest
from mnemolog.domain.learning import findings, patterns
from mnemolog.domain.learning.findings import Case, Contrast
from mnemolog.domain.learning.patterns import (
    FEWEST_USERS,
    Ledger,
    LedgerEntry,
    SupportCounted,
    Traits,
    totals_of,
    traits_of,
)
from mnemolog.domain.learning.population import Population, Studied
from mnemolog.domain.ports import Streams
from mnemolog.domain.record_events import RecordBody, RecordWritten, Write, key_name

MOST_PATTERNS = 1000  # in one partition; the best supported new ones get the room that is left
_LEAST_FOR_A_BASE = 10

Forgotten = Callable[[list[str]], set[str]]
"""Takes the ids of episodes, and returns those that have been forgotten."""


@dataclass
class PatternUpdate:
    """A pattern as it should be, beside the version and the ledger that the log has now."""

    partition: str
    key: str
    stream: str  # empty for a new pattern
    version: int
    ledger: Ledger
    head: SupportCounted
    entries: list[LedgerEntry]
    facts: RecordWritten
    text: str
    traits: Traits
    is_rewritten: bool

    def body(self) -> RecordBody:
        return RecordBody(self.text, self.key, {**msgspec.to_builtins(self.traits), "kind": self.traits.kind})

    def has_news(self) -> bool:
        return self.is_rewritten or bool(self.ledger.counting(self.head, self.entries))


class Miner:
    """Works out the updates to one partition's patterns. `shared` ones are the project's, learned across users."""

    def __init__(
        self, streams: Streams, access: Access, population: Population, forgotten: Forgotten, shared: bool = False
    ) -> None:
        self.population = population
        self._streams, self._access, self._forgotten, self._shared = streams, access, forgotten, shared
        self._scope: Scope = "project" if shared else access.default_scope
        self._partition = access.partition_for(self._scope)
        self._base_rate = population.base_rate()
        self._known = streams.named(self._partition, key_name("", "", "pattern").kind)
        self.uncounted: set[str] = set()
        """The episodes that show a pattern which this handle can't write to. Pruning must spare them."""
        self.updates = list(self._updates())

    def new_to(self, update: PatternUpdate) -> list[Studied]:
        """The episodes that the pattern's ledger doesn't have yet."""
        return [self.population.studied[e.episode] for e in update.entries if e.episode not in update.ledger.entries]

    def _updates(self) -> Iterator[PatternUpdate]:
        # What is labelled for different purposes can't go into one record.
        by_label: defaultdict[Purposes, list[Case]] = defaultdict(list)
        for one in self.population.studied.values():
            by_label[one.purposes].append(one.case)
        room, old = MOST_PATTERNS - len(self._known), list(self._old())
        for label in sorted({*by_label, *(label for label, _, _ in old)}):
            known = [(key, traits) for purposes, key, traits in old if purposes == label]
            found = list(self._candidates(label, by_label[label], known))
            for update in sorted(found, key=lambda update: -sum(entry.count for entry in update.entries)):
                room -= not update.stream
                if update.stream or room >= 0:
                    yield update
                else:
                    self.uncounted.update(entry.episode for entry in update.entries)

    def _old(self) -> Iterator[tuple[Purposes, str, Traits]]:
        """Yield the purposes, key and traits of each pattern that learning made here, as it first wrote them."""
        for key, stream in self._known.items():
            first = self._streams.event(stream, 1)
            if first and (body := body_of(first)):
                traits, label = traits_of(body.metadata), first.envelope.facts.purposes
                if key == self._key(traits, label):
                    yield label, key, traits

    def _candidates(
        self, label: Purposes, cases: list[Case], known: list[tuple[str, Traits]]
    ) -> Iterator[PatternUpdate]:
        errors = findings.by_error(cases)
        contrasts = findings.contrasts(filter(self.population.is_comparable, cases))
        recurring = (
            _narrowed(_traits_from(error, alike[0]), alike)
            for error, alike in errors.items()
            if len(alike) >= findings.FEWEST_EPISODES
        )
        wanted = {self._key(traits, label): traits for traits in (*recurring, *findings.telling_steps(contrasts))}
        by_type = findings.contrasts(cases)
        for key, first in (wanted | dict(known)).items():
            if first.kind == "error":
                alike = errors.get(first.signature, [])
                entries = [_entry(c, c.errors[first.signature], _narrowed(first, [c]) == first) for c in alike]
            else:
                entries = list(_step_entries(first, by_type.get(first.task_type) or Contrast([])))
            if update := self._update(key, label, first, entries):
                self._rate(update, contrasts.get(first.task_type) or Contrast([]))
                yield update

    def _update(self, key: str, label: Purposes, first: Traits, entries: list[LedgerEntry]) -> PatternUpdate | None:
        log, stream = self._streams, self._known.get(key, "")
        ledger = Ledger(log, stream)
        last = log.event(stream, log.version(stream)) if stream else None
        if last is None:
            witnesses = {entry.owner for entry in entries if entry.witness}
            if self._shared and min(totals_of(entries).owners, len(witnesses)) < FEWEST_USERS:
                return None
            facts, text, traits = RecordWritten(scope=self._scope, purposes=label), "", first
            facts = replace(facts, classification="public", trust="inferred", form="pattern")
        elif not isinstance(last.envelope.facts, RecordWritten):
            return None  # it was forgotten, and stays so
        elif self._access.objection(last.envelope) or (body := body_of(last)) is None:
            self.uncounted.update(entry.episode for entry in entries)
            return None
        else:
            was, text, traits = last.envelope.facts, body.text, traits_of(body.metadata)
            facts = RecordWritten(was.classification, was.scope, expires_at=was.expires_at, importance=was.importance)
            facts = replace(facts, purposes=was.purposes, trust=was.trust, form="pattern")
        head = replace(ledger.head, shared=self._shared, entries=(), withdrawn=())
        version = last.envelope.version if last else 0
        update = PatternUpdate(
            self._partition, key, stream, version, ledger, head, entries, facts, text, traits, not last
        )
        self._describe(update)
        update.entries += self._lapsed(ledger, {entry.episode for entry in entries})
        return update

    def _describe(self, update: PatternUpdate) -> None:
        """A pattern is as sensitive, and as little trusted, as any episode that is new to it."""
        was, fresh = update.facts, self.new_to(update)
        level = strictest(was.classification, *{one.episode.classification for one in fresh})
        untrusted = any(one.episode.trust == "untrusted" for one in fresh)
        update.facts = replace(was, classification=level, trust="untrusted" if untrusted else was.trust)
        traits = _narrowed(update.traits, (one.case for one in fresh))
        if traits != update.traits or not update.text:
            update.text, strategy = findings.wording(traits)
            update.traits, update.is_rewritten = replace(traits, strategy=strategy, worded_by=None), True
        update.is_rewritten |= update.facts != was

    def _lapsed(self, ledger: Ledger, showing: set[str]) -> list[LedgerEntry]:
        """Set the count to 0 for episodes that were forgotten, or whose outcome was corrected.

        They stay in the ledger, because erasure must still find them.
        """
        others = [entry for entry in ledger.entries.values() if entry.count and entry.episode not in showing]
        gone = self._forgotten([entry.episode for entry in others]) if others else ()
        return [replace(e, count=0) for e in others if e.episode in gone or e.episode in self.population.studied]

    def _rate(self, update: PatternUpdate, contrast: Contrast) -> None:
        head, cases = update.head, contrast.cases
        if update.traits.kind == "error":
            update.head = replace(head, base_rate=self._base_rate)
        elif len(cases) >= _LEAST_FOR_A_BASE:
            lapsed = contrast.split(update.traits.signature).lapsed(update.traits.kind)
            base_rate = sum(bool(case.failed) for case in cases) / len(cases)
            update.head = replace(head, base_rate=base_rate, stands=head.stands if lapsed is None else not lapsed)

    def _key(self, traits: Traits, label: Purposes) -> str:
        """The key includes the partition, so a promoted copy never takes the place of a wider scope's own pattern."""
        about = "error" if traits.kind == "error" else (traits.kind == "risky_step", traits.task_type)
        return sha256(msgspec.json.encode((self._partition, self._shared, label, about, traits.signature))).hexdigest()


def commit(batch: Batch, access: Access, control_version: int, updates: Iterable[PatternUpdate]) -> None:
    """Write the updates, or raise `StartAgain` if the patterns, grants or erasures have changed since."""
    if access.control_version != control_version:
        raise StartAgain
    for update in updates:
        stream = batch.lookup(key_name(update.partition, update.key, "pattern"))
        versions = (batch.version(stream), batch.version(patterns.ledger_id(stream))) if stream else (0, 0)
        if (stream, *versions) != (update.stream, update.version, update.ledger.version):
            raise StartAgain
        if update.is_rewritten:
            write = Write(update.partition, update.facts, update.body(), record=stream, overrules=True)
            stream = records.commit(batch, access, write)
        counted = update.ledger.counting(replace(update.head, pattern=stream), update.entries)
        patterns.record(batch, access.origin, update.partition, counted)


def _entry(case: Case, count: int, witness: bool) -> LedgerEntry:
    return LedgerEntry(case.id, case.owner, count, case.failed, witness)


def _step_entries(traits: Traits, contrast: Contrast) -> Iterator[LedgerEntry]:
    """A blind spot's episodes lack its step, so those that have the step are listed too, as witnesses of its name."""
    for case in contrast.cases:
        has_it = traits.signature in case.steps
        if has_it or traits.kind == "blind_spot":
            yield _entry(case, int(has_it != (traits.kind == "blind_spot")), has_it)


def _traits_from(error: str, case: Case) -> Traits:
    return Traits("error", error, task_type=case.task_type, domain=case.domain, step=case.failed_at.get(error))


def _narrowed(traits: Traits, cases: Iterable[Case]) -> Traits:
    """An error keeps a task type, a domain or a step only while all of its episodes agree on it."""
    for case in cases if traits.kind == "error" else ():
        own = _traits_from(traits.signature, case)
        differing = (name for name in ("task_type", "domain", "step") if getattr(own, name) != getattr(traits, name))
        traits = replace(traits, **dict.fromkeys(differing))
    return traits
