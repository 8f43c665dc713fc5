"""Runs through a server. Step functions and the driver stay in this process, and only the journal is remote."""

from collections.abc import Iterable, Sequence
from functools import partial
from typing import Any

import msgspec

from mnemolog.client.connection import Connection
from mnemolog.client.requests import ask
from mnemolog.domain.events import Event
from mnemolog.domain.ids import new_id
from mnemolog.domain.runs.lifecycle import Status
from mnemolog.domain.runs.run_data import Dump, RunData, StepData
from mnemolog.domain.runs.start import Opened, Plan
from mnemolog.domain.runs.steps import Entry, ResendEntries
from mnemolog.domain.runs.whole_run import WholeRun, header_of
from mnemolog.domain.runs.within import Within
from mnemolog.domain.runs.worker_protocol import Appended, Decided, LoadReason, SentEntry, SentRun, Whereabouts
from mnemolog.domain.values import check_name
from mnemolog.engine.runs.run_store import LeasedRun, StoredRun
from mnemolog.engine.runs.values import REFERENCES


def whereabouts(connection: Connection, run: str | None = None) -> Whereabouts:
    answer: Whereabouts = ask(connection, "worker.where", run=run)
    return answer


class HttpRunStore:
    def __init__(self, connection: Connection) -> None:
        self._connection = connection

    def open(self, plan: Plan) -> LeasedRun:
        return _HttpLeasedRun(self._connection, ask(self._connection, "worker.open", plan=plan, nonce=new_id()))

    def load(self, name: str, reason: LoadReason) -> StoredRun:
        sent = ask(self._connection, "worker.load", name=name, operation=reason)
        events = [event.event() for event in sent.events]
        return StoredRun(sent.run, sent.name, sent.journal, sent.parent, sent.status, sent.by_order, events)

    def items(self, within: Within | None, references: Sequence[str]) -> list[Any]:
        sent = ask(self._connection, "worker.items", references=references, run=within.run if within else None)
        types = {kind.__name__: kind for kind in REFERENCES}
        return [msgspec.convert(one.item, types[one.type]) for one in sent.items]


class _HttpLeasedRun(LeasedRun):
    cites_other_tenants = False  # The server takes only sources that the token can see.

    def __init__(self, connection: Connection, opened: Opened) -> None:
        super().__init__(opened)
        self._ask = partial(ask, connection, run=opened.run, holder=opened.holder)
        self._version = opened.version

    def append(self, entries: Sequence[Entry], durable: bool) -> int:
        known = {"after": self._version, "control_version": self.terms.control_version}
        answer: Appended = self._ask(
            "worker.append", entries=list(map(SentEntry.of, entries)), durable=durable, **known
        )
        if answer.version is None:
            raise ResendEntries(answer.terms)
        self._version = answer.version
        return answer.version

    def pause(self, status: Status, step: int) -> None:
        self._ask("worker.pause", status=status, step=step)

    def decision(self, step: int, after_position: int) -> Event | None:
        sent: Decided = self._ask("worker.decision", step=step, after_position=after_position)
        return sent.event.event() if sent.event else None

    def leave(self, status: Status, error: str | None) -> None:
        self._ask("worker.leave", status=status, error=error)


def add(connection: Connection, /, steps: Any, user_field: Any, idempotency_key: Any, **header: Any) -> Any:
    sent = _checked(header_of(header), steps)
    return _store(connection, "worker.add", idempotency_key, run=sent.run, steps=sent.steps, user_field=user_field).id


def add_all(connection: Connection, /, runs: Any, user_field: Any, idempotency_key: Any) -> Any:
    sent = [_checked(run, steps) for run, steps in runs]
    return _store(connection, "worker.add_all", idempotency_key, runs=sent, user_field=user_field)


def dump(connection: Connection, /, name: str) -> Dump:
    sent = ask(connection, "worker.dump", name=check_name(name, "A run's name"))
    return Dump(sent.run, iter(sent.steps))


def _checked(run: RunData, steps: Iterable[StepData]) -> SentRun:
    """Check a run before it is sent, because JSON would quietly alter a value that the server would refuse."""
    kept: Any = list(steps) if isinstance(steps, Iterable) and not isinstance(steps, str | bytes | dict) else steps
    return SentRun(WholeRun(run, kept, "allow").run, kept)


def _store(connection: Connection, name: str, key: object, **body: Any) -> Any:
    return ask(connection, name, idempotency_key=None if key is None else check_name(key, "idempotency_key"), **body)
