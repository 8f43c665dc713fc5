"""Reads and refusals of sensitive items."""

from mnemolog.domain.labels import CLASSIFICATIONS, LEVEL, Classification
from mnemolog.domain.times import to_datetime
from mnemolog.operations.reports.inquiry import Column, Findings, Inquiry, Layout
from mnemolog.projections.audit import questions
from mnemolog.projections.audit.questions import Period, SensitiveCall


def find(least: Classification, within: Period, inquiry: Inquiry) -> Findings[SensitiveCall]:
    calls = questions.sensitive_calls(inquiry.db, inquiry.tenant, CLASSIFICATIONS[LEVEL[least] :], within)
    refusals = sum(call.refusal is not None for call in calls)
    return calls, {
        "classification": least,
        "reads": len(calls) - refusals,
        "refusals": refusals,
        "without_a_grant": sum(not call.grant for call in calls),
        "refused_tokens_or_rights": len(questions.refusals_without_item(inquiry.db, inquiry.tenant, within)),
    }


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
LAYOUT = Layout("restricted", "Who read, or was refused, restricted data, and under which grant?", _COLUMNS)
