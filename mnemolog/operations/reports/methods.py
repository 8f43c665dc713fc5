"""The reports as methods, of `store.audit` and of `mem.reports`."""

from datetime import datetime
from typing import Any

from mnemolog.domain.labels import Classification
from mnemolog.engine.arguments import OMITTED
from mnemolog.engine.handle import Handle
from mnemolog.engine.table import operation
from mnemolog.operations.governance.arguments import Name, acting
from mnemolog.operations.reports import registry
from mnemolog.operations.reports.report import Report
from mnemolog.operations.seals.notes import Seal

When = datetime | None


def _report(
    handle: Handle, name: str, /, *, tenant: Name = OMITTED, actor: Name = OMITTED, **parameters: Any
) -> Report:
    given = {key: value for key, value in parameters.items() if value is not OMITTED}
    return registry.run(acting(handle, tenant, actor), name, given)


@operation("reports.person", "inspect", also="audit")
def person(handle: Handle, /, user: str, *, tenant: Name = OMITTED, actor: Name = OMITTED) -> Report:
    """What is held on a person, why, from where, and who read it."""
    return _report(handle, "person", tenant=tenant, actor=actor, user=user)


@operation("reports.export", "inspect", also="audit")
def export(handle: Handle, /, user: str, *, tenant: Name = OMITTED, actor: Name = OMITTED) -> Report:
    """A person's data, with what may hold other people's flagged for review."""
    return _report(handle, "export", tenant=tenant, actor=actor, user=user)


@operation("reports.erased", "inspect", also="audit")
def erased(
    handle: Handle, /, reference: str, *, user: Name = OMITTED, tenant: Name = OMITTED, actor: Name = OMITTED
) -> Report:
    """The erasures with this reference or id, each checked against the log again."""
    return _report(handle, "erased", tenant=tenant, actor=actor, reference=reference, user=user)


@operation("reports.holds", "inspect", also="audit")
def holds(handle: Handle, /, *, tenant: Name = OMITTED, actor: Name = OMITTED) -> Report:
    """Every legal hold, who placed it, and what it blocked."""
    return _report(handle, "holds", tenant=tenant, actor=actor)


@operation("reports.seen", "inspect", also="audit")
def seen(handle: Handle, /, answer: str, *, tenant: Name = OMITTED, actor: Name = OMITTED) -> Report:
    """What had been read for a message, a record, a receipt or a run, given its id."""
    return _report(handle, "seen", tenant=tenant, actor=actor, answer=answer)


@operation("reports.beliefs", "inspect", also="audit")
def beliefs(
    handle: Handle, /, at: When = None, *, user: Name = OMITTED, project: Name = OMITTED, tenant: Name = OMITTED,
    actor: Name = OMITTED,
) -> Report:  # fmt: skip
    """The records in force at a moment, as then known, and the runs that read one before it was corrected."""
    return _report(handle, "beliefs", tenant=tenant, actor=actor, at=at, user=user, project=project)


@operation("reports.restricted", "inspect", also="audit")
def restricted(
    handle: Handle, /, *, classification: Classification = "restricted", since: When = None, until: When = None,
    tenant: Name = OMITTED, actor: Name = OMITTED,
) -> Report:  # fmt: skip
    """Each read or refusal of items that are at least this sensitive."""
    period = {"since": since, "until": until}
    return _report(handle, "restricted", tenant=tenant, actor=actor, classification=classification, **period)


@operation("reports.integrity", "inspect", also="audit")
def integrity(
    handle: Handle, /, against: Seal | str | None = None, *, key: Name = OMITTED, tenant: Name = OMITTED
) -> Report:
    """Whether anything has been changed or cut off. `against` is a seal that was kept elsewhere."""
    return _report(handle, "integrity", tenant=tenant, against=against, key=key)


@operation("reports.completeness", "inspect", also="audit")
def completeness(
    handle: Handle, /, *, since: When = None, until: When = None, tenant: Name = OMITTED, actor: Name = OMITTED
) -> Report:
    """Whether a period's log is whole and sealed, and whether anything is overdue for removal now."""
    return _report(handle, "completeness", tenant=tenant, actor=actor, since=since, until=until)


@operation("reports.approvals", "inspect", also="audit")
def approvals(
    handle: Handle, /, *, since: When = None, until: When = None, tenant: Name = OMITTED, actor: Name = OMITTED
) -> Report:
    """Each change to what governs the tenant, and who approved it."""
    return _report(handle, "approvals", tenant=tenant, actor=actor, since=since, until=until)
