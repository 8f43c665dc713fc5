"""`mem.runs`: the runs that a handle can see."""

from mnemolog.api.facade import Facade
from mnemolog.api.generated.board import Board
from mnemolog.domain.values import check_name


class RunsBase(Facade):
    """`mem.runs`: the runs that a handle can see. Name a run by its name, which is its user's own, or by its id."""

    GROUP = "runs"

    def board(self, name: str) -> Board:
        """Get a run's blackboard, for an agent that is not the run's worker.

        Args:
            name: The name or id of the run.
        """
        return Board(self.transport, check_name(name, "A run's name"))
