"""Comparing each record that is new since the last consolidation with the older ones that resemble it."""

from functools import partial
from typing import NamedTuple

from msgspec.structs import replace

from mnemolog.domain.access import Access
from mnemolog.domain.batch import Batch
from mnemolog.domain.forming import progress, verdicts
from mnemolog.domain.forming.progress import Reached
from mnemolog.domain.forming.verdicts import Known
from mnemolog.domain.ids import reference
from mnemolog.engine.handle import Handle, Reading
from mnemolog.operations.forming import judge
from mnemolog.operations.forming.judge import FACT_CHARACTERS, FACTS_AT_ONCE, Comparison
from mnemolog.operations.forming.model_calls import Model, name_of
from mnemolog.operations.forming.rounds import Command
from mnemolog.projections.items import queries
from mnemolog.projections.items.gate import Gate
from mnemolog.projections.items.rows import Item


class _Page(NamedTuple):
    reached: Reached
    upto: int
    records: list[Known]
    comparisons: list[Comparison]


class Consolidation:
    def __init__(self, handle: Handle, model: Model, review: bool) -> None:
        self._handle, self._model, self._review = handle, model, review
        self._name = name_of(model)
        self.inputs: object = (None, review)

    def next(self, access: Access) -> Reading[_Page | None]:
        if not access.partition_of(access.default_scope):
            return Reading(None)
        handle, home = self._handle, access.partition_for(access.default_scope)
        gate, reached = Gate(replace(access, partitions=(home,))), progress.reached(handle.log, access, "", home)
        items = handle.derived.items.query(lambda db: queries.records(db, gate, reached.start(access), FACTS_AT_ONCE))
        if not items:
            return Reading(None)
        new = [i for i in items if not i.session and not reached.covers(i.position, i.level, tuple(i.purposes.split()))]
        new = [item for item in new if len(item.decoded().text) <= FACT_CHARACTERS]
        records = [judge.known_of(handle, item) for item in new]
        comparisons = [judge.compare(handle, access, i.decoded().text, partial(_is_comparable, i)) for i in new]
        read = [*new, *(item for comparison in comparisons for item in comparison.items)]
        return Reading(_Page(reached, items[-1].position, records, comparisons), list(dict.fromkeys(read)))

    def decide(self, work: _Page) -> Command:
        pairs = list(verdicts.for_records(work.records, judge.judge(self._model, work.comparisons)))
        used = [record for pair in pairs for record in pair]

        def command(batch: Batch, access: Access) -> None:
            progress.require_unchanged(batch, [reference(r.id, r.version) for r in used], {r.id: r.head for r in used})
            progress.advance(batch, access, work.reached, work.upto, self._name, len(work.records) - len(pairs))
            for going, staying in pairs:
                verdicts.carry_out(batch, access, verdicts.retraction(going, staying, self._name), self._review)

        return command


def _is_comparable(new: Item, old: Item) -> bool:
    """Whoever could see the record that goes must be able to see the one that stays."""
    alike = (old.partition, old.level, old.purposes) == (new.partition, new.level, new.purposes)
    return alike and old.position < new.position
