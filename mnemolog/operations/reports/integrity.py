"""Verification as a report. Tenants share one log and its seals, so the whole of it is checked."""

import re
from contextlib import suppress

from mnemolog.domain.actions import REPORT
from mnemolog.domain.errors import Corrupt
from mnemolog.domain.event_log import Problem
from mnemolog.domain.governance.erasures import events_at
from mnemolog.engine.arguments import OMITTED, optional_name
from mnemolog.engine.handle import Handle
from mnemolog.engine.table import operation
from mnemolog.operations.governance.arguments import Name, acting
from mnemolog.operations.reports.inquiry import Column, Findings, Inquiry, Layout, run_report
from mnemolog.operations.reports.report import Report
from mnemolog.operations.seals.notes import Seal
from mnemolog.operations.storage import health

_ERASURE_IDS = re.compile(r"(?<=does not cover) \(.*?\)")
_ELSEWHERE = "The log as a whole, or a part that is not this tenant's, fails the check. Its owner can see how."


@operation("reports.integrity", "inspect", action=REPORT, also="audit")
def integrity(
    handle: Handle, /, against: Seal | str | None = None, *, key: Name = OMITTED, tenant: Name = OMITTED
) -> Report:
    """Report whether anything in the log has been changed or cut off.

    It destroys nothing and leaves no read receipt, since nothing should be added to a log that may be damaged.

    Args:
        against: A seal that was kept elsewhere, or its text.
        key: The public key that must have signed that seal.
        tenant: The tenant to report on. A handle can name only its own.
    """
    pinned = optional_name(key, "key")

    def find(inquiry: Inquiry) -> Findings[tuple[str, Problem]]:
        found = health.verify(handle, against=against, key=pinned)
        problems = [problem for problem in found.problems if _may_see(inquiry, problem)]
        problems += [Problem(None, _ELSEWHERE)] if len(problems) < len(found.problems) else []
        caveats = list(found.caveats)
        if inquiry.access.origin.grant:  # the ids of erasures and the counts of files are those of every tenant
            caveats = [_ERASURE_IDS.sub("", text) for text in caveats if "blobs/" not in text]
        rows = [("problem", one) for one in problems] + [("caveat", Problem(None, text)) for text in caveats]
        return rows, {"ok": found.ok, "events": found.events, "sealed": found.sealed}

    return run_report(acting(handle, tenant).inspecting(), INTEGRITY, find, leaves_receipt=False)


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
INTEGRITY = Layout("integrity", "Has anything been changed or cut off?", _COLUMNS)
