"""The auditor's reports, on a handle and on a store."""

from typing import Any

from mnemolog.api.facade import Facade
from mnemolog.engine import pipeline
from mnemolog.engine.arguments import OMITTED, Omitted
from mnemolog.operations.reports import registry
from mnemolog.operations.reports.report import Report


class ReportsBase(Facade):
    """`mem.reports`: the reports on a handle's tenant.

    Under a token, each needs the audit right and a grant for the whole tenant.
    """

    GROUP = "reports"

    def report(
        self, name: str, /, *, tenant: str | Omitted = OMITTED, actor: str | Omitted = OMITTED, **parameters: Any
    ) -> Report:
        """Run any of `mnemolog.REPORTS` by its name.

        Args:
            name: The name of the report.
            tenant: The tenant to report on. A handle can name only its own.
            actor: Who is asking, for the read receipt.
            **parameters: The parameters of that report, as its own method takes them.
        """
        return pipeline.run(self.transport, registry.call_of(name, tenant, actor, parameters))


class AuditBase(ReportsBase):
    """`store.audit`: the reports on any tenant, and SQL over the envelopes of the log.

    The tables hold who, when and which items, and no content but labels and errors. Querying them appends nothing.
    """

    GROUP = "audit"
