"""Forming memories from conversations, with a language model."""
