"""Runs through a server. Step functions and the driver stay in this process; only the journal is remote."""

from collections.abc import Iterable, Sequence
from typing import Any, TypeVar

import msgspec

from mnemolog.client import worker
from mnemolog.client.connection import Connection
from mnemolog.domain.events import Event
from mnemolog.domain.ids import new_id
from mnemolog.domain.receipts import Stale
from mnemolog.domain.runs.lifecycle import RunStarted
from mnemolog.domain.runs.run_data import AddedRuns, Dump, RunData, StepData
from mnemolog.domain.runs.steps import Entry
from mnemolog.domain.runs.within import Within
from mnemolog.domain.values import check_name, check_names
from mnemolog.engine.runs.port import Hold, Loaded, Plan
from mnemolog.engine.runs.values import REFERENCES
from mnemolog.engine.step_inputs import bind_recorded_calls
from mnemolog.operations.runs.whole_run import Prepared
from mnemolog.replay.runs.recording import Recording

T = TypeVar("T")


def whereabouts(connection: Connection, run: str | None = None) -> worker.Whereabouts:
    return _ask(connection, "where", worker.Where(run), worker.Whereabouts)


class RemoteRuns:
    def __init__(self, connection: Connection) -> None:
        self._connection = connection

    def link(self, plan: Plan) -> Hold:
        return _RemoteLink(self._connection, _ask(self._connection, "open", worker.Open(plan, new_id()), worker.Opened))

    def load(self, name: str, operation: Any) -> Loaded:
        sent = _ask(self._connection, "load", worker.Load(name, operation), worker.SentRecording)
        recording = Recording(sent.name, sent.journal, (event.event() for event in sent.events), sent.by_order)
        return Loaded(sent.run, sent.parent, sent.status, bind_recorded_calls(recording))

    def items(self, within: Within | None, references: Sequence[str]) -> list[Any]:
        sent = _ask(
            self._connection, "items", worker.Wanted(list(references), within.run if within else None), worker.Items
        )
        types = {kind.__name__: kind for kind in REFERENCES}
        return [msgspec.convert(one.item, types[one.type]) for one in sent.items]


class _RemoteLink:
    cites_other_tenants = False  # the server takes only sources that the token can see

    def __init__(self, connection: Connection, opened: worker.Opened) -> None:
        self._connection = connection
        self.id = opened.run
        self.holder = opened.holder
        self.started = RunStarted(journal=opened.journal, parent=opened.parent)
        self.resumed = opened.resumed
        self.secrets = opened.terms.secrets
        self._control_version = opened.terms.control_version
        self._version = opened.version

    def append(self, entries: Sequence[Entry], durable: bool) -> int:
        sent = list(map(worker.SentEntry.of, entries))
        request = worker.Append(self.id, self.holder, self._version, self._control_version, sent, durable)
        answer = _ask(self._connection, "append", request, worker.Appended)
        if answer.version is None:
            self.secrets, self._control_version = answer.terms.secrets, answer.terms.control_version
            raise Stale
        self._version = answer.version
        return answer.version

    def pause(self, status: Any, step: int) -> None:
        _ask(self._connection, "pause", worker.Pause(self.id, self.holder, status, step), worker.Done)

    def decision(self, step: int, after_position: int) -> Event | None:
        sent = _ask(
            self._connection, "decision", worker.Ask(self.id, self.holder, step, after_position), worker.Decided
        )
        return sent.event.event() if sent.event else None

    def leave(self, status: Any, error: str | None) -> None:
        _ask(self._connection, "leave", worker.Leave(self.id, self.holder, status, error), worker.Done)


def add(connection: Connection, /, steps: Any, user_field: Any, idempotency_key: Any, **header: Any) -> str:
    header |= {name: check_names(header[name], name) for name in ("tags", "subjects", "purposes")}
    whole = _whole(RunData(**header), steps)
    return _ask(
        connection, "add", worker.Add(whole.run, whole.steps, _key(idempotency_key), user_field), worker.Added
    ).id


def add_all(connection: Connection, /, runs: Any, user_field: Any, idempotency_key: Any) -> AddedRuns:
    request = worker.AddAll([_whole(run, steps) for run, steps in runs], _key(idempotency_key), user_field)
    return _ask(connection, "add_all", request, AddedRuns)


def dump(connection: Connection, /, name: str) -> Dump:
    whole = _ask(connection, "dump", worker.Named(check_name(name, "A run's name")), worker.WholeRun)
    return Dump(whole.run, iter(whole.steps))


def _whole(run: RunData, steps: Iterable[StepData]) -> worker.WholeRun:
    """Checked here first, because JSON would quietly alter a value that the server would refuse."""
    kept: Any = list(steps) if isinstance(steps, Iterable) and not isinstance(steps, str | bytes | dict) else steps
    return worker.WholeRun(Prepared(run, kept, "allow").run, kept)


def _key(given: str | None) -> str:
    return new_id() if given is None else check_name(given, "idempotency_key")


def _ask(connection: Connection, route: str, request: worker.Request, answer: type[T]) -> T:
    return connection.post(f"{worker.PREFIX}/{route}", request, answer, repeatable=True)
