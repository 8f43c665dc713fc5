"""Seals, proofs and evidence."""
