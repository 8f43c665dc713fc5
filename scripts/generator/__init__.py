"""Writes the public classes from the declarations of the operations."""
