"""What a caller is doing, as read receipts and refusals name it, and the rights that it takes."""

from typing import NamedTuple

from mnemolog.domain.governance.grants import Right


class Action(NamedTuple):
    """The name is stored in the log and shown in the audit tables, so a released one never changes."""

    name: str
    rights: tuple[Right, ...] | None = None
    """None means the usual right: "read" for a query, and "write" for a command."""

    def needs(self, usual: Right) -> tuple[Right, ...]:
        return (usual,) if self.rights is None else self.rights


AUTHORIZE = Action("authorize", ())
"""Finding out what a grant allows takes no right."""
