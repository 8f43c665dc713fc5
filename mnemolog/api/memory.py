"""A handle on one scope of a store."""

from collections.abc import Collection, Sequence
from datetime import timedelta
from typing import Any, Self

from msgspec.structs import replace

from mnemolog.api import run_entry
from mnemolog.api.facade import Facade
from mnemolog.api.generated.artifacts import Artifacts
from mnemolog.api.generated.contracts import Contracts
from mnemolog.api.generated.documents import Documents
from mnemolog.api.generated.entries import Entries
from mnemolog.api.generated.episodes import Episodes
from mnemolog.api.generated.patterns import Patterns
from mnemolog.api.generated.refinements import Refinements
from mnemolog.api.generated.reports import Reports
from mnemolog.api.generated.run import Run
from mnemolog.api.generated.runs import Runs
from mnemolog.api.generated.session import Session
from mnemolog.domain.ids import new_id
from mnemolog.domain.labels import CLASSIFICATIONS, Classification
from mnemolog.domain.times import duration_micros
from mnemolog.domain.values import check_choice, check_name, check_names
from mnemolog.engine.arguments import OMITTED, Omitted, optional_name
from mnemolog.engine.runs.driver import Driver
from mnemolog.engine.runs.port import Plan
from mnemolog.engine.runs.step import Prices
from mnemolog.engine.transport import Transport
from mnemolog.engine.twins import in_thread
from mnemolog.replay.runs.fork import Fork, cut_of, point_of


class MemoryBase(Facade):
    """A handle on one scope of a store. It sees its own partitions and those above them.

    Get one from `Store.memory`, `Store.authorize` or `mnemolog.connect`, and share it freely among threads.
    """

    GROUP = "memory"

    def __init__(self, transport: Transport) -> None:
        super().__init__(transport)
        self.artifacts = Artifacts(transport)
        self.contracts = Contracts(transport)
        self.documents = Documents(transport)
        self.entries = Entries(transport)
        self.episodes = Episodes(transport)
        self.patterns = Patterns(transport)
        self.refinements = Refinements(transport)
        self.reports = Reports(transport)
        self.runs = Runs(transport)

    def __repr__(self) -> str:
        return f"<Memory of {self.transport.describe()}>"

    def __str__(self) -> str:
        return self.transport.address.describe()

    def session(self, name: str) -> Session:
        """Get the user's session of this name or, on a handle with no user, the project's.

        Args:
            name: The name of the session. It need not exist yet.
        """
        return Session(self.transport, check_name(name, "session"))

    def run(
        self,
        name: str | Omitted = OMITTED,
        *,
        objective: str | None = None,
        tags: Sequence[str] = (),
        session: str | Omitted = OMITTED,
        parent: str | Omitted = OMITTED,
        classification: Classification = "internal",
        purposes: Sequence[str] = (),
        subjects: Sequence[str] = (),
        metadata: dict[str, Any] | None = None,
        prices: Prices | None = None,
        lease: timedelta = run_entry.LEASE,
    ) -> Run:
        """Record a run, or resume it if it was interrupted. `Conflict` if it has finished, or another worker has it.

        `prices` is `{model: {"input": ..., "output": ...}}`, for a million tokens. A worker that is alive but has
        recorded nothing for `lease` can be replaced.

        What the run writes inherits its `classification`, `purposes` and `subjects`, and the classification and
        purposes of all that it has read or written by then.
        """
        plan = Plan(
            run_entry.run_body(optional_name(name, "A run's name") or run_entry.new_name(), objective, tags, metadata),
            duration_micros(lease, "lease"),
            check_choice(classification, "classification", CLASSIFICATIONS),
            check_names(subjects, "subjects"),
            optional_name(session, "session"),
            optional_name(parent, "parent"),
            purposes=check_names(purposes, "purposes"),
        )
        table = run_entry.check_prices(prices)
        return Run(plan.body.name, lambda: run_entry.linked(run_entry.record(self.transport, plan, table)))

    def replay(self, name: str) -> Run:
        """Drive the same code from the recording. Nothing is called or written; a difference raises `Diverged`."""
        checked = check_name(name, "A run's name")
        return Run(checked, lambda: run_entry.replay(self.transport, checked))

    def fork(
        self,
        run: str,
        name: str | Omitted = OMITTED,
        *,
        at: int | str | None = None,
        after: int | str | None = None,
        live: Collection[str] = (),
        write_memory: bool = False,
        tags: Sequence[str] = (),
        prices: Prices | None = None,
        lease: timedelta = run_entry.LEASE,
    ) -> Run:
        """A new run that inherits `run`'s results up to a step (its number or name) or a checkpoint.

        Past that point, only the steps named in `live` are run; the others answer from the recording or diverge.
        Its memory writes are seen by it alone, unless `write_memory` is true.
        """
        original, transport = check_name(run, "A run's name"), self.transport
        own = optional_name(name, "A fork's name") or f"{original[:900]}-fork-{new_id()[:8]}"
        plan = Plan(
            run_entry.run_body(own, None, tags, None), duration_micros(lease, "lease"), private=not write_memory
        )
        running, table = frozenset(check_names(live, "live")), run_entry.check_prices(prices)

        def open() -> Driver:
            loaded = transport.run_store.load(original, "fork")
            cut = cut_of(loaded.recording, at, after)
            fork = Fork(loaded.recording, cut, running, point_of(loaded.recording, at, after))
            return run_entry.drive(transport, replace(plan, parent=loaded.id, cut=cut), fork, table)

        return Run(own, open)

    # Nothing is read or written until a run is entered, and `async with` does that without blocking.
    arun = run
    areplay = replay
    afork = fork

    def close(self) -> None:
        """Close the connections of a handle from `mnemolog.connect`, whose token stays valid. Others hold nothing."""
        self.transport.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *exception: object) -> None:
        await in_thread(self.close)
