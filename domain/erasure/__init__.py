"""The rules for what an erasure takes."""
