"""Graphiti's entity edges, or the facts that its servers return, saved as JSON."""

from collections.abc import Iterator
from datetime import UTC, datetime, timedelta
from pathlib import Path
from typing import Any

from msgspec.structs import replace

from mnemolog.formats.foreign import json_files
from mnemolog.formats.foreign.entries import ForeignFormat, kept, name_in, text_in, time_in
from mnemolog.formats.source import located
from mnemolog.operations.records.record_import import ForeignRecord

_FACTS = ("facts", "edges")
_LISTS = (*_FACTS, "nodes")
_EARLIEST, _MOMENT = datetime.min.replace(tzinfo=UTC), timedelta(microseconds=1)
_ENDS = ("source_node_uuid", "target_node_uuid")
_KEPT = ("name", "group_id", *_ENDS, "episodes", "attributes", "created_at", "valid_at", "invalid_at", "expired_at")


def _detect(path: Path) -> bool:
    return json_files.starts_with(path, _FACTS, {"uuid", "fact"}) or json_files.starts_with(
        path, ("nodes",), {"uuid", "group_id", "labels"}
    )


def _read(path: Path) -> Iterator[ForeignRecord]:
    names = {}
    # The nodes are read in a pass of their own, since they may follow their edges.
    for place, key, row, _ in json_files.rows(path, _LISTS):
        if key == "nodes":
            with located(place):
                names[name_in(row, "uuid")] = name_in(row, "name")
    for place, key, row, wrapper in json_files.rows(path, _LISTS):
        if key != "nodes":
            with located(place):
                yield replace(_record(place, row, names), origin=(row, wrapper))


def _record(place: str, row: dict[str, Any], names: dict[str, str]) -> ForeignRecord:
    starts = time_in(row, "valid_at") or time_in(row, "created_at")
    ends = time_in(row, "invalid_at") or time_in(row, "expired_at")
    if ends and (starts is None or ends <= starts):  # it was learnt after it ended, so it must never be current
        ends = max(ends, _EARLIEST + _MOMENT)
        starts = ends - _MOMENT
    subject, target = (names.get(str(row.get(end))) for end in _ENDS)
    details = kept(row, *_KEPT)
    if isinstance(attributes := details.get("attributes"), dict):
        attributes.pop("fact_embedding", None)
    triple = (subject, text_in(row, "name"), target) if subject and target else None
    return ForeignRecord(
        place, name_in(row, "uuid"), text_in(row, "fact"), None, starts, ends, {"graphiti": details}, triple
    )


GRAPHITI = ForeignFormat("graphiti", "Graphiti facts", _detect, _read, "group_id")
