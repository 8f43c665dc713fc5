"""Agno's sessions, runs and user memories in a store: `Agent(db=Db(store))`."""

try:
    import agno.db.base  # noqa: F401
except ImportError as error:
    raise ImportError("This adapter needs Agno. In a clone of Mnemolog, run: pip install '.[agno]'") from error

from mnemolog.integrations.agno.database import Db
from mnemolog.integrations.agno.unsupported import Unsupported

__all__ = ["Db", "Unsupported"]
