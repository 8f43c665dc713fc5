"""Refinements: changes to an agent's instructions, kept only when a randomised trial shows that they help."""
