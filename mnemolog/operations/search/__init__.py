"""Searching by keywords and by meaning."""
