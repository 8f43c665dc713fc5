"""How a value travels over HTTP, where its annotation alone doesn't say.

An argument's shape is declared on its operation, with `shapes=`. A result's shape is declared beside its type, in
`RESULTS`. The client and the server both work from these, so neither knows about any one feature.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

from msgspec import Struct
from msgspec.structs import astuple

from mnemolog.domain.ids import reference
from mnemolog.domain.results import Artifact, Hit, Hits, Passage, Proposal, Record
from mnemolog.engine.runs.call_context import is_inside_a_call


class Shape(NamedTuple):
    sent: Any
    """The type that the receiver decodes the JSON as. The OpenAPI document shows it."""
    to_sent: Callable[[Any], Any] = lambda value: value
    from_sent: Callable[[Any], Any] = lambda sent: sent


class SentHits(Struct, frozen=True):
    hits: list[Hit]
    receipt: str | None
    scope: str
    warning: str | None


def _hits_from_sent(sent: SentHits) -> Hits:
    """The server cuts each artifact's passage, except in a step of a run, whose recording must hold no copy of it."""
    is_cut = not is_inside_a_call()
    hits = [Passage(*astuple(hit)) if is_cut and isinstance(hit.item, Artifact) else hit for hit in sent.hits]
    return Hits(hits, sent.receipt, sent.scope, sent.warning)


RESULTS: dict[Any, Shape] = {
    Record: Shape(Record | Proposal),  # a write may have to wait for review
    Hits: Shape(SentHits, lambda hits: SentHits(list(hits), hits.receipt, hits.scope, hits.warning), _hits_from_sent),
}
"""The shapes of results, by the annotation that an operation returns."""

IDS: dict[type, Callable[[Any], str | int]] = {
    Record: lambda record: reference(record.id, record.version),
    Artifact: lambda artifact: reference(artifact.id, artifact.version),
}
"""The types of result that are not named by their `id` alone."""


def id_of(result: Any) -> str | int:
    """What is sent in place of a result, where a parameter such as `after` takes either the result or its id."""
    return IDS[type(result)](result) if type(result) in IDS else str(result.id)
