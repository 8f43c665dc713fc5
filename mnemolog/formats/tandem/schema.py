"""Tandem's files as structs. Unknown keys are ignored, as Tandem ignores them, and so lease tokens are never read."""

from datetime import datetime
from typing import Annotated, Any, Literal

from msgspec import Meta, Struct

from mnemolog.domain.times import LATEST, to_datetime, to_micros

STATE, EVENTS, BOARD, PATCHES = "run_state.json", "events.jsonl", "blackboard.json", "blackboard_patches.jsonl"
OWN_FILES = (STATE, EVENTS, BOARD, PATCHES, "checkpoints")
KEY = "tandem"  # in metadata: the fields that Mnemolog has no place for, kept for the way back

Millis = Annotated[int, Meta(ge=0, le=LATEST // 1000)]
RunStatus = Literal[
    "queued", "planning", "running", "awaiting_approval", "paused", "blocked", "failed", "completed", "cancelled"
]
StepStatus = Literal["pending", "runnable", "in_progress", "blocked", "done", "failed"]


class Workspace(Struct):
    workspace_id: str
    canonical_path: str
    lease_epoch: int


class Step(Struct):
    step_id: Annotated[str, Meta(min_length=1)]
    title: str
    status: StepStatus


class Task(Struct, omit_defaults=True):
    id: str
    task_type: str
    status: StepStatus
    created_ts: Millis
    updated_ts: Millis
    payload: Any = None
    depends_on_task_ids: tuple[str, ...] = ()
    decision_ids: tuple[str, ...] = ()
    artifact_ids: tuple[str, ...] = ()
    priority: int = 0
    attempt: int = 0
    max_attempts: int | None = None
    task_rev: int = 0
    parent_task_id: str | None = None
    assigned_agent: str | None = None
    last_error: str | None = None
    next_retry_at_ms: int | None = None
    lease_owner: str | None = None
    lease_expires_at_ms: int | None = None
    result: Any = None  # Mnemolog's own


class State(Struct, omit_defaults=True):
    run_id: str
    run_type: str
    status: RunStatus
    objective: str
    workspace: Workspace
    revision: int
    created_at_ms: Millis
    updated_at_ms: Millis
    tenant_context: dict[str, Any] | None = None
    steps: list[Step] = []
    tasks: list[Task] = []
    why_next_step: str | None = None
    last_event_seq: int = 0
    mcp_servers: list[Any] = []
    model_provider: str | None = None
    model_id: str | None = None
    started_at_ms: Millis | None = None
    ended_at_ms: Millis | None = None
    last_error: str | None = None


class Event(Struct, omit_defaults=True):
    event_id: str
    run_id: str
    ts_ms: Millis
    type: str
    status: RunStatus
    payload: Any
    seq: int = 0
    event_seq: int = 0
    revision: int = 0
    step_id: str | None = None

    def __post_init__(self) -> None:
        self.seq = self.seq or self.event_seq
        if self.seq < 1:
            raise ValueError("`seq` must be given, and count from 1")


class Patch(Struct):
    patch_id: str
    run_id: str
    seq: int
    ts_ms: Millis
    op: str
    payload: Any


class Item(Struct, omit_defaults=True):
    id: str
    ts_ms: Millis
    text: str
    step_id: str | None = None
    source_event_id: str | None = None
    answer: "Item | None" = None  # Mnemolog's own


class Artifact(Struct, omit_defaults=True):
    id: str
    ts_ms: Millis
    path: str
    artifact_type: str
    step_id: str | None = None
    name: str | None = None  # Mnemolog's own, for a name that is no safe path


class Summaries(Struct):
    rolling: str
    latest_context_pack: str


class Blackboard(Struct):
    facts: list[Item] = []
    decisions: list[Item] = []
    open_questions: list[Item] = []
    answered_questions: list[Item] = []  # Mnemolog's own
    artifacts: list[Artifact] = []
    tasks: list[Task] = []
    summaries: Summaries | None = None
    revision: int = 0


def status_here(status: RunStatus) -> Literal["completed", "failed", "cancelled", "ready", "interrupted"]:
    """Map a Tandem status to ours. An unfinished run arrives with no worker and no open approval."""
    if status in ("completed", "failed", "cancelled"):
        return status
    return "ready" if status == "queued" else "interrupted"


def moment(millis: int) -> datetime:
    return to_datetime(millis * 1000)


def millis(at: datetime) -> int:
    return max(0, to_micros(at, "A time") // 1000)
