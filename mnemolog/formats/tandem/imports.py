"""Imports a Tandem folder as a run. All of it is read and checked before anything is written."""

import os
from collections.abc import Iterator
from datetime import timedelta
from hashlib import sha256
from pathlib import Path
from typing import Any

import msgspec

from mnemolog.api.generated.memory import Memory
from mnemolog.domain import limits
from mnemolog.domain.errors import Invalid
from mnemolog.domain.owners import NO_FIELD, RunOwners
from mnemolog.domain.runs import board_input
from mnemolog.domain.runs.board_state import BoardState, Note, Task
from mnemolog.domain.runs.run_data import StepData
from mnemolog.domain.values import check_name
from mnemolog.engine import pipeline
from mnemolog.engine.local_transport import LocalTransport
from mnemolog.formats.tandem import files, schema
from mnemolog.formats.tandem.final_state import FinalState
from mnemolog.formats.tandem.schema import BOARD, KEY, STATE, moment
from mnemolog.operations.artifacts.versions import attach

_LISTED_PATCHES = 1000


def read_folder(
    memory: Memory, path: str | os.PathLike[str], name: str | None = None, *, user_field: str | None = None
) -> str:
    """Import a run from Tandem, and return its name.

    Importing the same folder again adds nothing, or finishes an import that was cut off.

    Args:
        memory: The memory that gets the run. A run that names another user than its own is refused.
        path: The run's folder, or its `.tar.gz` archive.
        name: The name of the run. By default it is Tandem's id for it.
        user_field: The field that names the run's user, or `none` if no field does.
    """
    if not isinstance(memory.transport, LocalTransport):
        raise Invalid("A Tandem folder can't be imported through connect(). Import it where the store is.")
    with files.within(path), files.opened(Path(path)) as folder:
        final = FinalState(folder)
        run = check_name(final.state.run_id, f"{STATE}: run_id") if name is None else check_name(name, "name")
        board, artifacts = _board(final), _artifacts(folder, final)
        metadata = _metadata(final)
        key = "tandem " + sha256(msgspec.json.encode([run, metadata, board])).hexdigest()[:32]
        whole_state = files.read_json(folder, STATE, dict[str, Any])  # with the fields that we don't keep
        with files.within(STATE):
            RunOwners(memory.transport.address.user, user_field).require_own(whole_state)
            _add(memory, run, final, metadata, key)
        if board != BoardState():
            memory.runs.board(run).restore(board, idempotency_key=f"{key} board")
        for number, (called, file) in enumerate(artifacts.items()):
            with file.open("rb") as content:
                pipeline.run(memory.transport, attach.bind(run, called, content, f"{key} {number}"))
    return run


def _add(memory: Memory, run: str, final: FinalState, metadata: dict[str, Any], key: str) -> None:
    state = final.state
    memory.runs.add(
        run,
        _steps(final),
        objective=state.objective,
        metadata=metadata,
        status=schema.status_here(state.status),
        error=state.last_error,
        started_at=moment(state.started_at_ms or state.created_at_ms),
        ended_at=moment(state.ended_at_ms or state.updated_at_ms),
        by_order=True,
        idempotency_key=key,
        user_field=NO_FIELD,  # the whole state has been checked
    )


def _rest(struct: object, *placed: str) -> dict[str, Any]:
    fields = msgspec.json.decode(msgspec.json.encode(struct))
    return {field: value for field, value in fields.items() if field not in placed}


def _metadata(final: FinalState) -> dict[str, Any]:
    kept = {
        "state": {**_rest(final.state, "objective", "tasks"), "steps": list(map(_rest, final.steps.values()))},
        "artifacts": list(map(_rest, final.board.artifacts)),
        "latest_context_pack": final.summaries.latest_context_pack,
        "invalid_patches": final.invalid_patches[:_LISTED_PATCHES],
    }
    return {KEY: kept}


def _steps(final: FinalState) -> Iterator[StepData]:
    """Yield the steps that were started. The whole plan is in the run's metadata."""
    for step in final.steps.values():
        if step.status not in ("in_progress", "done", "failed"):
            continue
        began = final.step_events.get((step.step_id, "in_progress"))
        ended = final.step_events.get((step.step_id, step.status))
        yield StepData(
            (step.title or step.step_id)[: limits.NAME_CHARACTERS],
            inputs={"step_id": step.step_id},
            finished=step.status != "in_progress",
            error="The step failed in Tandem." if step.status == "failed" else None,
            started_at=moment(began.ts_ms if began else final.state.created_at_ms),
            duration=timedelta(milliseconds=max(0, ended.ts_ms - began.ts_ms)) if began and ended else None,
        )


def _board(final: FinalState) -> BoardState:
    board = final.board
    lists = board.facts, board.decisions, board.open_questions + board.answered_questions
    facts, decisions, questions = (tuple(map(_note, items)) for items in lists)
    tasks = tuple(map(_task, final.tasks.values()))
    with files.within(STATE):
        board_input.restore_command(BoardState(tasks=tasks))
    state = BoardState(facts, decisions, questions, final.summaries.rolling or None, tasks)
    with files.within(BOARD):
        board_input.restore_command(state)
    return state


def _note(item: schema.Item) -> Note:
    metadata = {KEY: _rest(item, "ts_ms", "text", "answer")}
    return Note(0, item.text, moment(item.ts_ms), None, metadata, _note(item.answer) if item.answer else None)


def _task(task: schema.Task) -> Task:
    placed = "id", "created_ts", "payload", "depends_on_task_ids", "priority", "last_error", "result"
    return Task(
        task.id,
        task.status if task.status in ("done", "failed") else "ready",
        moment(task.created_ts),
        task.payload,
        task.priority,
        task.depends_on_task_ids,
        {KEY: _rest(task, *placed)},
        task.attempt,
        task.assigned_agent,
        result=task.result,
        error=task.last_error,
    )


def _artifacts(folder: Path, final: FinalState) -> dict[str, Path]:
    found = {}
    for artifact in final.board.artifacts:
        if file := files.artifact_in(folder, artifact.path):
            if not os.access(file, os.R_OK):
                raise Invalid(f"the artifact {artifact.path!r} can't be read. Check its permissions.")
            found[check_name(artifact.name or artifact.path, f"{BOARD}: An artifact's path")] = file
    return found
