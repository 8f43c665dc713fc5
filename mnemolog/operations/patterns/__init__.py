"""Patterns: what recurs in episodes, and the pruning of episodes that only repeat it."""
