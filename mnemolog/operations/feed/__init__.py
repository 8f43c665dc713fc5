"""A tenant's events as they happen, and what they add up to."""
