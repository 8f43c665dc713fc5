"""Episodes: what an agent tried, and how it went."""
