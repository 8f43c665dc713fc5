"""Tells a user which extra to install when an adapter's framework is missing."""

from collections.abc import Iterator
from contextlib import contextmanager


@contextmanager
def needs_extra(extra: str, framework: str) -> Iterator[None]:
    """Import the framework inside this block."""
    try:
        yield
    except ImportError as error:
        advice = f"This adapter needs {framework}. In a clone of Mnemolog, run: pip install '.[{extra}]'"
        raise ImportError(advice) from error
