"""What a call needs from expiry. `operations/retention` provides it, and is itself built on handles."""

from typing import Protocol

from mnemolog.domain.access import Access
from mnemolog.domain.actions import Action


class SweepFirst(Exception):
    """Raised under the write lock, where no sweep can run, by a command that might meet something overdue."""

    def __init__(self, access: Access) -> None:
        super().__init__("Something that this command can reach may be overdue.")
        self.access = access


class Expiry(Protocol):
    """Destroys overdue content as the store is used. A sweep is one such destruction."""

    @property
    def error(self) -> str | None:
        """Why the last automatic sweep failed, until a round of every tenant succeeds."""

    def must_sweep(self, action: Action, access: Access) -> bool:
        """Return whether a call might meet something overdue. It writes nothing, so the write lock may be held."""

    def sweep_for(self, action: Action, access: Access) -> None:
        """Destroy what is overdue within a call's reach, or raise `Unavailable`."""

    def sweep_all(self) -> None:
        """Destroy what is overdue in every tenant, or raise `Unavailable`."""

    def take_turn(self, action: Action, now: int) -> None:
        """Do a small part of the round of every tenant, if one is due. A failure is logged, and not raised."""

    def close(self) -> None:
        """If the store was used, give the round a last, longer turn."""


class NoExpiry:
    """It destroys nothing. It is for an engine that copies or inspects a log, and for the sweep's own calls."""

    error = None

    def must_sweep(self, action: Action, access: Access) -> bool:
        return False

    def sweep_for(self, action: Action, access: Access) -> None:
        return

    def sweep_all(self) -> None:
        return

    def take_turn(self, action: Action, now: int) -> None:
        return

    def close(self) -> None:
        return
