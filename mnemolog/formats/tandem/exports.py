"""Writes a run as a Tandem folder. The folder appears whole or not at all, and never replaces one."""

import os
import re
import shutil
import tempfile
from hashlib import sha256
from pathlib import Path, PurePosixPath
from typing import Any

import msgspec
from msgspec import convert

from mnemolog.api.generated.memory import Memory
from mnemolog.domain.errors import Conflict, Unavailable
from mnemolog.domain.runs.board_state import BoardState, Note, Task
from mnemolog.domain.runs.run_data import RunData, StepData
from mnemolog.formats.tandem import files, schema
from mnemolog.formats.tandem.schema import KEY, Artifact, Blackboard, Event, Item, Patch, State, Summaries, millis
from mnemolog.infrastructure import private_files

# A name that every system allows. On Windows, CON, NUL and the like are devices, with any extension.
_SEGMENT = re.compile(r"(?!(?i:con|prn|aux|nul|(?:com|lpt)[0-9¹²³]) *(?:\.|$))\w[\w .@+-]{0,59}(?<![ .])")
_RUN = {"ready": "queued", "paused": "awaiting_approval", "in_doubt": "blocked", "interrupted": "paused"}
_TASK = {"ready": "runnable", "claimed": "in_progress", "blocked": "pending"}
_OPS = {
    "facts": "add_fact",
    "decisions": "add_decision",
    "open_questions": "add_open_question",
    "artifacts": "add_artifact",
}
_USER_STEPS = ("step", "model", "tool", "user", "approval")


def write_folder(memory: Memory, run: str, parent_folder: str | os.PathLike[str]) -> Path:
    """Write a run as a Tandem folder that is named after it, and return the folder's path.

    Args:
        memory: A memory that can see the run.
        run: The name or id of the run.
        parent_folder: The folder in which to make the run's own.

    Raises:
        Conflict: The run's folder already exists.
    """
    (data, steps), board = memory.runs.dump(run), memory.runs.board(run).read()
    target = Path(parent_folder, _segment(data.name))
    if os.path.lexists(target):
        raise Conflict(f"{target} already exists. Remove it, or export to another folder.")
    kept = _kept(data.metadata)
    try:
        with files.within(f"The {KEY!r} metadata of run {run!r}"):
            state = _state(target.name, data, [_step(*pair) for pair in enumerate(steps, 1) if _is_shown(pair[1])])
            state.tasks, blackboard = _tasks(board), _blackboard(board, kept)
        private_files.make_folder(target.parent)
        with tempfile.TemporaryDirectory(dir=target.parent, prefix=".") as scratch:
            private_files.make_folder(folder := Path(scratch, "run"))
            _copy_artifacts(memory, run, folder, blackboard.artifacts, state.updated_at_ms)
            _write(folder, state, blackboard)
            folder.rename(target)
    except OSError as error:
        raise Unavailable(f"{target} can't be written ({error}). Check the disk's space and permissions.") from error
    return target


def _kept(metadata: dict[str, Any] | None) -> dict[str, Any]:
    kept = (metadata or {}).get(KEY)
    return kept if isinstance(kept, dict) else {}


def _segment(name: str) -> str:
    """Make a file name. A name that is not valid as one is shortened, and gets a hash to keep it distinct."""
    if _SEGMENT.fullmatch(name):
        return name
    return f"{sha256(name.encode()).hexdigest()[:12]}-{re.sub(r'[^A-Za-z0-9.]+', '-', name)[-40:]}".rstrip(".")


def _is_shown(step: StepData) -> bool:
    return step.kind in _USER_STEPS


def _step(number: int, step: StepData) -> dict[str, str]:
    status = "in_progress" if not step.finished else "failed" if step.raised or step.error else "done"
    return {"step_id": f"step-{number}", "title": step.name, "status": status}


def _state(run_id: str, run: RunData, steps: list[dict[str, str]]) -> State:
    began = millis(run.started_at) if run.started_at else 0
    ended = millis(run.ended_at) if run.ended_at else None
    made = {
        "run_type": "interactive",
        "workspace": {"workspace_id": "", "canonical_path": "", "lease_epoch": 0},
        "revision": 1,
        "created_at_ms": began,
        "updated_at_ms": ended or began,
        "steps": steps,
    }
    now = {"status": _RUN.get(run.status, run.status), "ended_at_ms": ended, "last_error": run.error}
    kept = convert(_kept(run.metadata).get("state", {}), dict[str, Any])
    unchanged = kept if schema.status_here(kept.get("status", "")) == run.status else {}
    fields = {**made, **kept, **now, **unchanged, "run_id": run_id, "objective": run.objective or ""}
    return convert(fields, State)


def _tasks(board: BoardState) -> list[schema.Task]:
    """Convert the tasks. Tandem's own statuses and leases are kept only if no task has been claimed here since."""
    untouched = all(task.attempts == _kept(task.metadata).get("attempt", 0) for task in board.tasks)
    return [_task(task, untouched) for task in board.tasks]


def _task(task: Task, untouched: bool) -> schema.Task:
    kept, at = _kept(task.metadata), millis(task.at)
    now = {
        "status": _TASK.get(task.status, task.status),
        "attempt": task.attempts,
        "assigned_agent": task.by,
        "lease_owner": task.by if task.expires_at else None,
        "lease_expires_at_ms": millis(task.expires_at) if task.expires_at else None,
    }
    fixed = {
        "id": task.name,
        "created_ts": at,
        "payload": task.payload,
        "depends_on_task_ids": task.depends_on,
        "priority": task.priority,
        "last_error": task.error,
        "result": task.result,
    }
    progress = {**now, "assigned_agent": None, **kept} if untouched else {**kept, **now}
    return convert({"task_type": "task", "updated_ts": at, **progress, **fixed}, schema.Task)


def _item(note: Note) -> Item:
    fields = {"id": f"mnemolog-{note.number}", **_kept(note.metadata), "ts_ms": millis(note.at), "text": note.text}
    return msgspec.structs.replace(convert(fields, Item), answer=_item(note.answer) if note.answer else None)


def _blackboard(board: BoardState, kept: dict[str, Any]) -> Blackboard:
    answered = [question for question in board.questions if question.answer]
    lists = (list(map(_item, notes)) for notes in (board.facts, board.decisions, board.open_questions, answered))
    facts, decisions, asked, closed = lists
    summaries = Summaries(board.summary or "", convert(kept.get("latest_context_pack", ""), str))
    return Blackboard(
        facts, decisions, asked, closed, convert(kept.get("artifacts", []), list[Artifact]), [], summaries
    )


def _copy_artifacts(memory: Memory, run: str, folder: Path, listed: list[Artifact], at: int) -> None:
    """Copy the latest version of each artifact. Any that was imported without a file stays in `listed` as it was."""
    known: dict[str, list[Artifact]] = {}
    for entry in listed:
        known.setdefault(entry.name or entry.path, []).append(entry)
    latest = {artifact.name: artifact for artifact in sorted(memory.artifacts.list(run=run), key=lambda a: a.version)}
    for number, (name, artifact) in enumerate(latest.items(), 1):
        path = name if _is_free(folder, name) else f"artifacts.{number}/{_segment(name)}"
        private_files.make_folder((folder / path).parent)
        with memory.artifacts.open(artifact) as content, private_files.create(folder / path) as copy:
            shutil.copyfileobj(content, copy)
        if name not in known:
            known[name] = [Artifact(f"mnemolog-artifact-{number}", at, path, "file")]
            listed += known[name]
        for entry in known[name]:
            entry.path, entry.name = path, None if path == name else name


def _is_free(folder: Path, name: str) -> bool:
    segments = name.split("/")
    if len(segments) > 8 or not all(map(_SEGMENT.fullmatch, segments)):
        return False
    if segments[0].lower() in schema.OWN_FILES or re.fullmatch(r"artifacts\.\d+", segments[0].lower()):
        return False
    return not (folder / name).exists() and not any((folder / up).is_file() for up in PurePosixPath(name).parents)


def _write(folder: Path, state: State, board: Blackboard) -> None:
    """Tandem can rebuild a blackboard from its patches, so each item has one, in both logs."""
    changes = [(op, item, item.ts_ms) for field, op in _OPS.items() for item in getattr(board, field)]
    summaries = board.summaries or Summaries("", "")
    texts = {"set_rolling_summary": summaries.rolling, "set_latest_context_pack": summaries.latest_context_pack}
    changes += [(op, text, state.updated_at_ms) for op, text in texts.items() if text]
    run, encoder = state.run_id, msgspec.json.Encoder()
    patches = [Patch(f"patch-{seq}", run, seq, at, op, value) for seq, (op, value, at) in enumerate(changes, 1)]
    events = [
        Event(f"event-{p.seq}", run, p.ts_ms, "context.blackboard.patched", state.status, p, p.seq) for p in patches
    ]
    state.last_event_seq = board.revision = len(patches)
    whole = {**msgspec.to_builtins(state), "last_event_seq": state.last_event_seq}
    private_files.write(folder / schema.STATE, msgspec.json.format(encoder.encode(whole)))
    private_files.write(folder / schema.BOARD, msgspec.json.format(encoder.encode(board)))
    private_files.write(folder / schema.EVENTS, encoder.encode_lines(events))
    private_files.write(folder / schema.PATCHES, encoder.encode_lines(patches))
