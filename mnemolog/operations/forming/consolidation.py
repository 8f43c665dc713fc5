"""Each record that is new since the last consolidation, compared with the older ones that resemble it."""

from collections.abc import Iterator
from functools import partial
from typing import NamedTuple

import apsw
from msgspec.structs import replace

from mnemolog.domain.access import Access
from mnemolog.domain.batch import Batch
from mnemolog.domain.forming import progress
from mnemolog.domain.forming.progress import Reached, Verdict
from mnemolog.domain.ids import reference
from mnemolog.domain.operations import Operation
from mnemolog.domain.records import Change
from mnemolog.engine.handle import Handle, Reading
from mnemolog.operations.forming import judge
from mnemolog.operations.forming.judge import FACT_CHARACTERS, FACTS_AT_ONCE, Case, Ruling, Similar
from mnemolog.operations.forming.model_calls import Model, name_of
from mnemolog.operations.forming.rounds import Command
from mnemolog.projections.items import queries
from mnemolog.projections.items.gate import Gate
from mnemolog.projections.items.rows import Item


class _Page(NamedTuple):
    reached: Reached
    upto: int
    records: list[Similar]
    cases: list[Case]


class Consolidation:
    operation: Operation = "extract"

    def __init__(self, handle: Handle, model: Model, review: bool) -> None:
        self._handle, self._model, self._review = handle, model, review
        self._name = name_of(model)
        self.inputs: object = (None, review)

    def next(self, access: Access) -> Reading[_Page | None]:
        handle, place = self._handle, access.place
        if not {"user": place.member, "agent": place.agent, "project": place.project}.get(access.default_scope, True):
            return Reading(None)
        home = access.partition_for(access.default_scope)
        own, reached = replace(access, partitions=(home,)), progress.reached(handle.log, access, "", home)
        if not (items := handle.derived.items.query(partial(_after, own, reached.start(access)))):
            return Reading(None)
        new = (i for i in items if not i.session and not reached.covers(i.position, i.level, tuple(i.purposes.split())))
        records = [s for s in (judge.similar_of(handle, item) for item in new) if len(s.text) <= FACT_CHARACTERS]
        cases = [judge.case_of(handle, access, s.text, partial(_is_comparable, s.item)) for s in records]
        read = {s.item.position: s.item for s in (*records, *(s for case in cases for s in case.similar))}
        return Reading(_Page(reached, items[-1].position, records, cases), list(read.values()))

    def decide(self, work: _Page) -> Command:
        pairs = list(_retirements(work.records, judge.judge(self._model, work.cases)))
        heads = {similar.known.id: similar.known.head for pair in pairs for similar in pair}

        def command(batch: Batch, access: Access) -> None:
            progress.require_unchanged(batch, [_reference(similar) for pair in pairs for similar in pair], heads)
            progress.advance(batch, access, work.reached, work.upto, self._name, len(work.records) - len(pairs))
            for going, staying in pairs:
                change = Change(sources=(_reference(staying),), trust=staying.known.trust)
                change = replace(change, metadata={"model": self._name})
                progress.carry_out(batch, access, Verdict("retract", change, going.known), self._review)

        return command


def _after(access: Access, position: int, db: apsw.Connection) -> list[Item]:
    return queries.records(db, Gate(access), position, FACTS_AT_ONCE)


def _reference(similar: Similar) -> str:
    return reference(similar.item.stream, similar.item.version)


def _is_comparable(new: Item, old: Item) -> bool:
    """Whoever could see the record that goes must be able to see the one that stays."""
    alike = (old.partition, old.level, old.purposes) == (new.partition, new.level, new.purposes)
    return alike and old.position < new.position


def _retirements(records: list[Similar], rulings: list[Ruling]) -> Iterator[tuple[Similar, Similar]]:
    """Each record that goes, with the one that is the reason."""
    gone: set[str] = set()
    for new, (action, old) in zip(records, rulings, strict=True):
        if old is None or not gone.isdisjoint((new.known.id, old.known.id)):
            continue
        if action == "skip":
            going, staying = sorted((new, old), key=_worth)
        else:
            going, staying = sorted((old, new), key=lambda similar: similar.item.at)
        if action != "skip" or _lasts(staying.item) >= _lasts(going.item):
            gone.add(going.known.id)
            yield going, staying


def _worth(similar: Similar) -> tuple[int, bool, float]:
    """Of two that say the same, the one to keep. Code may look a record up by its key."""
    return similar.item.trust, similar.item.decoded().key is not None, _lasts(similar.item)


def _lasts(item: Item) -> float:
    return min((end for end in (item.expires_at, item.valid_until) if end is not None), default=float("inf"))
