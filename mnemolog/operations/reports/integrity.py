"""Verification as a report. Tenants share one log and its seals, so the whole of it is checked."""

import re
from contextlib import suppress

from mnemolog.domain.errors import Corrupt, Invalid
from mnemolog.domain.event_log import Problem
from mnemolog.operations.reports.inquiry import Inquiry
from mnemolog.operations.reports.report import Definition, Findings, Parameter
from mnemolog.operations.seals.notes import Seal, as_seal, check_key
from mnemolog.operations.storage import health
from mnemolog.replay.loop import quiet

_ERASURE_IDS = re.compile(r"(?<=does not cover) \(.*?\)")
_ELSEWHERE = "The log as a whole, or a part that is not this tenant's, fails the check. Its owner can see how."


def _find(inquiry: Inquiry, against: Seal | str | None = None, key: str | None = None) -> Findings:
    if key is not None and against is None:
        raise Invalid("A key pins the signer of a seal. Give the seal too, as `against`.")
    seal = None if against is None else as_seal(against)
    found = health.verify(inquiry.engine, quiet, seal, None if key is None else check_key(key))
    shown = [problem for problem in found.problems if _may_see(inquiry, problem)]
    rows = [("problem", problem.position, problem.text) for problem in shown]
    rows += [("problem", None, _ELSEWHERE)] if len(shown) < len(found.problems) else []
    caveats = list(found.caveats)
    if inquiry.access.origin.grant:  # erasures' ids and counts of files are every tenant's
        caveats = [_ERASURE_IDS.sub("", text) for text in caveats if "blobs/" not in text]
    rows += [("caveat", None, caveat) for caveat in caveats]
    return Findings(rows, {"ok": found.ok, "events": found.events, "sealed": found.sealed})


def _may_see(inquiry: Inquiry, problem: Problem) -> bool:
    if not inquiry.access.origin.grant:
        return True
    with suppress(Corrupt):  # then nobody can say whose it was
        events = inquiry.events_at([problem.position] if problem.position else [])
        return any(event.envelope.tenant == inquiry.tenant for event in events)
    return False


INTEGRITY = Definition(
    "integrity",
    "Has anything been changed or cut off?",
    (
        Parameter("against", "seal", "A seal that was kept elsewhere."),
        Parameter("key", "name", "The public key that must have signed it."),
    ),
    {"finding": "text", "position": "integer", "text": "text"},
    _find,
    appends=False,
)
