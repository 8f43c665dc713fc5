"""A view that the host program keeps."""

from collections.abc import Mapping, Sequence
from typing import Any

from mnemolog.domain.values import check_text
from mnemolog.engine.engine import Engine
from mnemolog.projections.hosted_projectors import FittedProjector, Projector, select
from mnemolog.replay.hosted import HostedView


class ProjectionBase:
    """A registered projector's tables. Get one from `Store.register`."""

    def __init__(self, engine: Engine, projector: Projector) -> None:
        fitted = FittedProjector(projector, engine.log)
        self._view = HostedView(fitted, engine.derived.folder, engine.log, erases=fitted.erase is not None)
        self._expiry = engine.expiry
        self.name = self._view.name
        engine.derived.host(self._view)

    def __repr__(self) -> str:
        return f"<Projection {self.name}>"

    def query(self, sql: str, parameters: Sequence[Any] | Mapping[str, Any] = ()) -> list[tuple[Any, ...]]:
        """Get the rows of a SELECT, on tables that hold every write that was acknowledged before this call.

        Args:
            sql: The query, in SQLite's dialect.
            parameters: The values of its placeholders, by position or by name.
        """
        checked = check_text(sql, "The query")
        self._expiry.sweep_all()
        return self._view.query(lambda db: select(db, self.name, checked, parameters))

    def position(self) -> int:
        """Say how far through the log the view has come, without moving it."""
        return self._view.position()
