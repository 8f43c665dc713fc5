"""The ten reports as operations. Each has a module beside this one, which finds its rows and lays out its columns."""

from datetime import datetime
from functools import partial

from mnemolog.domain.actions import REPORT
from mnemolog.domain.errors import Invalid
from mnemolog.domain.labels import CLASSIFICATIONS, Classification
from mnemolog.domain.times import EARLIEST, LATEST, optional_micros
from mnemolog.domain.values import check_choice, check_name
from mnemolog.engine.arguments import OMITTED, optional_name
from mnemolog.engine.handle import Handle
from mnemolog.engine.table import operation
from mnemolog.operations.erasure.speakers import recognise_speaker
from mnemolog.operations.governance.arguments import Name, acting
from mnemolog.operations.reports import (
    approvals,
    beliefs,
    completeness,
    erased,
    export,
    holds,
    integrity,
    person,
    restricted,
    seen,
)
from mnemolog.operations.reports.inquiry import run_report
from mnemolog.operations.reports.report import Report
from mnemolog.operations.seals.notes import Seal
from mnemolog.projections.audit.questions import Period

When = datetime | None
_MODULES = (person, export, erased, holds, seen, beliefs, restricted, integrity, completeness, approvals)
LAYOUTS = [module.LAYOUT for module in _MODULES]


@operation("reports.person", "inspect", action=REPORT, also="audit")
def report_person(handle: Handle, /, user: str, *, tenant: Name = OMITTED, actor: Name = OMITTED) -> Report:
    """Report what is held on a person, why, from where, and who has read it. It shows no content.

    Args:
        user: The person to report on.
        tenant: The tenant to report on. A handle can name only its own.
        actor: Who is asking, for the read receipt. Under a token, the grant says that.
    """
    handle = acting(handle, tenant, actor)
    recognise_speaker(handle, check_name(user, "user"))
    return run_report(handle, person.LAYOUT, partial(person.find, user))


@operation("reports.export", "inspect", action=REPORT, also="audit")
def report_export(handle: Handle, /, user: str, *, tenant: Name = OMITTED, actor: Name = OMITTED) -> Report:
    """Report a person's data with its content, and flag for review whatever may hold other people's.

    Args:
        user: The person whose data it is.
        tenant: The tenant to report on. A handle can name only its own.
        actor: Who is asking, for the read receipt. Under a token, the grant says that.
    """
    handle = acting(handle, tenant, actor)
    recognise_speaker(handle, check_name(user, "user"))
    return run_report(handle, export.LAYOUT, partial(export.find, user))


@operation("reports.erased", "inspect", action=REPORT, also="audit")
def report_erased(
    handle: Handle, /, reference: str, *, user: Name = OMITTED, tenant: Name = OMITTED, actor: Name = OMITTED
) -> Report:
    """Report the erasures with a reference, checking each against the log again. `summary["ok"]` is the verdict.

    Args:
        reference: The reason given to the erasure, or its id.
        user: Also check that the erasure was of this user, and that the name is now unknown.
        tenant: The tenant to report on. A handle can name only its own.
        actor: Who is asking, for the read receipt. Under a token, the grant says that.
    """
    find = partial(erased.find, check_name(reference, "reference"), optional_name(user, "user"))
    return run_report(acting(handle, tenant, actor), erased.LAYOUT, find)


@operation("reports.holds", "inspect", action=REPORT, also="audit")
def report_holds(handle: Handle, /, *, tenant: Name = OMITTED, actor: Name = OMITTED) -> Report:
    """Report every legal hold, released or not, with who placed it and the erasures that it blocked.

    Args:
        tenant: The tenant to report on. A handle can name only its own.
        actor: Who is asking, for the read receipt. Under a token, the grant says that.
    """
    return run_report(acting(handle, tenant, actor), holds.LAYOUT, holds.find)


@operation("reports.seen", "inspect", action=REPORT, also="audit")
def report_seen(handle: Handle, /, answer: str, *, tenant: Name = OMITTED, actor: Name = OMITTED) -> Report:
    """Report what an agent had read when it gave an answer, at the versions that it was given.

    Args:
        answer: The id of a message, a record, a read receipt or a run.
        tenant: The tenant to report on. A handle can name only its own.
        actor: Who is asking, for the read receipt. Under a token, the grant says that.
    """
    return run_report(acting(handle, tenant, actor), seen.LAYOUT, partial(seen.find, check_name(answer, "answer")))


@operation("reports.beliefs", "inspect", action=REPORT, also="audit")
def report_beliefs(
    handle: Handle,
    /,
    at: When = None,
    *,
    user: Name = OMITTED,
    project: Name = OMITTED,
    tenant: Name = OMITTED,
    actor: Name = OMITTED,
) -> Report:
    """Report the records that were in force at a moment, and the runs that read one before it was corrected.

    Args:
        at: The moment, as it was known then. The default is now.
        user: List only this user's records, and those shared with them.
        project: List only this project's records, and the tenant's.
        tenant: The tenant to report on. A handle can name only its own.
        actor: Who is asking, for the read receipt. Under a token, the grant says that.
    """
    scope = optional_name(user, "user"), optional_name(project, "project")
    find = partial(beliefs.find, optional_micros(at, "at"), *scope)
    return run_report(acting(handle, tenant, actor), beliefs.LAYOUT, find)


@operation("reports.restricted", "inspect", action=REPORT, also="audit")
def report_restricted(
    handle: Handle,
    /,
    *,
    classification: Classification = "restricted",
    since: When = None,
    until: When = None,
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
    find = partial(restricted.find, least, _period(since, until))
    return run_report(acting(handle, tenant, actor), restricted.LAYOUT, find)


@operation("reports.integrity", "inspect", action=REPORT, also="audit")
def report_integrity(
    handle: Handle, /, against: Seal | str | None = None, *, key: Name = OMITTED, tenant: Name = OMITTED
) -> Report:
    """Report whether anything in the log has been changed or cut off.

    It destroys nothing and leaves no read receipt, since nothing should be added to a log that may be damaged.

    Args:
        against: A seal that was kept elsewhere, or its text.
        key: The public key that must have signed that seal.
        tenant: The tenant to report on. A handle can name only its own.
    """
    find = partial(integrity.find, against, optional_name(key, "key"))
    return run_report(acting(handle, tenant).inspecting(), integrity.LAYOUT, find, leaves_receipt=False)


@operation("reports.completeness", "inspect", action=REPORT, also="audit")
def report_completeness(
    handle: Handle, /, *, since: When = None, until: When = None, tenant: Name = OMITTED, actor: Name = OMITTED
) -> Report:
    """Report whether a period's log is whole and sealed, and whether anything is overdue for removal now.

    It shows no content, so unlike other reports it doesn't first destroy what is overdue.

    Args:
        since: The start of the period.
        until: The end of the period, which is left out.
        tenant: The tenant to report on. A handle can name only its own.
        actor: Who is asking, for the read receipt. Under a token, the grant says that.
    """
    find = partial(completeness.find, _period(since, until))
    return run_report(acting(handle, tenant, actor).inspecting(), completeness.LAYOUT, find)


@operation("reports.approvals", "inspect", action=REPORT, also="audit")
def report_approvals(
    handle: Handle, /, *, since: When = None, until: When = None, tenant: Name = OMITTED, actor: Name = OMITTED
) -> Report:
    """Report each change of policy, grant, contract or prompt, and each reviewed proposal, with who decided it.

    Args:
        since: The start of the period.
        until: The end of the period, which is left out.
        tenant: The tenant to report on. A handle can name only its own.
        actor: Who is asking, for the read receipt. Under a token, the grant says that.
    """
    return run_report(acting(handle, tenant, actor), approvals.LAYOUT, partial(approvals.find, _period(since, until)))


def _period(since: When, until: When) -> Period:
    first, last = optional_micros(since, "since"), optional_micros(until, "until")
    if first is not None and last is not None and last <= first:
        raise Invalid("until must be later than since. A period leaves out the moment that it ends at.")
    return Period(EARLIEST if first is None else first, LATEST if last is None else last)
