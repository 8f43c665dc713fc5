"""The `runs` commands."""

from mnemolog.cli.runs import decisions, details, forks, transfer
from mnemolog.cli.runs.group import commands

__all__ = ["commands", "decisions", "details", "forks", "transfer"]
