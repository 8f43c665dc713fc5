"""Building a prompt from plain data: what fits the budget, where it stands, and how each provider wants it."""
