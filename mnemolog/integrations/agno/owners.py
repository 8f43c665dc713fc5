"""Finds the user of each session, run and memory. Agno asks by id alone, but each user's data is in their own scope."""

import math
from collections.abc import Iterable
from functools import partial
from typing import Any, Literal

import mnemolog
from mnemolog.api.recorded_calls import recorded_number

Kind = Literal["session", "run", "memory"]
NO_USER = "default"  # Agno's own name for the owner of memories that have no user_id


def user_of(user_id: str | None) -> str:
    return NO_USER if user_id is None else user_id


class Owners:
    """An index of owners. It is in an agent's scope, which users don't see, and each entry is erased with its user."""

    def __init__(self, store: mnemolog.Store, scope: dict[str, Any]) -> None:
        self._store, self._scope = store, scope
        self._index = store.memory(**scope, agent="agno-index").entries

    def memory(self, user: str) -> mnemolog.Memory:
        return self._store.memory(**self._scope, user=user)

    def get(self, kind: Kind, id: str) -> dict[str, Any] | None:
        entry = self._index.get([kind, id])
        return entry.metadata["value"] if entry else None

    def find(self, kind: Kind, id: str, user_id: str | None) -> str | None:
        """Find an item's owner. Return None if `user_id` names another user."""
        found = self.get(kind, id)
        return found["user"] if found and user_id in (None, found["user"]) else None

    def put(self, kind: Kind, id: str, user: str, **facts: Any) -> None:
        self._index.put([kind, id], {"user": user, **facts}, subjects=[user])

    def claim(self, kind: Kind, id: str, user: str) -> None:
        found = self.get(kind, id)
        if found is None:
            self.put(kind, id, user)
        elif found["user"] != user:
            raise mnemolog.Conflict(f"The {kind} {id!r} was begun under another user_id, or none. Use a new id.")

    def drop(self, kind: Kind, id: str) -> None:
        self._index.delete([kind, id])

    def drop_all(self, kind: Kind, ids: Iterable[str]) -> None:
        """Drop entries in a fixed order, so that a run replays.

        The first release dropped them in any order, so the order in a recording comes first.
        """
        deletes = [partial(self._index.delete, [kind, id]) for id in sorted(ids)]
        for delete in sorted(deletes, key=lambda delete: recorded_number(delete) or math.inf):
            delete()

    def users(self, kind: Kind, user_id: str | None) -> list[str]:
        if user_id is not None:
            return [user_id]
        return sorted({entry.metadata["value"]["user"] for entry in self._index.list([kind])})
