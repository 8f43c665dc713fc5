"""Gets Mnemolog's errors past a provider's client."""

import functools
import sys
from collections.abc import Iterator
from contextlib import contextmanager

from mnemolog import Error


@contextmanager
def unwrapped() -> Iterator[None]:
    """Make our errors anthropic's too. Its client takes any other error for a lost connection, and retries."""
    try:
        yield
    except Error as error:
        root = getattr(sys.modules.get("anthropic"), "AnthropicError", None)
        if root is None or isinstance(error, root):
            raise
        kind: type = type(error)
        raise _both(kind, root)(*error.args) from error.__cause__


@functools.cache
def _both(ours: type, theirs: type) -> type[Exception]:
    return type(ours.__name__, (ours, theirs), {"__module__": ours.__module__})
