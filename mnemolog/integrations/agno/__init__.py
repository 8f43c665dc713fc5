"""Agno's sessions, runs and user memories in a store: `Agent(db=Db(store))`."""

from mnemolog.integrations.extras import needs_extra

with needs_extra("agno", "Agno"):
    import agno.db.base  # noqa: F401

from mnemolog.integrations.agno.database import Db
from mnemolog.integrations.agno.unsupported import Unsupported

__all__ = ["Db", "Unsupported"]
