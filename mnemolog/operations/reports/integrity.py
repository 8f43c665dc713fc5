"""Verification as a report. Tenants share one log and its seals, so the whole of it is checked."""

import re
from contextlib import suppress

from mnemolog.domain.errors import Corrupt
from mnemolog.domain.event_log import Problem
from mnemolog.domain.governance.erasures import events_at
from mnemolog.operations.reports.inquiry import Column, Findings, Inquiry, Layout
from mnemolog.operations.seals.notes import Seal
from mnemolog.operations.storage import health

_ERASURE_IDS = re.compile(r"(?<=does not cover) \(.*?\)")
_ELSEWHERE = "The log as a whole, or a part that is not this tenant's, fails the check. Its owner can see how."


def find(against: Seal | str | None, key: str | None, inquiry: Inquiry) -> Findings[tuple[str, Problem]]:
    found = health.verify(inquiry.handle, against=against, key=key)
    problems = [problem for problem in found.problems if _may_see(inquiry, problem)]
    problems += [Problem(None, _ELSEWHERE)] if len(problems) < len(found.problems) else []
    caveats = list(found.caveats)
    if inquiry.access.origin.grant:  # the ids of erasures and the counts of files are those of every tenant
        caveats = [_ERASURE_IDS.sub("", text) for text in caveats if "blobs/" not in text]
    rows = [("problem", one) for one in problems] + [("caveat", Problem(None, text)) for text in caveats]
    return rows, {"ok": found.ok, "events": found.events, "sealed": found.sealed}


def _may_see(inquiry: Inquiry, problem: Problem) -> bool:
    if not inquiry.access.origin.grant:
        return True
    with suppress(Corrupt):  # if the event can't be read, nobody can say whose it was
        events = events_at(inquiry.log, [problem.position] if problem.position else [])
        return any(event.envelope.tenant == inquiry.tenant for event in events)
    return False


_COLUMNS: list[Column[tuple[str, Problem]]] = [
    Column("finding", "text", lambda _, finding: finding[0]),
    Column("position", "integer", lambda _, finding: finding[1].position),
    Column("text", "text", lambda _, finding: finding[1].text),
]
LAYOUT = Layout("integrity", "Has anything been changed or cut off?", _COLUMNS)
