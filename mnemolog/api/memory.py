"""A handle on one scope of a store."""

from collections.abc import Callable, Iterable, Mapping
from datetime import datetime
from functools import partial
from typing import Any

from mnemolog.api import arguments
from mnemolog.api.artifacts import Artifacts
from mnemolog.api.context.methods import ContextMethods
from mnemolog.api.documents import Documents
from mnemolog.api.entries import Entries
from mnemolog.api.facts import FactMethods
from mnemolog.api.feed import FeedMethods
from mnemolog.api.forming.methods import FormingMethods
from mnemolog.api.governance.methods import Governance
from mnemolog.api.graph import GraphMethods
from mnemolog.api.handle import Handle, Reading
from mnemolog.api.imports import Import
from mnemolog.api.learning.contracts import Contracts
from mnemolog.api.learning.episodes import Episodes
from mnemolog.api.learning.patterns import Patterns
from mnemolog.api.learning.refinements import InstructionMethods, Refinements
from mnemolog.api.records import RecordMethods
from mnemolog.api.reports.methods import Reports
from mnemolog.api.results import Imported, Receipt, SessionInfo
from mnemolog.api.reviews import ReviewMethods
from mnemolog.api.runs.catalog import Runs
from mnemolog.api.runs.opening import RunMethods
from mnemolog.api.runs.recorded import recorded
from mnemolog.api.search import SearchMethods
from mnemolog.api.sessions import Session
from mnemolog.api.twins import twin
from mnemolog.domain.access import Access, Refusal
from mnemolog.domain.bodies import body_of
from mnemolog.domain.errors import Denied
from mnemolog.domain.ids import spans_of
from mnemolog.domain.labels import LEVEL, Classification
from mnemolog.domain.owners import Owners
from mnemolog.domain.receipts import ItemsRead
from mnemolog.domain.sessions import session_name
from mnemolog.domain.times import optional_datetime, to_datetime
from mnemolog.domain.values import check_name
from mnemolog.projections.items import queries
from mnemolog.projections.items.gate import Gate
from mnemolog.replay.loop import Progress, quiet


def _visible_sessions(
    handle: Handle, gate: Gate, clearance: Classification, after: int, most: int | None, only: str | None
) -> list[queries.SessionRow]:
    """A session whose name is above the clearance is left out, unless the reader may see one of its messages."""
    visible: list[queries.SessionRow] = []
    while True:
        wanted = None if most is None else most - len(visible)
        rows = handle.derived.items.query(partial(queries.sessions, gate=gate, after=after, limit=wanted, only=only))
        for row in rows:
            if started := handle.log.event(row.stream, 1):
                after = started.envelope.position
                if row.messages or LEVEL[started.envelope.facts.classification] <= LEVEL[clearance]:
                    visible.append(row)
        if wanted is None or len(rows) < wanted or len(visible) == most:
            return visible


class Memory(
    RecordMethods,
    ReviewMethods,
    SearchMethods,
    RunMethods,
    ContextMethods,
    FormingMethods,
    FactMethods,
    GraphMethods,
    FeedMethods,
    InstructionMethods,
    Governance,
):
    """Sees its own partitions and those above them. Get one from `Store.memory`; share it freely among threads."""

    def __init__(self, handle: Handle) -> None:
        self._handle, self._engine, self._address = handle, handle.engine, handle.address
        self.runs = Runs(handle)
        self.artifacts = Artifacts(handle)
        self.documents = Documents(handle)
        self.reports = Reports(handle)
        self.entries = Entries(handle)
        self.contracts = Contracts(handle)
        self.refinements = Refinements(handle)
        self.patterns = Patterns(handle)
        self.episodes = Episodes(handle)

    def __repr__(self) -> str:
        return f"<Memory of {self}>"

    def __str__(self) -> str:
        return self._handle.address.describe()

    def session(self, name: str) -> Session:
        """The user's session of this name; with no user, the project's."""
        return Session(self._handle, check_name(name, "session"))

    @recorded("memory.sessions", "read")
    def sessions(
        self,
        *,
        valid_at: datetime | None = None,
        known_at: datetime | None = None,
        limit: int | None = None,
        after: SessionInfo | str | None = None,
        name: str | None = None,
    ) -> list[SessionInfo]:
        """The sessions that this handle can see, oldest first. For the next page, pass the last as `after`.

        With `name`, only the one that `session(name)` writes to, if it exists.
        """
        wanted = None if name is None else check_name(name, "name")
        most = arguments.optional_count(limit, "limit")
        times = arguments.selection(valid_at=valid_at, known_at=known_at)
        handle = self._handle

        def query(access: Access) -> Reading[list[SessionInfo]]:
            start = arguments.page_position(handle.log, access, after, "session")
            only = None if wanted is None else handle.log.lookup(session_name(access.home, wanted))
            rows = _visible_sessions(handle, Gate(access, times), access.clearance, start, most, only)
            user = handle.present(access).user
            found = [
                SessionInfo(
                    r.stream,
                    r.name,
                    user(r.partition),
                    r.messages,
                    to_datetime(r.started_at),
                    optional_datetime(r.ended_at),
                )
                for r in rows
            ]
            return Reading(found, spans=spans_of((row.stream, 1) for row in rows))

        return handle.read("sessions", query)[0]

    @recorded("memory.receipt", "read")
    def receipt(self, id: str) -> Receipt:
        """What a read returned, and to whom. A query is content, so this is a read too."""
        handle = self._handle

        def query(access: Access) -> Reading[Receipt]:
            envelope = access.require(handle.log, id, "receipt").envelope
            event, facts = handle.log.event(envelope.stream, 1), envelope.facts
            if event is None or not isinstance(facts, ItemsRead):
                raise access.not_found(id, "receipt")
            if LEVEL[facts.classification] > LEVEL[access.clearance]:
                raise Refusal(access.not_found(id, "receipt"), "clearance", envelope)
            body, name = body_of(event), handle.present(access).name
            receipt = Receipt(
                envelope.stream, facts.operation, body and body.query, tuple(facts.references()),
                name(envelope.actor), name(facts.purpose), to_datetime(envelope.recorded_at),
            )  # fmt: skip
            return Reading(receipt, spans=((envelope.stream, 1, 1),))

        return handle.read("receipt", query)[0]

    @recorded("memory.import_messages", "write", lambda *given, **options: None)
    def import_messages(
        self,
        messages: Iterable[Mapping[str, Any]],
        *,
        user_field: str | None = None,
        shared: bool = False,
        locate: Callable[[], str] | None = None,
        progress: Progress = quiet,
        idempotency_key: str | None = None,
    ) -> Imported:
        """Store any number of messages, each with the keys of `append`, a `session` and optionally a `user`.

        All are checked before the first is stored, and those that are already there are left out, so it is always safe
        to run an import again, with or without a key. `locate` says where the latest message came from, for errors.

        A message with no `user` goes to the user in its `user_id`, or in its metadata's. Another field that may name a
        user, such as `customer_id`, is `Invalid` until `user_field` names the field that does, or is "none". Messages
        with no user, among others that have one, are `Invalid` unless `shared` gives them to the whole project.
        """
        if idempotency_key is not None:
            check_name(idempotency_key, "idempotency_key")
        if (access := self._handle.admitted("import")).layers:
            raise Denied("A fork can't import into memory that it shares. To let it, pass write_memory=True.")
        owners = Owners(self._handle.address.user, user_field, shared)
        return Import(self._handle, progress, access.rules.secrets, owners).run(messages, locate)

    def sync(self, *, progress: Progress = quiet) -> None:
        """Wait until all that this handle can see has been indexed and embedded."""
        derived = self._handle.derived
        derived.catch_up(progress)
        if derived.embedding:
            derived.embedding.catch_up(self._handle.admitted("authorize").partitions, progress)

    asession = twin(session)
    asessions = twin(sessions)
    areceipt = twin(receipt)
    aimport_messages = twin(import_messages)
    async_ = twin(sync)


# "async" is a keyword, so only getattr can reach the twin of `sync` by its regular name.
setattr(Memory, "async", Memory.async_)
