"""Reads a whole run out as plain data."""

from bisect import bisect
from collections.abc import Callable, Iterator
from datetime import timedelta
from typing import Any

import msgspec
from msgspec.structs import replace

from mnemolog.domain.access import Access
from mnemolog.domain.errors import Erased
from mnemolog.domain.events import Event
from mnemolog.domain.labels import strictest
from mnemolog.domain.names import name_of
from mnemolog.domain.ports import read_stream
from mnemolog.domain.runs import lifecycle
from mnemolog.domain.runs.run_data import Dump, RunData, StepData, tree_of
from mnemolog.domain.runs.typed import Tree
from mnemolog.domain.runs.whole_run import DIGEST
from mnemolog.domain.runs.within import Within
from mnemolog.domain.times import optional_datetime, to_datetime
from mnemolog.domain.values import check_name
from mnemolog.engine.handle import Handle, Reading
from mnemolog.engine.local_transport import LocalTransport
from mnemolog.engine.runs import values
from mnemolog.engine.runs.local_runs import load_run
from mnemolog.engine.runs.recordings import recording_of
from mnemolog.engine.table import operation
from mnemolog.projections.runs import queries
from mnemolog.replay.runs.recording import RecordedStep, Recording, projected


@operation("runs.dump", "inspect", action="export", served=False)
def dump(handle: Handle, /, name: str) -> Dump:
    """Read a whole run out, in the form that `add` takes.

    The messages, records and decisions that its results refer to are copied in, as they were then.

    Args:
        name: The name or id of the run.

    Raises:
        Erased: The run has been erased. Iterating over the steps raises it for a step or an item that has been.
    """
    check_name(name, "A run's name")

    def query(access: Access) -> Reading[tuple[str, RunData]]:
        head = lifecycle.find(handle.log, access, name)
        events = list(read_stream(handle.log, head.stream))
        if events[0].payload is None:
            raise Erased(f"Run {name!r} has been erased.")
        run = _header(events, handle.present(access).name)
        return Reading((head.stream, run), spans=((head.stream, 1, len(events)),), classification=run.classification)

    # The header is read first, so a run that it calls finished has all its steps.
    stream, run = handle.read(query)[0]
    recording = recording_of(load_run(handle, stream))
    if last := recording.last_event:
        purposes = tuple(sorted(filter(None, (name_of(handle.log, one) for one in last.envelope.facts.purposes))))
        level = strictest(run.classification, last.envelope.facts.classification)
        run = replace(run, classification=level, purposes=purposes or run.purposes)
    return Dump(run, _steps(LocalTransport(handle), Within(stream, ""), recording))


def _header(events: list[Event], name: Callable[[str], str | None]) -> RunData:
    first = events[0].envelope
    with projected(events) as db:
        row = queries.unguarded_run(db, first.stream)
    assert row is not None
    return RunData(
        name=row.name or "",
        objective=row.objective,
        tags=tuple(msgspec.json.decode(row.tags or "[]")),
        metadata={key: value for key, value in msgspec.json.decode(row.metadata or "{}").items() if key != DIGEST},
        status="interrupted" if row.status == "running" else row.status,  # No worker comes with the copy.
        error=row.error,
        outcome=row.outcome,
        score=row.score,
        started_at=to_datetime(row.started_at),
        ended_at=optional_datetime(row.ended_at),
        by_order=first.facts.by_order,
        classification=first.facts.classification,
        subjects=tuple(filter(None, map(name, first.subjects))),
        purposes=tuple(sorted(filter(None, map(name, first.facts.purposes)))),
    )


def _steps(transport: LocalTransport, within: Within, recording: Recording) -> Iterator[StepData]:
    starts = [step.row.started_version for step in recording.steps.values()]
    for step in recording.steps.values():
        data = _step_data(recording, step)
        if step.finished is not None:
            text = recording.text(step.finished)
            tree, revive = values.decoded(text, transport, within)
            result = _inlined(tree, revive) if values.cites_items(text) else tree
            data = replace(data, result=result, ends_after=bisect(starts, step.finished.envelope.version))
        yield data


def _step_data(recording: Recording, step: RecordedStep) -> StepData:
    row = step.row
    return StepData(
        name=row.name or "",
        kind=row.kind,
        # References in inputs stay: an inlined item that is passed to a later step gives the same reference again.
        inputs=recording.tree(step.started),
        parent=row.parent,
        finished=step.finished is not None,
        raised=step.finished is not None and step.finished.envelope.facts.raised,
        error=row.error,
        model=row.model,
        input_tokens=row.input_tokens,
        output_tokens=row.output_tokens,
        cost=row.cost,
        started_at=to_datetime(row.started_at),
        duration=None if row.duration_micros is None else timedelta(microseconds=row.duration_micros),
        attempts=row.attempts,
        live=bool(row.live),
        follows=step.facts.follows,
        concurrent=step.facts.concurrent,
        detached=step.facts.detached,
    )


def _inlined(tree: Tree, revive: Callable[[Tree], Any]) -> Tree:
    """Only references are revived, so the agent's own classes need not be importable here."""
    if type(tree) is list:
        return [_inlined(item, revive) for item in tree]
    if type(tree) is not dict:
        return tree
    if tree.get("$") == values.ITEM:
        return tree_of(revive(tree), "An item that the run read")
    return {key: _inlined(item, revive) for key, item in tree.items()}
