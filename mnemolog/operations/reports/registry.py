"""The ten reports, and the one way that any of them is run."""

from collections.abc import Callable, Mapping
from contextlib import closing
from types import MappingProxyType
from typing import Any

from mnemolog.domain.access import Access, Refusal
from mnemolog.domain.errors import Invalid
from mnemolog.domain.governance import targets
from mnemolog.domain.labels import CLASSIFICATIONS
from mnemolog.domain.times import to_micros
from mnemolog.domain.values import check_choice, check_name
from mnemolog.engine.arguments import OMITTED, optional_name
from mnemolog.engine.handle import Handle, Reading
from mnemolog.engine.operation import Call
from mnemolog.engine.table import OPERATIONS
from mnemolog.operations.erasure.speakers import recognise_speaker
from mnemolog.operations.governance.arguments import Name
from mnemolog.operations.reports.beliefs import BELIEFS
from mnemolog.operations.reports.changes import APPROVALS
from mnemolog.operations.reports.completeness import COMPLETENESS
from mnemolog.operations.reports.erased import ERASED
from mnemolog.operations.reports.export import EXPORT
from mnemolog.operations.reports.holds import HOLDS
from mnemolog.operations.reports.inquiry import Inquiry
from mnemolog.operations.reports.integrity import INTEGRITY
from mnemolog.operations.reports.person import PERSON
from mnemolog.operations.reports.report import Definition, Findings, ParameterType, Report
from mnemolog.operations.reports.restricted import RESTRICTED
from mnemolog.operations.reports.seen import SEEN

REPORTS: Mapping[str, Definition] = MappingProxyType({
    report.name: report
    for report in (PERSON, EXPORT, ERASED, HOLDS, SEEN, BELIEFS, RESTRICTED, INTEGRITY, COMPLETENESS, APPROVALS)
})  # fmt: skip

_CHECKS: dict[ParameterType, Callable[[Any, str], Any]] = {
    "name": check_name,
    "time": to_micros,
    "classification": lambda value, what: check_choice(value, what, CLASSIFICATIONS),
    "seal": lambda value, what: value,  # verification checks it
}


def run(handle: Handle, name: str, given: Mapping[str, Any]) -> Report:
    report = REPORTS[check_choice(name, "The report", tuple(REPORTS))]
    arguments = _checked(report, given)
    handle = handle if report.sweeps and report.appends else handle.inspecting()
    if name in ("person", "export"):
        recognise_speaker(handle.under("report"), arguments["user"])

    def query(access: Access) -> Reading[Findings]:
        targets.require_whole_tenant(access)
        with closing(Inquiry(handle, access)) as inquiry:
            return inquiry.reading(report.find(inquiry, **arguments))

    findings, receipt = handle.under("report").read(query) if report.appends else (_unrecorded(handle, query), None)
    columns, types = tuple(report.columns), tuple(report.columns.values())
    return Report(report.name, report.question, columns, types, findings.rows, findings.summary, receipt)


def _unrecorded(handle: Handle, query: Callable[[Access], Reading[Findings]]) -> Findings:
    try:
        return query(handle.under("report").admitted()).answer
    except Refusal as refusal:
        raise handle.under("report").refused(refusal) from None


def _checked(report: Definition, given: Mapping[str, Any]) -> dict[str, Any]:
    """None stands for an argument left out, except for a name: a missing user must not widen a report."""
    known = {parameter.name: parameter for parameter in report.parameters}
    if unknown := given.keys() - known.keys():
        raise Invalid(f"The {report.name} report takes no {min(unknown)!r}. It takes: {', '.join(known) or 'nothing'}.")
    if missing := [name for name, parameter in known.items() if parameter.required and name not in given]:
        raise Invalid(f"The {report.name} report needs {missing[0]!r}. {known[missing[0]].help}")
    said = {name: value for name, value in given.items() if value is not None or known[name].type == "name"}
    return {name: _CHECKS[known[name].type](value, name) for name, value in said.items()}


def call_of(name: str, tenant: Name, actor: Name, parameters: Mapping[str, Any]) -> Call[Report]:
    """The call of the report with this name, once its parameters are known to be its own."""
    report = REPORTS[check_choice(name, "The report", tuple(REPORTS))]
    given = {key: value for key, value in parameters.items() if value is not OMITTED}
    said = {key: given[key] for key in _checked(report, given)}
    # An actor is named for the receipt, and a report that appends nothing has none.
    asker = {"actor": actor} if optional_name(actor, "actor") and report.appends else {}
    return OPERATIONS[f"reports.{name}"].bind(tenant=tenant, **asker, **said)
