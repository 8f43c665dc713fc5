"""How the types of the library's arguments and results look in JSON."""

import collections.abc as abc
import operator
import os
from collections.abc import Callable
from datetime import datetime, timedelta
from functools import reduce
from types import NoneType, UnionType
from typing import Annotated, Any, NamedTuple, Union, get_args, get_origin

from msgspec import Meta, Struct, ValidationError, convert, defstruct
from msgspec.structs import astuple, fields, replace

from mnemolog.domain.results import Artifact, Hit, Hits, Passage, Proposal, Record
from mnemolog.engine.arguments import Omitted
from mnemolog.engine.runs.port import is_inside_a_call
from mnemolog.operations.contracts.commands import Contract, Reset
from mnemolog.operations.reports.report import Report

_SUMMARY_TIMES = frozenset({"at"})
LISTS = (abc.Sequence, abc.Iterable, abc.Collection, list)


class SentHits(Struct, frozen=True):
    hits: list[Hit]
    receipt: str | None
    scope: str
    warning: str | None


class SentContract(Struct, frozen=True):
    """A period is an ISO 8601 duration, or "forever"."""

    kind: str | None
    category: str | None
    keep: str | None
    reset_on: str | None
    effective: str | None


SentReset = defstruct(
    "SentReset", [(f.name, list[SentContract] if f.name == "contracts" else f.type) for f in fields(Reset)]
)


class Shape(NamedTuple):
    """For a result or an argument that is not plain data."""

    sent: Any
    to_sent: Callable[[Any], Any]
    from_sent: Callable[[Any], Any]


def same(value: Any) -> Any:
    return value


def period_from_sent(period: Any) -> Any:
    """A text that is no ISO 8601 duration stays as it is."""
    try:
        return convert(period, timedelta)
    except ValidationError:
        return period


def _contracts(sent: list[Any]) -> list[Contract]:
    return [
        Contract(c.kind, c.category, period_from_sent(c.keep), c.reset_on, period_from_sent(c.effective)) for c in sent
    ]


def _reset(sent: Any) -> Reset:
    return replace(Reset(*astuple(sent)), contracts=tuple(_contracts(sent.contracts)))


def _hit(hit: Hit) -> Hit:
    """The server cuts an artifact's passage, except for a step of a run, which must hold no copy of it."""
    return Passage(*astuple(hit)) if isinstance(hit.item, Artifact) and not is_inside_a_call() else hit


def _report(sent: Report) -> Report:
    """Its cells have no annotations, so its times come as text."""
    kinds = [datetime | None if kind == "time" else Any for kind in sent.types]
    rows = [tuple(map(convert, row, kinds)) for row in sent.rows]
    times = {key: convert(sent.summary[key], datetime | None) for key in _SUMMARY_TIMES & sent.summary.keys()}
    return replace(sent, rows=rows, summary=sent.summary | times)


RESULTS: dict[Any, Shape] = {
    list[Contract]: Shape(list[SentContract], same, _contracts),
    Reset: Shape(SentReset, same, _reset),
    Report: Shape(Report, same, _report),
    Record: Shape(Record | Proposal, same, same),  # a write may have to wait for review
    Hits: Shape(
        SentHits,
        lambda hits: SentHits(list(hits), hits.receipt, hits.scope, hits.warning),
        lambda sent: Hits([*map(_hit, sent.hits)], sent.receipt, sent.scope, sent.warning),
    ),
}


def cursor_of(item: Any) -> str | int:
    """What `after=` takes in place of an item."""
    if hasattr(item, "number"):
        return int(item.number)
    is_version = hasattr(item, "version") and not isinstance(item, Proposal)
    return f"{item.id}.{item.version}" if is_version else str(item.id)


def argument_type(annotation: Any) -> Any:
    """None for a function, which can't be sent. Where a result or its id would do, the id is sent."""
    origin, parts = get_origin(annotation), get_args(annotation)
    if origin is os.PathLike:
        raise TypeError("A request never names a file for the server to open.")
    if origin is abc.Callable or annotation is Omitted:
        return None
    if origin in (Union, UnionType):
        by_id = any(part in (str, int) or get_origin(part) is abc.Mapping for part in parts)
        kept = [argument_type(part) for part in parts if not (by_id and is_struct(part))]
        kept = [part for part in kept if part is not None]
        return None if kept in ([], [NoneType]) else Any if Any in kept else reduce(operator.or_, kept)
    if origin in LISTS:
        return list[argument_type(parts[0])]  # type: ignore[misc]
    if origin is abc.Mapping:
        return dict[parts[0], argument_type(parts[1])]  # type: ignore[valid-type,misc]
    return Annotated[datetime, Meta(tz=True)] if annotation is datetime else annotation


def is_struct(annotation: Any) -> bool:
    return isinstance(annotation, type) and issubclass(annotation, Struct)
