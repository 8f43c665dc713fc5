"""An `Access` as SQL. Every query on items starts here, so scope, clearance, purpose, validity and expiry come before
ranking and paging."""

from collections.abc import Sequence
from typing import Any

import apsw
import msgspec
from msgspec import Struct
from msgspec.structs import replace

from mnemolog.domain.access import Access
from mnemolog.domain.filters import Filter
from mnemolog.domain.labels import LEVEL, TRUST_LEVEL, Trust
from mnemolog.domain.times import LATEST

# The unary plus keeps the planner off the partition index when a query has a better one.
IN_SCOPE = "+i.partition IN (SELECT value FROM json_each(:partitions))"
# Ids are of one length and are joined by spaces, so one can't be found inside others.
CLEARED = """i.level <= :clearance AND (:purposes IS NULL OR i.purposes = ''
    OR EXISTS (SELECT 1 FROM json_each(:purposes) own WHERE instr(i.purposes, own.value)))"""
PERMITTED = f"{IN_SCOPE} AND {CLEARED}"

# A record's current version is the one that became true last, among those known and not retracted. A later version
# hides an earlier one even when it is itself expired, erased or above the caller's clearance, and a supersession
# hides it in the same way. An artifact's current version is the last written.
_CURRENT = """
    i.body IS NOT NULL AND i.recorded_at <= :known_at
    AND (i.retired_at IS NULL OR i.retired_at > :known_at)
    AND (i.expires_at IS NULL OR i.expires_at > :expired_by)
    AND CASE i.kind WHEN 'message' THEN i.at <= :said_by WHEN 'artifact' THEN
        i.at <= :said_by AND (:every_version OR NOT EXISTS (
            SELECT 1 FROM items later WHERE later.stream = i.stream AND later.version = i.version + 1
                AND later.at <= :said_by AND later.recorded_at <= :known_at {later}))
    ELSE
        i.at <= :valid_at AND (i.valid_until IS NULL OR i.valid_until > :valid_at) AND NOT EXISTS (
            SELECT 1 FROM items later
            WHERE later.kind IN ('record', 'supersession') AND later.stream = i.stream
                AND (later.at, later.version) > (i.at, i.version)
                AND later.at <= :valid_at AND later.recorded_at <= :known_at {later}
                AND (later.retired_at IS NULL OR later.retired_at > :known_at))
    END"""

_KNOWN = "i.recorded_at <= :known_at AND (i.retired_at IS NULL OR i.retired_at > :known_at)"

# A fork doesn't see what was written after its fork point, such as the rest of the run that it was made from.
_LAYER = "AND {0}.position <= coalesce((SELECT value FROM json_each(:layers) WHERE key = {0}.partition), :shared_upto)"
_NOT_LAPSED = """ AND NOT EXISTS (
    SELECT 1 FROM lapses WHERE lapses.position = {0}.position AND since <= :known_at AND until > :known_at)"""


class Selection(Struct, frozen=True):
    """What a caller asks for, within what they may see. It can only narrow."""

    kinds: tuple[str, ...] | None = None
    where: Filter | None = None
    valid_at: int | None = None
    known_at: int | None = None
    since: int | None = None
    until: int | None = None
    session: str | None = None  # an id; empty for a session that doesn't exist
    scope: str | None = None
    every_version: bool = False  # of an artifact, and not only its latest
    min_trust: Trust | None = None
    without: tuple[int, ...] = ()  # the positions of items to leave out


class _Metadata(Struct):
    metadata: dict[str, Any] = {}


_metadata = msgspec.json.Decoder(_Metadata).decode


class Gate:
    """`sql` is a condition on `items i`, with its values in `values`. Rows must then also pass `matches`.

    `link_sql` is one on `edges i`. Both ends of a link must then also pass.
    """

    def __init__(self, access: Access, selection: Selection | None = None) -> None:
        selection = selection or Selection()
        self.partitions = access.partitions
        self.filtered = selection.where is not None
        self._where = selection.where
        now = access.now if selection.known_at is None else min(access.now, selection.known_at)
        self.values: dict[str, Any] = {
            **permissions(access),
            "now": now,
            "expired_by": access.clock,  # asking about an earlier time brings nothing back
            "every_version": selection.every_version,
            "known_at": LATEST if selection.known_at is None else selection.known_at,
            "valid_at": now if selection.valid_at is None else selection.valid_at,
            "said_by": LATEST if selection.valid_at is None else selection.valid_at,
        }
        layer = _LAYER if access.layers else ""
        also = layer + ("" if selection.known_at is None else _NOT_LAPSED)
        self.sql = f"{PERMITTED} AND {_CURRENT.format(later=also.format('later'))} {also.format('i')}"
        self.link_sql = f"{PERMITTED} AND {_KNOWN} {layer.format('i')}"
        if access.layers:
            self.values["shared_upto"] = access.layers[0].upto
            self.values["layers"] = msgspec.json.encode(dict(access.layers)).decode()
        kinds = None if selection.kinds is None else msgspec.json.encode(selection.kinds).decode()
        self._narrow("iif(i.form = '', i.kind, i.form) IN (SELECT value FROM json_each(:kinds))", "kinds", kinds)
        self._narrow("i.at >= :since", "since", selection.since)
        self._narrow("i.at < :until", "until", selection.until)
        self._narrow(":session <> '' AND :session IN (i.stream, i.session)", "session", selection.session)
        left_out = str(list(selection.without)) if selection.without else None
        self._narrow("i.position NOT IN (SELECT value FROM json_each(:left_out))", "left_out", left_out)
        self._narrow("i.scope = :scope", "scope", selection.scope)
        self._narrow("i.trust >= :trust", "trust", selection.min_trust and TRUST_LEVEL[selection.min_trust])

    def matches(self, body: bytes) -> bool:
        return self._where is None or self._where(_metadata(body).metadata)

    def admit(self, db: apsw.Connection, positions: Sequence[int] | Any, most: int) -> list[int]:
        """Return the first `most` of these positions that pass, however many others come before them."""
        columns = "i.position, i.body" if self.filtered else "i.position, NULL"
        sql = f"SELECT {columns} FROM carray(:batch) CROSS JOIN items i ON i.position = value WHERE {self.sql}"
        admitted: list[int] = []
        start, size = 0, most
        while start < len(positions) and len(admitted) < most:
            rows = db.execute(sql, {**self.values, "batch": int_array(positions[start : start + size])})
            admitted += [position for position, body in rows if body is None or self.matches(body)]
            start, size = start + size, min(2 * size, 20_000)
        return admitted[:most]

    def _narrow(self, condition: str, name: str, value: object) -> None:
        if value is not None:
            self.sql += f" AND {condition}"
            self.values[name] = value


def auditors_gate(access: Access, partitions: tuple[str, ...], moment: int) -> Gate:
    """Admit all that was valid and known in these partitions at a moment, whatever its labels.

    An auditor is told that each item exists. Ask `Access.objection_anywhere` before showing its content.
    """
    everything = replace(access, partitions=partitions, clearance="restricted")
    gate = Gate(everything, Selection(valid_at=moment, known_at=moment))
    # What a legal hold or the policy's floor has kept past its ttl is admitted too, if it was unexpired then.
    gate.values |= {"purposes": None, "expired_by": min(gate.values["now"], access.clock)}
    return gate


def permissions(access: Access) -> dict[str, Any]:
    """The values that `PERMITTED` takes."""
    purposes = access.purposes
    return {
        "partitions": msgspec.json.encode(access.partitions).decode(),
        "clearance": LEVEL[access.clearance],
        "purposes": None if purposes is None else msgspec.json.encode(purposes).decode(),
    }


def int_array(values: Sequence[int] | Any) -> Any:
    """Make a value for SQLite's carray(). There must be at least one number."""
    import numpy as np

    array: Any = np.ascontiguousarray(values, np.int64)
    return apsw.carray(array, flags=apsw.SQLITE_CARRAY_INT64)
