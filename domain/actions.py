"""What a caller is doing, as read receipts and refusals name it, and the rights that it takes."""

from typing import Literal, NamedTuple

from mnemolog.domain.governance.grants import Right

Sweep = Literal["overdue", "expired", "tenant", "background", "none", "next_call"]
"""What automatic expiry does when a call is made.

- `overdue`, the default, first destroys what is past a rule or a contract in the partitions that the call can reach.
  That is enough for a call that reads through the gate, which hides what is past its `ttl`.
- `expired` also destroys what is past its `ttl` there. It is for a call that shows what belongs to an expired record,
  such as the reason for its retraction.
- `tenant` does the same in the whole tenant. It is for a call that reaches every partition, and that shows an officer
  the expired versions which a legal hold or the policy's floor keeps.
- `background` destroys nothing first, but the call takes its turn at the round of all tenants, as those above do. It is
  for a call that only adds to a session or to an unfinished run, and hands back nothing that was stored.
- `none` destroys nothing at all, so that an officer can see what is due, and hold it or change its term first.
- `next_call` is like `none`, but has the next call start a round, because this one may have ended an item's protection.
"""


class Action(NamedTuple):
    """The name is stored in the log and shown in the audit tables, so a released one never changes."""

    name: str
    rights: tuple[Right, ...] | None = None
    """None means the usual right: "read" for a query, and "write" for a command."""
    sweep: Sweep = "overdue"

    def needs(self, usual: Right) -> tuple[Right, ...]:
        return (usual,) if self.rights is None else self.rights


AUTHORIZE = Action("authorize", (), sweep="none")
"""Finding out what a grant allows takes no right."""

REPORT = Action("report", ("audit",), sweep="tenant")
"""The auditor's reports, and the other summaries of a whole tenant."""
