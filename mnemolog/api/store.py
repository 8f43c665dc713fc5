"""An open store."""

from collections.abc import Callable, Mapping, Sequence
from datetime import timedelta

from mnemolog.api.facade import Closable, Facade
from mnemolog.api.generated.audit import Audit
from mnemolog.api.generated.memory import Memory
from mnemolog.api.generated.projection import Projection
from mnemolog.api.generated.scheduler import Scheduler
from mnemolog.domain.names import DEFAULT, Address
from mnemolog.domain.values import check_flag
from mnemolog.engine.arguments import OMITTED, Omitted, optional_name
from mnemolog.engine.engine import Engine
from mnemolog.engine.handle import Handle
from mnemolog.engine.local_transport import LocalTransport, local_handle
from mnemolog.operations.governance.grants import authorized
from mnemolog.operations.storage.upkeep import Job, JobResult, choose_jobs
from mnemolog.projections.hosted_projectors import Projector


class StoreBase(Facade, Closable):
    """An open store. Get one from `mnemolog.open`.

    It is safe to share among threads, and many processes can have the same store open at once.
    """

    GROUP = "store"

    def __init__(self, engine: Engine) -> None:
        super().__init__(LocalTransport(Handle(engine, Address(), is_store=True)))
        self.engine = engine
        """The parts of the store. It is for Mnemolog's own server and formats, and may change."""
        self.path = engine.folder
        self.audit = Audit(self.transport)
        self._schedulers: list[Scheduler] = []

    def __repr__(self) -> str:
        return f"<Store {self.path}>"

    def memory(
        self,
        *,
        tenant: str | Omitted = OMITTED,
        project: str | Omitted = OMITTED,
        user: str | Omitted = OMITTED,
        agent: str | Omitted = OMITTED,
        actor: str | Omitted = OMITTED,
        purpose: str | Omitted = OMITTED,
        all_users: bool = False,
    ) -> Memory:
        """Return a handle on one scope of the store.

        Only leaving an argument out widens the scope. None or an empty name is `Invalid`, so that a missing user id
        can't publish someone's words to everyone.

        Args:
            tenant: The tenant, whose data no other tenant sees. The default is "default".
            project: The project within the tenant. The default is "default".
            user: The user whose sessions, runs and records the handle reads and writes.
            agent: The agent whose records the handle reads and writes.
            actor: Who is acting, as the log will record it.
            purpose: What the handle reads for. It sees an item with purpose labels only if they include this one.
            all_users: Whether the handle reads across all the users of its project.
        """
        check_flag(all_users, "all_users")
        address = Address(
            optional_name(tenant, "tenant") or DEFAULT,
            optional_name(project, "project"),
            optional_name(user, "user"),
            optional_name(agent, "agent"),
            optional_name(actor, "actor"),
            optional_name(purpose, "purpose"),
            all_users,
        )
        return Memory(LocalTransport(Handle(self.engine, address)))

    def authorize(
        self,
        token: str,
        *,
        project: str | Omitted = OMITTED,
        user: str | Omitted = OMITTED,
        agent: str | Omitted = OMITTED,
        purpose: str | Omitted = OMITTED,
        all_users: bool = False,
    ) -> Memory:
        """Return a handle that can do only what a token's grant allows. The grant is checked again at every call.

        Args:
            token: A token from `grant`.
            project: Narrows the handle to one project, which the grant must allow.
            user: Narrows the handle to one user, whom the grant must allow.
            agent: Narrows the handle to one agent, which the grant must allow.
            purpose: Which of the grant's purposes the handle reads for. If the grant has just one, that is the default.
            all_users: Whether the handle reads across users, which the grant must allow.

        Raises:
            Denied: The token is unknown, expired, revoked or suspended, or its grant doesn't allow the names given.
        """
        check_flag(all_users, "all_users")
        given = {"project": project, "user": user, "agent": agent, "purpose": purpose}
        names = {key: optional_name(name, key) for key, name in given.items()}
        return Memory(LocalTransport(authorized(self.engine, token, all_users, **names)))

    def register(self, projector: Projector) -> Projection:
        """Keep a view of your own, made from every tenant's events. Register it each time that the store is opened.

        Args:
            projector: The object that creates the view's tables, and applies each event to them.

        Returns:
            The view, which you can query.

        Raises:
            Conflict: The store already has a view with the projector's name.
        """
        return Projection(self.engine, projector)

    def scheduler(
        self,
        jobs: Sequence[str | Job] | None = None,
        *,
        every: Mapping[str, timedelta] | None = None,
        on_result: Callable[[JobResult], object] | None = None,
    ) -> Scheduler:
        """Start doing the jobs of upkeep in the background, until the scheduler or the store is closed.

        Args:
            jobs: The jobs to do, as `maintain` takes them. By default the six usual ones are done.
            every: Other intervals for some of the jobs, by name, such as `{"seal": timedelta(minutes=5)}`.
            on_result: A function that is called with the result of each turn, on the job's own thread.
        """
        scheduler = Scheduler(local_handle(self.transport), choose_jobs(jobs, every), on_result)
        self._schedulers.append(scheduler)
        return scheduler

    def close(self) -> None:
        """Stop the schedulers, and release the store's files and connections."""
        for scheduler in self._schedulers:
            scheduler.close()
        self.engine.close()
