"""What a section's provider has to work with."""

from collections.abc import Collection

from mnemolog.domain.access import Access
from mnemolog.domain.prompts.material import Request
from mnemolog.domain.results import Message, Record
from mnemolog.engine.handle import Handle
from mnemolog.operations.context.history import Transcript
from mnemolog.operations.search.retrieval import Retrieval
from mnemolog.projections.items.gate import Selection
from mnemolog.projections.search.options import Options


class Turn:
    def __init__(self, handle: Handle, access: Access, request: Request) -> None:
        self.handle, self.access, self.request = handle, access, request
        self.present = handle.present(access)
        self.transcript = Transcript(handle, access, request.session)
        self.summary: Record | None = None
        self.history: list[Message] = []
        self.warnings: list[str] = []


class RetrievalWithout(Retrieval):
    """Leaves some positions out before ranking.

    A stored copy of the question is a perfect match for it, and as scores follow the best, it would skew them all.
    """

    def __init__(
        self, handle: Handle, access: Access, selection: Selection, options: Options, positions: Collection[int]
    ) -> None:
        super().__init__(handle, access, selection, options)
        self._gate.sql += " AND i.position NOT IN (SELECT value FROM json_each(:left_out))"
        self._gate.values["left_out"] = str(sorted(positions))
