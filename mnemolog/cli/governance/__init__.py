"""The commands for grants, policy, holds and erasure."""

from mnemolog.cli.governance import erasures, grants, holds, linked_items, policy
from mnemolog.cli.governance.group import commands

__all__ = ["commands", "erasures", "grants", "holds", "linked_items", "policy"]
