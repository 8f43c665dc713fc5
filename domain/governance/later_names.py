"""Names that were first used after the backup. A policy or a hold refers to them by id, so they must keep their ids."""

from collections.abc import Iterable, Iterator
from typing import NamedTuple

from mnemolog.domain.batch import Batch, Origin
from mnemolog.domain.bodies import body_of
from mnemolog.domain.events import Envelope
from mnemolog.domain.ids import parse_reference
from mnemolog.domain.names import NameBound, Named
from mnemolog.domain.ports import Log
from mnemolog.domain.values import encode


class Binding(NamedTuple):
    envelope: Envelope[NameBound]
    body: Named


def bindings_of(log: Log, targets: Iterable[str]) -> Iterator[Binding]:
    """Yield the binding of each target that is an unerased name, after those of the names that it lies within."""
    for target in filter(None, targets):
        event = log.event(parse_reference(target)[0], 1)
        if event and isinstance(event.envelope.facts, NameBound) and (body := body_of(event)):
            yield from bindings_of(log, [event.envelope.facts.parent])
            yield Binding(event.envelope, body)


def bind_again(batch: Batch, binding: Binding) -> None:
    """Bind a name to its old id, unless it still has an earlier bearer, whose erasure has yet to be applied again."""
    envelope, body = binding
    name = envelope.facts.binds(envelope.partition, body)
    needed = filter(None, (envelope.facts.parent, *envelope.subjects))
    if not batch.version(envelope.stream) and not batch.lookup(name) and all(map(batch.version, needed)):
        stream, payload = batch.start(envelope.stream, name), encode(body, "A name")
        batch.add(Origin(envelope.tenant), envelope.partition, stream, envelope.facts, payload, envelope.subjects)
