"""A handle on one scope of a store."""

from collections.abc import Collection, Sequence
from datetime import timedelta
from typing import Any

from msgspec.structs import replace

from mnemolog.api.facade import Closable, Facade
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
from mnemolog.domain.runs.start import Plan, run_body
from mnemolog.domain.times import duration_micros
from mnemolog.domain.values import check_choice, check_name, check_names
from mnemolog.engine.arguments import OMITTED, Omitted, optional_name
from mnemolog.engine.runs import driver_setup
from mnemolog.engine.runs.driver import Driver
from mnemolog.engine.runs.recordings import recording_of
from mnemolog.engine.runs.step_state import Prices
from mnemolog.engine.transport import Transport
from mnemolog.replay.runs.fork import fork_of

_LEASE = timedelta(minutes=10)


class MemoryBase(Facade, Closable):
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
        lease: timedelta = _LEASE,
    ) -> Run:
        """Record a run, or resume it if it was interrupted. Enter the result with `with` or `async with`.

        What the run writes inherits its `classification`, `purposes` and `subjects`, and the classification and
        purposes of all that it has read or written by then.

        Args:
            name: The name of the run, among the user's runs. By default a random one is made.
            objective: What the run is meant to do.
            tags: Words by which `runs.list` can find it.
            session: The name of the session that it belongs to.
            parent: The name or id of the run that started it. By default that is the run that it is opened inside.
            classification: How sensitive it is.
            purposes: The only purposes for which it may be read.
            subjects: The people whom it is about. Erasing one of them erases it.
            metadata: JSON values of your own to keep with it.
            prices: What each model costs for a million tokens, as `{model: {"input": ..., "output": ...}}`. It gives a
                cost to each step that reports its model and tokens.
            lease: How long this worker may record nothing before another can take the run over.

        Raises:
            Conflict: On entering it, if the run has finished or another worker is driving it.
        """
        plan = Plan(
            run_body(optional_name(name, "A run's name") or driver_setup.new_run_name(), objective, tags, metadata),
            duration_micros(lease, "lease"),
            check_choice(classification, "classification", CLASSIFICATIONS),
            check_names(subjects, "subjects"),
            optional_name(session, "session"),
            optional_name(parent, "parent"),
            purposes=check_names(purposes, "purposes"),
        )
        table = driver_setup.check_prices(prices)
        return Run(plan.body.name, lambda: driver_setup.for_run(self.transport, plan, table))

    def replay(self, name: str) -> Run:
        """Drive the same code from a recording. No step's function is called, and no memory is written.

        Args:
            name: The name or id of the run.

        Raises:
            Diverged: Inside the `with` block or at its end, if the code takes other steps than were recorded.
        """
        checked, transport = check_name(name, "A run's name"), self.transport
        return Run(checked, lambda: driver_setup.replaying(transport, transport.run_store.load(checked, "replay")))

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
        lease: timedelta = _LEASE,
    ) -> Run:
        """Start a new run that inherits the results of another, up to a step or a checkpoint.

        Args:
            run: The name or id of the run to fork.
            name: The name of the fork. By default one is made from the original's. Give it again to resume the fork.
            at: The first step to change, as its number or name, or the name of a checkpoint.
            after: The last step to keep. Give either this or `at`.
            live: The names of the steps that really run past that point. Any other is answered from the recording, or
                raises `Diverged`.
            write_memory: Whether its memory writes are seen outside it. By default only the fork sees them.
            tags: Words by which `runs.list` can find it.
            prices: What each model costs for a million tokens, as `{model: {"input": ..., "output": ...}}`. It gives a
                cost to each step that reports its model and tokens.
            lease: How long this worker may record nothing before another can take the run over.
        """
        original, transport = check_name(run, "A run's name"), self.transport
        own = optional_name(name, "A fork's name") or f"{original[:900]}-fork-{new_id()[:8]}"
        plan = Plan(run_body(own, None, tags, None), duration_micros(lease, "lease"), private=not write_memory)
        running, table = frozenset(check_names(live, "live")), driver_setup.check_prices(prices)

        def open() -> Driver:
            stored = transport.run_store.load(original, "fork")
            fork = fork_of(recording_of(stored), at, after, running)
            return driver_setup.leasing(transport, replace(plan, parent=stored.id, cut=fork.cut), fork, table)

        return Run(own, open)

    # Nothing is read or written until a run is entered, and `async with` does that without blocking.
    arun = run
    areplay = replay
    afork = fork

    def close(self) -> None:
        """Close the connections of a handle from `mnemolog.connect`, whose token stays valid. Others hold nothing."""
        self.transport.close()
