"""Runs through a server. Step functions and the driver stay in this process; only the journal is remote."""

from abc import abstractmethod
from collections.abc import Iterable, Mapping, Sequence
from functools import cached_property
from typing import Any, TypeVar

import msgspec

from mnemolog.client import worker
from mnemolog.domain.events import Event
from mnemolog.domain.ids import new_id
from mnemolog.domain.names import Address
from mnemolog.domain.receipts import Stale
from mnemolog.domain.runs.lifecycle import RunStarted
from mnemolog.domain.runs.run_data import AddedRuns, Dump, RunData, StepData
from mnemolog.domain.runs.steps import Entry
from mnemolog.domain.runs.within import Within
from mnemolog.domain.values import check_name, check_names
from mnemolog.engine.operation import Call
from mnemolog.engine.runs import run_labels, step_calls
from mnemolog.engine.runs.port import CALL, Hold, Loaded, Plan, RunStore, Seen
from mnemolog.engine.runs.values import REFERENCES
from mnemolog.engine.step_inputs import bind_recorded_calls
from mnemolog.engine.transport import Transport
from mnemolog.operations.runs.whole_run import Prepared
from mnemolog.replay.runs.recording import Recording

T = TypeVar("T")


class RunPort(Transport):
    """Send `run_headers()` with each request, and show `saw` each response's."""

    def __init__(self) -> None:
        super().__init__(Address())

    @abstractmethod
    def post(self, path: str, body: Any, response_type: type[T], *, repeatable: bool = False) -> T: ...

    def run_headers(self) -> dict[str, str]:
        if (call := CALL.get()) is None:
            # The server checks whether the run is of this tenant: to ask it here would take a request of its own.
            driver = step_calls.current_driver()
            return {worker.RUN_HEADER: f"{worker.NO_STEP}:{driver.within.run}"} if driver else {}
        if call.within is None:
            return {worker.RUN_HEADER: f"{worker.NO_RUN}:{call.classification}"}
        return {worker.RUN_HEADER: f"{call.within.run}:{call.within.holder}"}

    def saw(self, headers: Mapping[str, str]) -> None:
        call, told = CALL.get(), headers.get(worker.SEEN_HEADER)
        if told and (saw := call.saw if call else run_labels.watcher(self)):
            for seen in msgspec.json.decode(told, type=list[Seen]):
                saw(seen)

    @property
    def run_store(self) -> RunStore:
        return _RemoteRuns(self)

    @cached_property
    def tenant_key(self) -> tuple[str, str]:
        here = self._where()
        return here.store, here.tenant

    def now(self) -> int:
        return self._where().now

    def can_see(self, stream: str) -> bool:
        return self._where(stream).sees_run

    def message_keep_micros(self) -> int | None:
        return self._where().message_keep_micros

    def _where(self, run: str | None = None) -> worker.Whereabouts:
        return _ask(self, "where", worker.Where(run), worker.Whereabouts)


class _RemoteRuns:
    def __init__(self, port: RunPort) -> None:
        self._port = port

    def link(self, plan: Plan) -> Hold:
        return _RemoteLink(self._port, _ask(self._port, "open", worker.Open(plan, new_id()), worker.Opened))

    def load(self, name: str, operation: Any) -> Loaded:
        sent = _ask(self._port, "load", worker.Load(name, operation), worker.SentRecording)
        recording = Recording(sent.name, sent.journal, (event.event() for event in sent.events), sent.by_order)
        return Loaded(sent.run, sent.parent, sent.status, bind_recorded_calls(recording))

    def items(self, within: Within | None, references: Sequence[str]) -> list[Any]:
        sent = _ask(self._port, "items", worker.Wanted(list(references), within.run if within else None), worker.Items)
        types = {kind.__name__: kind for kind in REFERENCES}
        return [msgspec.convert(one.item, types[one.type]) for one in sent.items]


class _RemoteLink:
    cites_other_tenants = False  # the server takes only sources that the token can see

    def __init__(self, port: RunPort, opened: worker.Opened) -> None:
        self._port = port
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
        answer = _ask(self._port, "append", request, worker.Appended)
        if answer.version is None:
            self.secrets, self._control_version = answer.terms.secrets, answer.terms.control_version
            raise Stale
        self._version = answer.version
        return answer.version

    def pause(self, status: Any, step: int) -> None:
        _ask(self._port, "pause", worker.Pause(self.id, self.holder, status, step), worker.Done)

    def decision(self, step: int, after_position: int) -> Event | None:
        sent = _ask(self._port, "decision", worker.Ask(self.id, self.holder, step, after_position), worker.Decided)
        return sent.event.event() if sent.event else None

    def leave(self, status: Any, error: str | None) -> None:
        _ask(self._port, "leave", worker.Leave(self.id, self.holder, status, error), worker.Done)


def add(port: RunPort, call: Call[Any]) -> str:
    header = dict(call.arguments)
    steps, user_field, key = map(header.pop, ("steps", "user_field", "idempotency_key"))
    header |= {name: check_names(header[name], name) for name in ("tags", "subjects", "purposes")}
    whole = _whole(RunData(**header), steps)
    return _ask(port, "add", worker.Add(whole.run, whole.steps, _key(key), user_field), worker.Added).id


def add_all(port: RunPort, call: Call[Any]) -> AddedRuns:
    runs, user_field, key = map(call.arguments.__getitem__, ("runs", "user_field", "idempotency_key"))
    request = worker.AddAll([_whole(run, steps) for run, steps in runs], _key(key), user_field)
    return _ask(port, "add_all", request, AddedRuns)


def dump(port: RunPort, call: Call[Any]) -> Dump:
    whole = _ask(port, "dump", worker.Named(check_name(call.arguments["name"], "A run's name")), worker.WholeRun)
    return Dump(whole.run, iter(whole.steps))


def _whole(run: RunData, steps: Iterable[StepData]) -> worker.WholeRun:
    """Checked here first, because JSON would quietly alter a value that the server would refuse."""
    kept: Any = list(steps) if isinstance(steps, Iterable) and not isinstance(steps, str | bytes | dict) else steps
    return worker.WholeRun(Prepared(run, kept, "allow").run, kept)


def _key(given: str | None) -> str:
    return new_id() if given is None else check_name(given, "idempotency_key")


def _ask(port: RunPort, route: str, request: worker.Request, answer: type[T]) -> T:
    return port.post(f"{worker.PREFIX}/{route}", request, answer, repeatable=True)
