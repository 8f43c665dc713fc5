"""Reading a whole run out as plain data."""

from collections.abc import Callable, Iterator
from datetime import timedelta
from typing import Any

import msgspec
from msgspec.structs import replace

from mnemolog.domain.access import Access
from mnemolog.domain.bodies import body_of
from mnemolog.domain.errors import Erased
from mnemolog.domain.events import Event
from mnemolog.domain.labels import strictest
from mnemolog.domain.names import name_of
from mnemolog.domain.ports import read_stream
from mnemolog.domain.runs import lifecycle
from mnemolog.domain.runs.lifecycle import OutcomeSet, RunEnded
from mnemolog.domain.runs.run_data import Dump, RunData, StepData, tree_of
from mnemolog.domain.runs.steps import StepFinished, StepStarted
from mnemolog.domain.runs.typed import Tree
from mnemolog.domain.runs.within import Within
from mnemolog.domain.times import to_datetime
from mnemolog.engine.handle import Handle, Reading
from mnemolog.engine.local_transport import LocalTransport
from mnemolog.engine.runs import local_lease, values
from mnemolog.operations.runs.whole_run import DIGEST
from mnemolog.replay.runs.recording import Recorded, Recording


def dump(handle: Handle, name: str) -> Dump:
    def query(access: Access) -> Reading[tuple[str, RunData]]:
        head = lifecycle.find(handle.log, access, name)
        events = list(read_stream(handle.log, head.stream))
        if events[0].payload is None:
            raise Erased(f"Run {name!r} has been erased.")
        run = _header(events, handle.present(access).name)
        return Reading((head.stream, run), spans=((head.stream, 1, len(events)),), classification=run.classification)

    # The header is read first, so a run that it calls finished has all its steps.
    stream, run = handle.under("export").read(query)[0]
    recording = local_lease.load(handle, stream, "export").recording
    level = strictest(run.classification, *(event.envelope.facts.classification for event in recording.events.values()))
    last = next(reversed(recording.events.values()), None)
    named = (name_of(handle.log, purpose) for purpose in (last.envelope.facts.purposes if last else ()))
    run = replace(run, classification=level, purposes=tuple(sorted(filter(None, named))) or run.purposes)
    return Dump(run, _steps(handle, Within(stream, ""), recording))


def _header(events: list[Event], name: Callable[[str], str | None]) -> RunData:
    first, body, status = events[0].envelope, body_of(events[0]), events[-1].envelope.facts.status
    run = RunData(
        body.name, body.objective, body.tags, {key: value for key, value in body.metadata.items() if key != DIGEST},
        "interrupted" if status == "running" else status,  # no worker comes with the copy
        started_at=to_datetime(_at(events[0])), by_order=first.facts.by_order,
        classification=first.facts.classification, subjects=tuple(filter(None, map(name, first.subjects))),
        purposes=tuple(sorted(filter(None, map(name, first.facts.purposes)))),
    )  # fmt: skip
    for event in events:
        if isinstance(facts := event.envelope.facts, RunEnded):
            remark = body_of(event)
            run = replace(run, ended_at=to_datetime(_at(event)), error=remark.text if remark else None)
        elif isinstance(facts, OutcomeSet):
            run = replace(run, outcome=facts.outcome, score=facts.score)
    return run


def _at(event: Event) -> int:
    at: int | None = event.envelope.facts.at
    return event.envelope.recorded_at if at is None else at


def _steps(handle: Handle, within: Within, recording: Recording) -> Iterator[StepData]:
    begun, ends_after = 0, {}
    for event in recording.events.values():
        if isinstance(facts := event.envelope.facts, StepStarted):
            begun = facts.step
        elif isinstance(facts, StepFinished):
            ends_after[facts.step] = begun
    for step in recording.steps.values():
        data = _begun(recording, step)
        if step.finished is not None:
            text = recording.text(step.finished)
            cites = b'"$":"item"' in text
            result = (
                values.revive(LocalTransport(handle), within, text, _inlined) if cites else msgspec.json.decode(text)
            )
            data = _ended(replace(data, result=result, ends_after=ends_after[step.number]), step.finished)
        yield data


def _begun(recording: Recording, step: Recorded) -> StepData:
    # References in inputs stay: an inlined item that is passed to a later step gives the same reference again.
    inputs, facts = recording.tree(step.started), step.facts
    return StepData(
        step.name or "", facts.kind, inputs, parent=facts.parent, finished=False, attempts=step.attempts,
        started_at=to_datetime(_at(step.started)), follows=facts.follows, concurrent=facts.concurrent,
        detached=facts.detached,
    )  # fmt: skip


def _ended(data: StepData, event: Event) -> StepData:
    facts, body = event.envelope.facts, body_of(event)
    return replace(
        data, finished=True, raised=facts.raised, error=body.error, model=body.model, live=facts.live,
        input_tokens=facts.input_tokens, output_tokens=facts.output_tokens, cost=facts.cost,
        duration=None if facts.duration_micros is None else timedelta(microseconds=facts.duration_micros),
    )  # fmt: skip


def _inlined(tree: Tree, revive: Callable[[Tree], Any]) -> Tree:
    """Only references are revived, so the agent's own classes need not be importable here."""
    if type(tree) is list:
        return [_inlined(item, revive) for item in tree]
    if type(tree) is not dict:
        return tree
    if tree.get("$") == values.ITEM:
        return tree_of(revive(tree), "An item that the run read")
    return {key: _inlined(item, revive) for key, item in tree.items()}
