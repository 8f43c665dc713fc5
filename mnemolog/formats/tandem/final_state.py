"""A folder's final state: its two snapshots, with whatever its two logs hold beyond them."""

from collections.abc import Iterable
from pathlib import Path
from typing import Any, TypeVar

import msgspec
from msgspec import convert

from mnemolog.domain.errors import Invalid
from mnemolog.formats.tandem.files import read_json, read_lines, within
from mnemolog.formats.tandem.schema import (
    BOARD,
    EVENTS,
    PATCHES,
    STATE,
    Artifact,
    Blackboard,
    Event,
    Item,
    Patch,
    RunStatus,
    State,
    Step,
    StepStatus,
    Summaries,
    Task,
)

T = TypeVar("T", Item, Artifact, Task)
_RUN: dict[str, RunStatus] = {
    "planning_started": "planning",
    "plan_approved": "running",
    "run_paused": "paused",
    "run_resumed": "running",
    "run_cancelled": "cancelled",
}
_STEP: dict[str, StepStatus] = {"step_started": "in_progress", "step_completed": "done", "step_failed": "failed"}
_LISTS = {"add_fact": "facts", "add_decision": "decisions", "add_open_question": "open_questions"}
_SUMMARIES = {"set_rolling_summary": "rolling", "set_latest_context_pack": "latest_context_pack"}


class FinalState:
    def __init__(self, folder: Path) -> None:
        self._adopt(read_json(folder, STATE, State))
        self.board = read_json(folder, BOARD, Blackboard) if (folder / BOARD).exists() else Blackboard()
        self.summaries = self.board.summaries or Summaries("", "")
        self.step_events: dict[tuple[str, StepStatus], Event] = {}
        self.invalid_patches: list[int] = []
        self._baseline = self.state.last_event_seq
        events = {event.seq: event for event in self._ours(EVENTS, read_lines(folder, EVENTS, Event))}
        patches: dict[int, list[tuple[Any, Any]]] = {}
        for patch in self._ours(PATCHES, read_lines(folder, PATCHES, Patch)):
            patches.setdefault(patch.seq, []).append((patch.op, patch.payload))
        for seq in sorted({*events, *patches}):
            self._fold(seq, events.get(seq), patches.get(seq))
        for name in (*_LISTS.values(), "answered_questions", "artifacts"):
            setattr(self.board, name, list(_by_id(getattr(self.board, name)).values()))

    def _ours(self, file: str, lines: list[Any]) -> list[Any]:
        for line in lines:
            if line.run_id != self.state.run_id:
                raise Invalid(f"{file}, seq {line.seq}: it belongs to run {line.run_id!r}. Remove it.")
        return lines

    def _adopt(self, state: State) -> None:
        self.state = state
        self.steps = {step.step_id: step for step in state.steps}
        self.tasks = {task.id: task for task in state.tasks}

    def _fold(self, seq: int, event: Event | None, patches: list[tuple[Any, Any]] | None) -> None:
        payload = event.payload if event and isinstance(event.payload, dict) else {}
        if event and event.step_id and event.type in _STEP:
            self.step_events[event.step_id, _STEP[event.type]] = event
        if event and seq > self._baseline:
            with within(f"{EVENTS}, seq {seq}"):
                self._event(event, payload)
        moves_tasks = seq > self._baseline and not {"run", "task"} & payload.keys()
        for op, value in patches or (_patch_in(event.type, payload) if event else []):
            try:
                self._patch(seq, convert(op, str), value, moves_tasks)
            except (msgspec.ValidationError, KeyError):
                # Tandem logs a patch before it checks it, so a sound folder can hold one that never took effect.
                self.invalid_patches.append(seq)

    def _event(self, event: Event, payload: dict[str, Any]) -> None:
        if isinstance(payload.get("run"), dict):
            self._adopt(convert(payload["run"], State))
        elif isinstance(payload.get("task"), dict):
            task = convert(payload["task"], Task)
            self.tasks[task.id] = task
        else:
            self.state.status = _RUN.get(event.type, event.status)
            if event.step_id and (status := _STEP.get(event.type)):
                self.steps.setdefault(event.step_id, Step(event.step_id, event.step_id, status)).status = status
        self.state.last_event_seq = event.seq
        self.state.revision = max(self.state.revision, event.revision)
        self.state.updated_at_ms = max(self.state.updated_at_ms, event.ts_ms)

    def _patch(self, seq: int, op: str, value: Any, moves_tasks: bool) -> None:
        if op in _LISTS:
            getattr(self.board, _LISTS[op]).append(convert(value, Item))
        elif op == "add_artifact":
            self.board.artifacts.append(convert(value, Artifact))
        elif op == "add_task":
            task = convert(value, Task)
            self.tasks.setdefault(task.id, task)
        elif op in ("update_task_lease", "update_task_state"):
            if moves_tasks:
                change = convert(value, dict[str, Any])
                task = self.tasks[convert(change.get("task_id", change.get("id")), str)]
                self.tasks[task.id] = convert({**msgspec.to_builtins(task), **change, "id": task.id}, Task)
        else:
            field, text = _SUMMARIES[op], convert(value, str)
            if seq > self.board.revision:
                setattr(self.summaries, field, text)


def _patch_in(kind: str, payload: dict[str, Any]) -> list[tuple[Any, Any]]:
    """Return the copy of a patch that an event holds, if it has one."""
    patch = payload.get("patch", payload)
    if kind.startswith("context.") and isinstance(patch, dict) and "op" in patch:
        return [(patch["op"], patch.get("payload"))]
    return [("add_artifact", payload.get("artifact", payload))] if kind == "context.artifact.added" else []


def _by_id(items: Iterable[T]) -> dict[str, T]:
    unique: dict[str, T] = {}
    for item in items:
        unique.setdefault(item.id, item)
    return unique
