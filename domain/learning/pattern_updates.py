"""Working out what learning must write: new patterns, new words for old ones, and changes to their ledgers."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from hashlib import sha256

import msgspec
from msgspec.structs import replace

from mnemolog.domain.access import Access
from mnemolog.domain.bodies import body_of
from mnemolog.domain.labels import CLASSIFICATIONS, TRUSTS, Purposes, Scope, strictest
from mnemolog.domain.learning import findings
from mnemolog.domain.learning.findings import Case, Contrast
from mnemolog.domain.learning.patterns import FEWEST_USERS, Entry, Ledger, SupportCounted, Traits, totals_of
from mnemolog.domain.learning.population import Population
from mnemolog.domain.record_events import RecordBody, RecordWritten, key_name
from mnemolog.engine.handle import Handle
from mnemolog.operations.patterns.results import traits_of

MOST_PATTERNS = 1000  # in one partition; the best supported come first
_LEAST_FOR_A_BASE = 10


@dataclass
class Lesson:
    """A pattern as it should be, beside what the log has of it."""

    partition: str
    key: str
    stream: str  # empty if it is new
    version: int
    ledger: Ledger
    head: SupportCounted
    entries: list[Entry]
    facts: RecordWritten
    text: str
    traits: Traits
    is_rewritten: bool

    def body(self) -> RecordBody:
        return RecordBody(self.text, self.key, {**msgspec.to_builtins(self.traits), "kind": self.traits.kind})

    def has_news(self) -> bool:
        return self.is_rewritten or bool(self.ledger.counting(self.head, self.entries))


class Mining:
    """One look at a population, for the patterns of one partition."""

    def __init__(self, handle: Handle, access: Access, population: Population, scope: Scope, shared: bool) -> None:
        self._handle = handle
        self._access = access
        self._population = population
        self._scope = scope
        self._shared = shared
        self._partition = access.partition_for(scope)
        self._base_rate = population.base_rate()
        self._known = handle.log.named(self._partition, key_name("", "", "pattern").kind)
        self.uncounted: set[str] = set()
        """Episodes that show a pattern which this look can't write to."""
        self.lessons = list(self._lessons())

    def _lessons(self) -> Iterator[Lesson]:
        # What is labelled for different purposes can't go into one record.
        by_label: defaultdict[Purposes, list[Case]] = defaultdict(list)
        for case, item, _ in self._population.studied.values():
            by_label[tuple(item.purposes.split())].append(case)
        room, old = MOST_PATTERNS - len(self._known), list(self._old())
        for label in sorted({*by_label, *(label for label, _, _ in old)}):
            known = [(key, traits) for purposes, key, traits in old if purposes == label]
            found = list(self._candidates(label, by_label[label], known))
            for lesson in sorted(found, key=lambda lesson: -sum(entry.count for entry in lesson.entries)):
                room -= not lesson.stream
                if lesson.stream or room >= 0:
                    yield lesson
                else:
                    self.uncounted.update(entry.episode for entry in lesson.entries)

    def _old(self) -> Iterator[tuple[Purposes, str, Traits]]:
        """Each pattern that learning made here, as it first wrote it."""
        for key, stream in self._known.items():
            first = self._handle.log.event(stream, 1)
            if first and (body := body_of(first)):
                traits, label = traits_of(body.metadata), first.envelope.facts.purposes
                if key == self._key(traits, label):
                    yield label, key, traits

    def _candidates(self, label: Purposes, cases: list[Case], known: list[tuple[str, Traits]]) -> Iterator[Lesson]:
        errors = findings.by_error(cases)
        contrasts = findings.contrasts(filter(self._population.is_comparable, cases))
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
            if lesson := self._lesson(key, label, first, entries):
                self._rate(lesson, contrasts.get(first.task_type) or Contrast([]))
                yield lesson

    def _lesson(self, key: str, label: Purposes, first: Traits, entries: list[Entry]) -> Lesson | None:
        log, stream = self._handle.log, self._known.get(key, "")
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
        lesson = Lesson(self._partition, key, stream, version, ledger, head, entries, facts, text, traits, not last)
        self._describe(lesson)
        lesson.entries += self._lapsed(ledger, {entry.episode for entry in entries})
        return lesson

    def _describe(self, lesson: Lesson) -> None:
        """A pattern is as sensitive, and as little trusted, as any episode that is new to it."""
        fresh = [self._population.studied[e.episode] for e in lesson.entries if e.episode not in lesson.ledger.entries]
        was, items = lesson.facts, [one.item for one in fresh]
        level = strictest(was.classification, CLASSIFICATIONS[max((item.level for item in items), default=0)])
        untrusted = any(TRUSTS[item.trust] == "untrusted" for item in items)
        lesson.facts = replace(was, classification=level, trust="untrusted" if untrusted else was.trust)
        traits = _narrowed(lesson.traits, (one.case for one in fresh))
        if traits != lesson.traits or not lesson.text:
            lesson.text, strategy = findings.wording(traits)
            lesson.traits, lesson.is_rewritten = replace(traits, strategy=strategy, worded_by=None), True
        lesson.is_rewritten |= lesson.facts != was

    def _lapsed(self, ledger: Ledger, showing: set[str]) -> list[Entry]:
        """Forgotten episodes, and those whose outcome was corrected, stop counting. Erasure must still find them."""
        others = [entry for entry in ledger.entries.values() if entry.count and entry.episode not in showing]
        sql = """SELECT stream FROM json_each(?) listed CROSS JOIN items ON stream = listed.value
                 WHERE kind = 'record' AND retired_at IS NOT NULL"""
        ids = msgspec.json.encode([entry.episode for entry in others]).decode()
        gone = self._handle.derived.items.query(lambda db: {s for (s,) in db.execute(sql, (ids,))}) if others else ()
        return [replace(e, count=0) for e in others if e.episode in gone or e.episode in self._population.studied]

    def _rate(self, lesson: Lesson, contrast: Contrast) -> None:
        head, cases = lesson.head, contrast.cases
        if lesson.traits.kind == "error":
            lesson.head = replace(head, base_rate=self._base_rate)
        elif len(cases) >= _LEAST_FOR_A_BASE:
            lapsed = contrast.split(lesson.traits.signature).lapsed(lesson.traits.kind)
            base_rate = sum(bool(case.failed) for case in cases) / len(cases)
            lesson.head = replace(head, base_rate=base_rate, stands=head.stands if lapsed is None else not lapsed)

    def _key(self, traits: Traits, label: Purposes) -> str:
        """It has the partition in it, so a promoted copy never takes the place of a wider scope's own pattern."""
        about = "error" if traits.kind == "error" else (traits.kind == "risky_step", traits.task_type)
        return sha256(msgspec.json.encode((self._partition, self._shared, label, about, traits.signature))).hexdigest()


def _entry(case: Case, count: int, witness: bool) -> Entry:
    return Entry(case.id, case.owner, count, case.failed, witness)


def _step_entries(traits: Traits, contrast: Contrast) -> Iterator[Entry]:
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
