"""What a call is, as receipts and refusals name it, and the rights that it needs."""

from typing import Literal

from mnemolog.domain.governance.grants import Right

Operation = Literal[
    "search", "get", "records", "history", "messages", "sessions", "receipt", "count",
    "append", "pop", "clear", "end", "remember", "revise", "forget", "promote", "import",
    "reinforce", "context", "links", "link", "supersede", "restore", "documents", "extract", "summarize",
    "episode", "episodes", "evaluate", "learn", "patterns", "prune", "refine", "refinements", "assign", "adopt",
    "instructions", "contract", "contracts", "reset",
    "run", "step", "resume", "replay", "fork", "approve", "cancel", "outcome", "runs", "steps", "export",
    "board", "artifact", "artifacts", "proposals", "review",
    "authorize", "grant", "revoke", "grants", "policy", "set_policy", "erase", "erasures", "find", "hold", "release",
    "holds", "retention", "report", "evidence", "feed", "reinstate", "governance_receipts", "keep",
]  # fmt: skip

# Any other read needs "read", and any other write "write". A write that hands back stored content is a read too.
_NEEDS: dict[Operation, tuple[Right, ...]] = {
    "pop": ("write", "read"),
    "revise": ("write", "read"),
    "restore": ("write", "read"),
    "promote": ("promote", "read"),
    "approve": ("approve",),
    "review": ("approve", "read"),
    "grant": ("grant",),
    "set_policy": ("grant",),
    "authorize": (),
    "revoke": (),
    "reinstate": ("grant",),
    "governance_receipts": ("audit",),
    "grants": (),
    "policy": (),
    "erase": ("erase",),
    "keep": ("erase",),
    "prune": ("erase",),
    "find": ("erase", "read"),
    "hold": ("erase",),
    "release": ("erase",),
    "retention": ("erase",),
    "erasures": ("audit",),
    "holds": ("audit",),
    "report": ("audit",),
    "evidence": ("audit",),
}


def rights_for(operation: Operation, otherwise: Right) -> tuple[Right, ...]:
    return _NEEDS.get(operation, (otherwise,))
