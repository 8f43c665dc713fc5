"""An open store."""

import os
from collections.abc import Callable, Mapping, Sequence
from contextlib import ExitStack, suppress
from datetime import timedelta
from pathlib import Path
from typing import Self

from mnemolog.api import backups, blobs, health, unfinished_copies, upkeep
from mnemolog.api.arguments import OMITTED, Omitted, optional_name
from mnemolog.api.audit import Audit
from mnemolog.api.feed import hosting
from mnemolog.api.governance.eraser import Eraser
from mnemolog.api.governance.expiry import AutomaticExpiry
from mnemolog.api.governance.grants import authorized
from mnemolog.api.governance.methods import Governance
from mnemolog.api.governance.receipts import Erasure
from mnemolog.api.governance.resumption import resume_all
from mnemolog.api.handle import Engine, Handle
from mnemolog.api.membership import NodeMethods
from mnemolog.api.memory import Memory
from mnemolog.api.nodes import is_postgres, wire_node
from mnemolog.api.seals.methods import SealMethods
from mnemolog.api.twins import twin
from mnemolog.api.wiring import LOG_FILE, MANIFEST, Location, folder_at, key_or_default, keys_in, place_or_default, wire
from mnemolog.domain.errors import Invalid, NotFound, Unavailable
from mnemolog.domain.governance.erasures import open_erasures
from mnemolog.domain.names import DEFAULT, Address
from mnemolog.domain.ports import Embedder
from mnemolog.domain.times import Clock
from mnemolog.domain.values import check_choice, check_name
from mnemolog.infrastructure import private_files
from mnemolog.infrastructure.embedders import DEFAULT_MODEL, local_embedder
from mnemolog.infrastructure.log.remains import has_had_events
from mnemolog.infrastructure.staging import UNFINISHED
from mnemolog.projections.search.options import Reranker
from mnemolog.replay.loop import Progress, quiet


class Store(Governance, SealMethods, NodeMethods):
    """Safe to share among threads, and to open from many processes at once. Get one from `mnemolog.open`."""

    def __init__(self, engine: Engine) -> None:
        self._engine = engine
        self.path = engine.node.path if engine.node else engine.log.database.path.parent
        self.audit = Audit(engine)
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
        return Memory(Handle(self._engine, address))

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
        return Memory(authorized(self._engine, token, all_users, **names))

    def finish_erasures(self) -> list[Erasure]:
        """Complete any erasure that a crash or a long read left open, or whose hold ended without resuming it."""
        finished = [Eraser(self._engine).finish(erasure) for erasure in open_erasures(self._engine.log)]
        return finished + resume_all(self._engine)

    def sync(self, *, progress: Progress = quiet) -> None:
        """Wait until all that has been written is indexed and embedded. `Unavailable` if the embedder fails."""
        derived = self._engine.derived
        derived.catch_up(progress)
        if derived.embedding:
            derived.embedding.catch_up(None, progress)
        derived.catch_up_hosted(progress)

    def register(self, projector: hosting.Projector) -> hosting.Projection:
        """Keep a view of your own, from every tenant's events. Register it each time that the store is opened."""
        return hosting.register(self._engine, projector)

    def rebuild(self, view: str | None = None, *, progress: Progress = quiet) -> None:
        """Make the views again from the log, or one of them. Vectors are embedded again only when named."""
        derived = self._engine.derived
        costly = derived.vectors.name
        names = [name for name in derived.names if name != costly]
        derived.rebuild(names if view is None else [check_choice(view, "view", derived.names)], progress)
        if view == costly:
            self.sync(progress=progress)

    def digest(self) -> str:
        """One hash of the views' content, receipts and vectors aside. The same log always gives the same."""
        return self._engine.derived.digest()

    def rotate_key(self, pem: bytes | str | None = None, *, idempotency_key: str | None = None) -> str:
        """Sign with a new key, made here or given as `pem`. The old one signs it, and is destroyed.

        Other nodes can't sign again until they are opened with the new key.
        """
        if self._engine.node:
            self._engine.node.name_key()
        return super().rotate_key(pem, idempotency_key=idempotency_key)

    def tidy(self, *, other_copies: bool = False) -> int:
        """Delete blobs that no artifact names, and backups and exports that a crash left unfinished. Returns how many.

        Each restored, imported or copied store keeps its blobs apart from the original's, even in one shared place.
        `other_copies=True` deletes the blobs of all the others there. Give it once this store has replaced them.
        """
        if not isinstance(other_copies, bool):
            raise Invalid("other_copies must be True or False.")
        deleted = blobs.sweep(self._engine) + unfinished_copies.drop_abandoned(self._engine)
        return deleted + (blobs.drop_other_copies(self._engine) if other_copies else 0)

    def status(self) -> health.Status:
        """Positions, lag, sizes, missing vectors, and any failure to destroy overdue content."""
        return health.status(self._engine)

    def backup(
        self, folder: str | os.PathLike[str], *, include_key: bool = False, progress: Progress = quiet
    ) -> backups.Backup:
        """Copy the log and blobs to a new folder, while writers carry on. `mnemolog.restore` reads it.

        The private signing key is copied only with `include_key=True`. Whoever has it can forge seals and receipts.
        """
        with suppress(Unavailable):  # it has been logged, and a store in trouble needs its backup most
            self._engine.expiry.sweep_all()
        return backups.take(self._engine, folder_at(folder, "backup"), include_key, progress)

    def maintain(self, jobs: Sequence[str | upkeep.Job] | None = None, *, progress: Progress = quiet) -> upkeep.Upkeep:
        """Do each job of upkeep once, or those named. One that fails doesn't stop the rest: check `.ok`."""
        return upkeep.Upkeep(tuple(upkeep.attempt(self, job, progress) for job in upkeep.chosen(jobs)))

    def scheduler(
        self,
        jobs: Sequence[str | upkeep.Job] | None = None,
        *,
        every: Mapping[str, timedelta] | None = None,
        on_result: Callable[[upkeep.JobResult], object] | None = None,
    ) -> upkeep.Scheduler:
        """Start doing the jobs in the background, until it or the store is closed. `every` changes their intervals."""
        scheduler = upkeep.Scheduler(self, upkeep.chosen(jobs, every), on_result)
        self._schedulers.append(scheduler)
        return scheduler

    def close(self) -> None:
        for scheduler in self._schedulers:
            scheduler.close()
        self._engine.expiry.close()
        if self._engine.node:
            self._engine.node.close()
        self._engine.derived.close()
        self._engine.presence.close()
        self._engine.log.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *exception: object) -> None:
        await self.aclose()

    amemory = twin(memory)
    aauthorize = twin(authorize)
    afinish_erasures = twin(finish_erasures)
    async_ = twin(sync)
    aregister = twin(register)
    arebuild = twin(rebuild)
    adigest = twin(digest)
    arotate_key = twin(rotate_key)  # type: ignore[arg-type]
    atidy = twin(tidy)
    astatus = twin(status)
    abackup = twin(backup)
    amaintain = twin(maintain)
    ascheduler = twin(scheduler)
    aclose = twin(close)


# "async" is a keyword, so only getattr can reach the twin of `sync` by its regular name.
setattr(Store, "async", Store.async_)


def open(
    path: str | os.PathLike[str],
    *,
    embedder: str | Embedder | None = DEFAULT_MODEL,
    reranker: Reranker | None = None,
    clock: Clock | None = None,
    create: bool = True,
    signing_key: bytes | str | None = None,
    node: str | os.PathLike[str] | None = None,
    blobs: str | os.PathLike[str] | None = None,
) -> Store:
    """Open the store in a folder or at a postgresql:// URL, making it first unless `create` is false.

    `embedder` is a model's name, an object with `.name` and `.embed(texts)`, or None for keywords only. `clock` returns
    the time as an aware datetime. `signing_key` is an Ed25519 private key in PEM, to use instead of `keys/`.
    `reranker` takes a query and a list of texts, and returns a number for each: the higher, the more relevant.
    `node` is the folder for this machine's copy of a log on PostgreSQL. `blobs` is a folder or an s3:// URL. Those two
    default to $MNEMOLOG_NODE and $MNEMOLOG_BLOBS, and the key to the file that $MNEMOLOG_SIGNING_KEY names.
    """
    if clock is not None and not callable(clock):
        raise Invalid("clock must be a function that returns an aware datetime.")
    if reranker is not None and not callable(reranker):
        raise Invalid("reranker must be a function of a query and a list of texts that returns a number for each.")
    if is_postgres(path):
        engine = wire_node(str(path), node, blobs, signing_key, _embedder(embedder), clock, create)
    elif node is None:
        engine = _wire_folder(folder_at(path, "store"), blobs, signing_key, _embedder(embedder), clock, create)
    else:
        raise Invalid("node= is for a log on PostgreSQL. A store in a folder keeps everything there: leave it out.")
    return _started(engine._replace(reranker=reranker, expiry=AutomaticExpiry(engine)))


aopen = twin(open)


def _wire_folder(
    folder: Path, place: Location | None, signing_key: bytes | str | None, embedder: Embedder | None,
    clock: Clock | None, create: bool,
) -> Engine:  # fmt: skip
    keys = keys_in(folder, key_or_default(signing_key))
    try:
        _require_a_store(folder, create)
        private_files.make_folder(folder, durable=True)
    except OSError as error:
        raise Unavailable(f"{folder} can't be used as a store's folder ({error.strerror}). Choose another.") from error
    return wire(folder, keys, embedder, clock, blobs=place_or_default(place, "MNEMOLOG_BLOBS"))


def _started(engine: Engine) -> Store:
    with ExitStack() as on_failure:
        store = on_failure.enter_context(Store(engine))
        blobs.settle(engine)
        unfinished_copies.try_to_drop_abandoned(engine)
        if engine.node:
            engine.node.start()
        Eraser(engine).finish_abandoned()
        on_failure.pop_all()
    return store


def _require_a_store(folder: Path, create: bool) -> None:
    if (folder / UNFINISHED).exists():
        raise Invalid(f"{folder} is a restore, import, migration or backup that has not finished. Run that again.")
    if (folder / LOG_FILE).exists():
        return
    if (folder / MANIFEST).exists():
        raise Invalid(f"{folder} is a backup, not a store. Make a store from it with `mnemolog restore`.")
    if not create and not has_had_events(folder / LOG_FILE):
        raise NotFound(f"There is no store in {folder}. Check the path, or write something to create one.")


def _embedder(embedder: object) -> Embedder | None:
    if embedder is None:
        return None
    if isinstance(embedder, str):
        return local_embedder(check_name(embedder, "embedder"))
    if not isinstance(getattr(embedder, "name", None), str) or not callable(getattr(embedder, "embed", None)):
        raise Invalid("embedder must be None, a model's name, or an object with a .name and .embed(texts).")
    return embedder  # type: ignore[return-value]
