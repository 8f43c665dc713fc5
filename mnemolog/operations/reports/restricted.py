"""Reads and refusals of sensitive items."""

from mnemolog.domain.labels import CLASSIFICATIONS, LEVEL, Classification
from mnemolog.domain.times import to_datetime
from mnemolog.operations.reports.inquiry import Inquiry, period
from mnemolog.operations.reports.report import Definition, Findings, Parameter

PERIOD = (
    Parameter("since", "time", "The start of the period."),
    Parameter("until", "time", "Its end, which is left out."),
)


def _find(
    inquiry: Inquiry, classification: Classification = "restricted", since: int | None = None, until: int | None = None
) -> Findings:
    from mnemolog.projections.audit import questions

    within, name = period(since, until), inquiry.name
    calls = questions.sensitive_calls(inquiry.db, inquiry.tenant, CLASSIFICATIONS[LEVEL[classification] :], within)
    rows = [
        (
            c.position, to_datetime(c.at), "refused" if c.refusal else "read", c.refusal, c.operation, name(c.actor),
            c.grant or None, name(c.purpose or ""), *inquiry.whose(c.partition)[:2], name(c.cause), c.classification,
            None if c.refusal else c.stream, c.items,
        )
        for c in calls
    ]  # fmt: skip
    refusals = sum(call.refusal is not None for call in calls)
    summary = {
        "classification": classification,
        "reads": len(calls) - refusals,
        "refusals": refusals,
        "without_a_grant": sum(not call.grant for call in calls),
        "refused_tokens_or_rights": len(questions.blind_refusals(inquiry.db, inquiry.tenant, within)),
    }
    return Findings(rows, summary)


RESTRICTED = Definition(
    "restricted",
    "Who read, or was refused, restricted data, and under which grant?",
    (Parameter("classification", "classification", "The least sensitive to include. Default: restricted."), *PERIOD),
    {
        "position": "integer", "at": "time", "outcome": "text", "reason": "text", "operation": "text", "actor": "text",
        "grant": "text", "purpose": "text", "project": "text", "user": "text", "run": "text", "classification": "text",
        "receipt": "text", "items": "list",
    },
    _find,
)  # fmt: skip
