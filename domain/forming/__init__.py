"""Forming memories with a language model: what it is shown, and what its answers may change."""
