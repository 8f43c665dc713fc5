"""The commands for grants, policy, holds and erasure."""

from mnemolog.cli.governance import erasing, granting, holding, reviewing, ruling
from mnemolog.cli.governance.group import commands

__all__ = ["commands", "erasing", "granting", "holding", "reviewing", "ruling"]
