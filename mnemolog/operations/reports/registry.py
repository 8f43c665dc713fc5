"""`mnemolog.REPORTS`, which describes each report from its operation, for the command line and the console."""

from collections.abc import Mapping
from types import MappingProxyType
from typing import Any

from mnemolog.domain.errors import Invalid
from mnemolog.domain.labels import Classification
from mnemolog.domain.values import check_choice
from mnemolog.engine.arguments import OMITTED, optional_name
from mnemolog.engine.operation import Call
from mnemolog.engine.table import OPERATIONS
from mnemolog.operations.governance.arguments import Name
from mnemolog.operations.reports.auditor_reports import LAYOUTS, When
from mnemolog.operations.reports.inquiry import Layout
from mnemolog.operations.reports.report import Definition, Parameter, ParameterType, Report
from mnemolog.operations.seals.notes import Seal

_TYPES: dict[object, ParameterType] = {When: "time", Classification: "classification", Seal | str | None: "seal"}


def _defined(layout: Layout[Any]) -> Definition:
    operation = OPERATIONS[f"reports.{layout.name}"]
    parameters = tuple(
        Parameter(name, _TYPES.get(own.annotation, "name"), operation.help.get(name, ""), own.default is own.empty)
        for name, own in operation.parameters.items()
        if name not in ("tenant", "actor")
    )
    return Definition(layout.name, layout.question, parameters, {one.name: one.type for one in layout.columns})


REPORTS: Mapping[str, Definition] = MappingProxyType({layout.name: _defined(layout) for layout in LAYOUTS})


def call_of(name: str, tenant: Name, actor: Name, parameters: Mapping[str, Any]) -> Call[Report]:
    """Make the call of the report with this name. A parameter that is unknown or missing is `Invalid`."""
    known = {one.name: one for one in REPORTS[check_choice(name, "The report", tuple(REPORTS))].parameters}
    given = {key: value for key, value in parameters.items() if value is not OMITTED}
    if unknown := given.keys() - known.keys():
        raise Invalid(f"The {name} report takes no {min(unknown)!r}. It takes: {', '.join(known) or 'nothing'}.")
    if missing := [key for key, parameter in known.items() if parameter.required and key not in given]:
        raise Invalid(f"The {name} report needs {missing[0]!r}. {known[missing[0]].help}")
    # None stands for an argument left out, except for a name: a missing user must not widen a report.
    given = {key: value for key, value in given.items() if value is not None or known[key].type == "name"}
    operation = OPERATIONS[f"reports.{name}"]
    # The actor is named for the read receipt, so a report that leaves no receipt takes none.
    asker = {"actor": actor} if optional_name(actor, "actor") and "actor" in operation.parameters else {}
    return operation.bind(tenant=tenant, **asker, **given)
