"""An open store."""

import os
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from datetime import timedelta
from typing import Any, Self, cast

from mnemolog.api import upkeep
from mnemolog.api.facade import Facade
from mnemolog.api.generated.audit import Audit
from mnemolog.api.generated.memory import Memory
from mnemolog.domain.errors import Invalid, Unavailable
from mnemolog.domain.governance.erasures import open_erasures
from mnemolog.domain.names import DEFAULT, Address
from mnemolog.domain.values import check_choice
from mnemolog.engine.arguments import OMITTED, Omitted, optional_name
from mnemolog.engine.engine import Engine
from mnemolog.engine.handle import Handle
from mnemolog.engine.local_transport import LocalTransport
from mnemolog.engine.twins import in_thread
from mnemolog.engine.wiring import (
    folder_at,
)
from mnemolog.operations.artifacts import blobs
from mnemolog.operations.erasure.eraser import Eraser
from mnemolog.operations.erasure.erasure_receipts import Erasure
from mnemolog.operations.erasure.resumption import resume_all
from mnemolog.operations.feed import host_projectors
from mnemolog.operations.governance.grants import authorized
from mnemolog.operations.storage import backups, health, unfinished_copies
from mnemolog.replay.loop import Progress, quiet


class StoreBase(Facade):
    """Safe to share among threads, and to open from many processes at once. Get one from `mnemolog.open`."""

    GROUP = "store"

    def __init__(self, engine: Engine) -> None:
        super().__init__(LocalTransport(Handle(engine, Address(), is_store=True)))
        self.engine = engine
        """The parts of the store. It is for Mnemolog's own server and formats, and may change."""
        self.path = engine.folder
        self.audit = Audit(self.transport)
        self._schedulers: list[upkeep.Scheduler] = []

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
        """A handle on one scope. Only leaving an argument out widens it: None or an empty name is `Invalid`."""
        if not isinstance(all_users, bool):
            raise Invalid("all_users must be True or False.")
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
        """A handle limited to a token's grant, and narrowed by the names given. The grant is checked at every call."""
        if not isinstance(all_users, bool):
            raise Invalid("all_users must be True or False.")
        given = {"project": project, "user": user, "agent": agent, "purpose": purpose}
        names = {key: optional_name(name, key) for key, name in given.items()}
        return Memory(LocalTransport(authorized(self.engine, token, all_users, **names)))

    def finish_erasures(self) -> list[Erasure]:
        """Complete any erasure that a crash or a long read left open, or whose hold ended without resuming it."""
        finished = [Eraser(self.engine).finish(erasure) for erasure in open_erasures(self.engine.log)]
        return finished + resume_all(self.engine)

    def sync(self, *, progress: Progress = quiet) -> None:
        """Wait until all that has been written is indexed and embedded. `Unavailable` if the embedder fails."""
        derived = self.engine.derived
        derived.catch_up(progress)
        if derived.embedding:
            derived.embedding.catch_up(None, progress)
        derived.catch_up_hosted(progress)

    def register(self, projector: host_projectors.Projector) -> host_projectors.Projection:
        """Keep a view of your own, from every tenant's events. Register it each time that the store is opened."""
        return host_projectors.register(self.engine, projector)

    def rebuild(self, view: str | None = None, *, progress: Progress = quiet) -> None:
        """Make the views again from the log, or one of them. Vectors are embedded again only when named."""
        derived = self.engine.derived
        costly = derived.vectors.name
        names = [name for name in derived.names if name != costly]
        derived.rebuild(names if view is None else [check_choice(view, "view", derived.names)], progress)
        if view == costly:
            self.sync(progress=progress)

    def digest(self) -> str:
        """One hash of the views' content, receipts and vectors aside. The same log always gives the same."""
        return self.engine.derived.digest()

    def tidy(self, *, other_copies: bool = False) -> int:
        """Delete blobs that no artifact names, and backups and exports that a crash left unfinished. Returns how many.

        Each restored, imported or copied store keeps its blobs apart from the original's, even in one shared place.
        `other_copies=True` deletes the blobs of all the others there. Give it once this store has replaced them.
        """
        if not isinstance(other_copies, bool):
            raise Invalid("other_copies must be True or False.")
        deleted = blobs.sweep(self.engine) + unfinished_copies.drop_abandoned(self.engine)
        return deleted + (blobs.drop_other_copies(self.engine) if other_copies else 0)

    def status(self) -> health.Status:
        """Positions, lag, sizes, missing vectors, and any failure to destroy overdue content."""
        return health.status(self.engine)

    def backup(
        self, folder: str | os.PathLike[str], *, include_key: bool = False, progress: Progress = quiet
    ) -> backups.Backup:
        """Copy the log and blobs to a new folder, while writers carry on. `mnemolog.restore` reads it.

        The private signing key is copied only with `include_key=True`. Whoever has it can forge seals and receipts.
        """
        with suppress(Unavailable):  # it has been logged, and a store in trouble needs its backup most
            self.engine.expiry.sweep_all()
        return backups.take(self.engine, folder_at(folder, "backup"), include_key, progress)

    def maintain(self, jobs: Sequence[str | upkeep.Job] | None = None, *, progress: Progress = quiet) -> upkeep.Upkeep:
        """Do each job of upkeep once, or those named. One that fails doesn't stop the rest: check `.ok`."""
        return upkeep.Upkeep(tuple(upkeep.attempt(cast(Any, self), job, progress) for job in upkeep.chosen(jobs)))

    def scheduler(
        self,
        jobs: Sequence[str | upkeep.Job] | None = None,
        *,
        every: Mapping[str, timedelta] | None = None,
        on_result: Callable[[upkeep.JobResult], object] | None = None,
    ) -> upkeep.Scheduler:
        """Start doing the jobs in the background, until it or the store is closed. `every` changes their intervals."""
        scheduler = upkeep.Scheduler(cast(Any, self), upkeep.chosen(jobs, every), on_result)
        self._schedulers.append(scheduler)
        return scheduler

    def close(self) -> None:
        for scheduler in self._schedulers:
            scheduler.close()
        self.engine.expiry.close()
        if self.engine.node:
            self.engine.node.close()
        self.engine.derived.close()
        self.engine.presence.close()
        self.engine.log.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *exception: object) -> None:
        await in_thread(self.close)
