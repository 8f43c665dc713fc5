"""The parts of Agno's database contract that are not kept here."""

import abc
import inspect
from collections.abc import Callable
from functools import wraps
from typing import Any, TypeVar

from agno.db.base import BaseDb
from agno.utils.log import log_warning

import mnemolog

T = TypeVar("T", bound=type)
_WRITES = ("add_", "append_", "create_", "insert_", "record_", "set_", "store_", "upsert_")


class Unsupported(mnemolog.Invalid, NotImplementedError):
    """Agno used a feature that this database lacks. Agno recognises that by `NotImplementedError`."""


def refusing_the_rest(cls: T) -> T:
    """Make each abstract method that a class has left out raise `Unsupported`."""
    for name in cls.__abstractmethods__:  # type: ignore[attr-defined]
        setattr(cls, name, _explained(getattr(cls, name)))
    abc.update_abstractmethods(cls)
    return cls


def explain_optional(db: Any) -> None:
    """Make each optional method that is left out raise `Unsupported`.

    They are replaced on the instance, because Agno takes a method that the class overrides for a feature that works.
    """
    for name, method in vars(BaseDb).items():
        if inspect.isfunction(method) and not name.startswith("_") and getattr(type(db), name) is method:
            setattr(db, name, _explained(getattr(db, name)))


def _explained(method: Callable[..., Any]) -> Callable[..., Any]:
    @wraps(method, updated=())
    def call(*args: Any, **kwargs: Any) -> Any:
        try:
            return method(*args, **kwargs)
        except NotImplementedError:
            message = (
                f"Mnemolog's Db doesn't support {method.__name__}: it keeps only sessions, runs and user memories. "
                "Give that feature another database."
            )
            if method.__name__.startswith(_WRITES):
                log_warning(message)  # Agno often catches the error, and the write would be lost in silence
            raise Unsupported(message) from None

    return call
