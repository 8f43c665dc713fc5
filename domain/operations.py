"""What a call is, as receipts and refusals name it, and the rights that it needs."""

from mnemolog.domain.governance.grants import Right

Operation = str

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
