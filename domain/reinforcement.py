"""Saying that some items were of use. Only this moves a forgetting curve, so that no mere read changes a ranking."""

from collections.abc import Sequence

from mnemolog.domain.access import Access
from mnemolog.domain.batch import Batch
from mnemolog.domain.events import Facts
from mnemolog.domain.ids import Span, new_id, spans_of
from mnemolog.domain.timeline import require_source


class ItemsReinforced(Facts, frozen=True):
    TYPE = "memory.reinforced"
    spans: tuple[Span, ...]


def reinforce(batch: Batch, access: Access, items: Sequence[str]) -> None:
    found = [require_source(batch, access, item) for item in items]
    # Each event lies in its items' own partition: moving what others see is a write there.
    for partition in dict.fromkeys(envelope.partition for envelope in found):
        versions = dict.fromkeys((e.stream, e.version) for e in found if e.partition == partition)
        target = access.home if access.layers else partition
        batch.add(access.origin, target, batch.start(new_id()), ItemsReinforced(spans_of(versions)))
