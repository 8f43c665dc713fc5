"""The database that Agno is given."""

from typing import Any
from weakref import WeakValueDictionary

from agno.db.base import BaseDb

import mnemolog
from mnemolog.integrations.agno.memories import MemoryMethods
from mnemolog.integrations.agno.owners import Owners
from mnemolog.integrations.agno.sessions import SessionMethods
from mnemolog.integrations.agno.unsupported import explain_optional, refusing_the_rest


@refusing_the_rest
class Db(SessionMethods, MemoryMethods, BaseDb):
    """A database for Agno's sessions, runs and user memories.

    Each `user_id` is the store's user of that name. Whatever has no `user_id` belongs to the user `default`.

    Args:
        store: The open store.
        id: The name by which Agno tells this database from others. By default Agno makes one up.
        **scope: Any of `tenant`, `project`, `actor` and `purpose`, as for `Store.memory`.
    """

    def __init__(self, store: mnemolog.Store, *, id: str | None = None, **scope: str) -> None:
        if not hasattr(store, "memory") or scope.keys() - {"tenant", "project", "actor", "purpose"}:
            raise mnemolog.Invalid(
                "Db takes a store, and optionally tenant, project, actor and purpose. "
                "Name the user in Agno, as in agent.run(..., user_id='ada')."
            )
        super().__init__(id=id)
        self._owners = Owners(store, scope)
        self._stored = WeakValueDictionary()
        explain_optional(self)

    def __deepcopy__(self, memo: dict[int, Any]) -> "Db":
        return self  # copies of an agent share the open store

    def table_exists(self, table_name: str) -> bool:
        return table_name in (self.session_table_name, self.runs_table_name, self.memory_table_name)
