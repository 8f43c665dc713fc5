"""Texts that are stored as searchable chunks."""
