"""Reads and refusals of sensitive items."""

from datetime import datetime

from mnemolog.domain.actions import REPORT
from mnemolog.domain.labels import CLASSIFICATIONS, LEVEL, Classification
from mnemolog.domain.times import to_datetime
from mnemolog.domain.values import check_choice
from mnemolog.engine.arguments import OMITTED
from mnemolog.engine.handle import Handle
from mnemolog.engine.table import operation
from mnemolog.operations.governance.arguments import Name, acting
from mnemolog.operations.reports.inquiry import Column, Findings, Inquiry, Layout, period, run_report
from mnemolog.operations.reports.report import Report
from mnemolog.projections.audit import questions
from mnemolog.projections.audit.questions import SensitiveCall


@operation("reports.restricted", "inspect", action=REPORT, also="audit")
def restricted(
    handle: Handle,
    /,
    *,
    classification: Classification = "restricted",
    since: datetime | None = None,
    until: datetime | None = None,
    tenant: Name = OMITTED,
    actor: Name = OMITTED,
) -> Report:
    """Report each read that returned a sensitive item, and each refusal of one.

    Args:
        classification: The least sensitive classification to include. The default is restricted.
        since: The start of the period.
        until: The end of the period, which is left out.
        tenant: The tenant to report on. A handle can name only its own.
        actor: Who is asking, for the read receipt. Under a token, the grant says that.
    """
    least = check_choice("restricted" if classification is None else classification, "classification", CLASSIFICATIONS)
    within = period(since, until)

    def find(inquiry: Inquiry) -> Findings[SensitiveCall]:
        calls = questions.sensitive_calls(inquiry.db, inquiry.tenant, CLASSIFICATIONS[LEVEL[least] :], within)
        refusals = sum(call.refusal is not None for call in calls)
        return calls, {
            "classification": least,
            "reads": len(calls) - refusals,
            "refusals": refusals,
            "without_a_grant": sum(not call.grant for call in calls),
            "refused_tokens_or_rights": len(questions.refusals_without_item(inquiry.db, inquiry.tenant, within)),
        }

    return run_report(acting(handle, tenant, actor), RESTRICTED, find)


_COLUMNS: list[Column[SensitiveCall]] = [
    Column("position", "integer", lambda _, call: call.position),
    Column("at", "time", lambda _, call: to_datetime(call.at)),
    Column("outcome", "text", lambda _, call: "refused" if call.refusal else "read"),
    Column("reason", "text", lambda _, call: call.refusal),
    Column("operation", "text", lambda _, call: call.operation),
    Column("actor", "text", lambda inquiry, call: inquiry.name(call.actor)),
    Column("grant", "text", lambda _, call: call.grant or None),
    Column("purpose", "text", lambda inquiry, call: inquiry.name(call.purpose or "")),
    Column("project", "text", lambda inquiry, call: inquiry.whose(call.partition).project),
    Column("user", "text", lambda inquiry, call: inquiry.whose(call.partition).user),
    Column("run", "text", lambda inquiry, call: inquiry.name(call.cause)),
    Column("classification", "text", lambda _, call: call.classification),
    Column("receipt", "text", lambda _, call: None if call.refusal else call.stream),
    Column("items", "list", lambda _, call: call.items),
]
RESTRICTED = Layout("restricted", "Who read, or was refused, restricted data, and under which grant?", _COLUMNS)
