"""`mem.runs`: the runs that a handle can see."""

from mnemolog.api.facade import Facade
from mnemolog.api.generated.board import Board
from mnemolog.api.generated.run import Run
from mnemolog.domain.values import check_name
from mnemolog.engine.runs.step_calls import current_driver


class RunsBase(Facade):
    """`mem.runs`: the runs that a handle can see. Name a run by its name, which is its user's own, or by its id."""

    GROUP = "runs"

    def board(self, name: str) -> Board:
        """Get a run's blackboard, for an agent that is not the run's worker.

        Args:
            name: The name or id of the run.
        """
        return Board(self.transport, check_name(name, "A run's name"))


def current_run() -> Run | None:
    """Return the run that the calling code is inside, or None outside any."""
    driver = current_driver()
    return driver.owner if driver and isinstance(driver.owner, Run) else None
