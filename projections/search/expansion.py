"""Widening a search to the records that its best hits are linked to, or share an entity with."""

from collections import Counter
from typing import Any

import apsw
import numpy as np

from mnemolog.projections.items import graph
from mnemolog.projections.items.gate import Gate
from mnemolog.projections.items.rows import RECORD, Item

_SEEDS = 5
_REACHED = 50  # from each seed
_SHARE_A_STEP = 0.7


def expanded(db: apsw.Connection, gate: Gate, items: list[Item], totals: Any, depth: int) -> tuple[list[Item], Any]:
    """Return the items followed by those newly reached, and what each gains, as a share of the best total.

    A gain closes part of the gap to the best hit, so nothing overtakes that hit for its connections alone.
    """
    own = totals / totals.max()
    records = (slot for slot in np.argsort(-own, kind="stable").tolist() if items[slot].kind == RECORD and own[slot])
    known = {item.position: item for item in items}
    lent: dict[int, float] = {}
    for _, seed in zip(range(_SEEDS), records, strict=False):
        steps = graph.Walk(db, gate, _REACHED).from_record(items[seed], depth)
        crowds = Counter(step.entity for step in steps)
        shares = {items[seed].stream: float(own[seed])}
        for step in steps:
            # An entity that many records name says little about any two of them.
            thinning = crowds[step.entity] ** 0.5 if step.entity else 1
            share = shares[step.item.stream] = shares[step.via] * _SHARE_A_STEP / thinning
            known.setdefault(step.item.position, step.item)
            lent[step.item.position] = max(share, lent.get(step.item.position, 0.0))
    gap = 1 - np.pad(own, (0, len(known) - len(items)))
    return list(known.values()), gap * np.array([lent.get(position, 0.0) for position in known])
