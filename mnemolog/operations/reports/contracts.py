"""What a change of contracts changed, for the report of approvals."""

from typing import Any

from mnemolog.domain.events import Envelope
from mnemolog.domain.learning.contracts import Clause, clauses_in
from mnemolog.operations.reports.inquiry import Inquiry


def contract_details(inquiry: Inquiry, envelope: Envelope[Any]) -> dict[str, Any]:
    was, now = (clauses_in(inquiry.log.event(envelope.stream, v)) for v in (envelope.version - 1, envelope.version))
    old, new = ({clause.covers: _terms(clause) for clause in clauses} for clauses in (was, now))
    changed = [
        {**({"kind": key[0]} if key[0] else {"category": key[1]}), "from": old.get(key), "to": new.get(key)}
        for key in old | new
        if old.get(key) != new.get(key)
    ]
    return {"agent": inquiry.name(envelope.partition) or "(erased)", "contracts": changed}


def _terms(clause: Clause) -> dict[str, Any]:
    terms = {"keep_micros" if isinstance(clause.keep, int) else "keep": clause.keep, "reset_on": clause.reset_on}
    return {name: value for name, value in terms.items() if value is not None}
