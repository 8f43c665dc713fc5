"""The commands for grants, policy, holds and erasure."""

from mnemolog.cli.governance import erasure_reviews, erasures, grants, holds, policy
from mnemolog.cli.governance.group import commands

__all__ = ["commands", "erasure_reviews", "erasures", "grants", "holds", "policy"]
