"""A memory engine for AI agents, built on an append-only log. Start with `mnemolog.open`."""

from mnemolog.api.generated.audit import Audit
from mnemolog.api.generated.board import Board
from mnemolog.api.generated.memory import Memory
from mnemolog.api.generated.projection import Projection
from mnemolog.api.generated.run import Run
from mnemolog.api.generated.runs import Runs
from mnemolog.api.generated.scheduler import Scheduler
from mnemolog.api.generated.session import Session
from mnemolog.api.generated.store import Store
from mnemolog.api.jobs import forming_job, learning_job, pruning_job
from mnemolog.api.local_store import aopen, open
from mnemolog.api.remote_store import aconnect, connect
from mnemolog.api.runs import current_run
from mnemolog.domain.errors import (
    Conflict,
    Corrupt,
    Denied,
    Diverged,
    Erased,
    Error,
    Invalid,
    LimitExceeded,
    NotFound,
    Paused,
    Unavailable,
)
from mnemolog.domain.feed.events import FeedEvent, FeedPage
from mnemolog.domain.learning.episodes import Episode, Evaluation
from mnemolog.domain.ports import Embedder
from mnemolog.domain.prompts.material import Context
from mnemolog.domain.results import (
    Artifact,
    Decision,
    Entity,
    Hit,
    Hits,
    Imported,
    Link,
    Message,
    Neighbour,
    Proposal,
    Receipt,
    Record,
    SessionInfo,
    Signal,
    Similar,
)
from mnemolog.domain.runs.board_state import BoardState
from mnemolog.domain.runs.run_data import RunData, StepData
from mnemolog.engine.runs.step import Step
from mnemolog.engine.runs.step_calls import current_step, step
from mnemolog.formats.contracts import load_contracts
from mnemolog.formats.documents import ImportedDocuments, aimport_documents, import_documents
from mnemolog.formats.foreign.importing import ImportedMemories, aimport_memories, import_memories
from mnemolog.formats.log_transfer import aexport_log, aimport_log, export_log, import_log
from mnemolog.formats.restore import arestore, restore
from mnemolog.formats.seals import verify_evidence
from mnemolog.infrastructure.chat_model import ChatModel
from mnemolog.operations.audit.sql import ExportedEvents
from mnemolog.operations.contracts.commands import Contract, Reset
from mnemolog.operations.documents.documents import Chunk, Document, DocumentChange
from mnemolog.operations.episodes.queries import Recall
from mnemolog.operations.erasure.erasure_receipts import Erasure
from mnemolog.operations.erasure.text_search import Found
from mnemolog.operations.feed.activity import ActivityDay
from mnemolog.operations.feed.directory import Directory, Project
from mnemolog.operations.feed.follower import afollow, follow
from mnemolog.operations.forming.rounds import Formed
from mnemolog.operations.governance.governance_receipts import GovernanceReceipt
from mnemolog.operations.governance.grants import Grant
from mnemolog.operations.governance.holds import Blocked, Hold
from mnemolog.operations.governance.policy import Policy, RetentionRule
from mnemolog.operations.migration.store_migration import Migrated, amigrate, migrate
from mnemolog.operations.patterns.pruner import Pruning
from mnemolog.operations.patterns.results import Pattern
from mnemolog.operations.refinements.results import Assignment, Refinement, TrialEvidence
from mnemolog.operations.reports.registry import REPORTS
from mnemolog.operations.reports.report import Report
from mnemolog.operations.restore.backup_restore import Restored
from mnemolog.operations.runs.info import Checkpoint, RunDiff, RunInfo, RunState, StepDetail, StepInfo
from mnemolog.operations.seals.bundles import Evidence
from mnemolog.operations.seals.notes import Seal
from mnemolog.operations.seals.proofs import ConsistencyProof, InclusionProof
from mnemolog.operations.storage.backups import Backup
from mnemolog.operations.storage.health import Status, Verification
from mnemolog.operations.storage.losses import AcceptedLoss, aaccept_loss, accept_loss
from mnemolog.operations.storage.membership import NodeStatus
from mnemolog.operations.storage.transfer import Transferred
from mnemolog.operations.storage.upkeep import JobResult, Upkeep
from mnemolog.projections.hosted_projectors import Projector

__all__ = [
    "REPORTS",
    "AcceptedLoss",
    "ActivityDay",
    "Artifact",
    "Assignment",
    "Audit",
    "Backup",
    "Blocked",
    "Board",
    "BoardState",
    "ChatModel",
    "Checkpoint",
    "Chunk",
    "Conflict",
    "ConsistencyProof",
    "Context",
    "Contract",
    "Corrupt",
    "Decision",
    "Denied",
    "Directory",
    "Diverged",
    "Document",
    "DocumentChange",
    "Embedder",
    "Entity",
    "Episode",
    "Erased",
    "Erasure",
    "Error",
    "Evaluation",
    "Evidence",
    "ExportedEvents",
    "FeedEvent",
    "FeedPage",
    "Formed",
    "Found",
    "GovernanceReceipt",
    "Grant",
    "Hit",
    "Hits",
    "Hold",
    "Imported",
    "ImportedDocuments",
    "ImportedMemories",
    "InclusionProof",
    "Invalid",
    "JobResult",
    "LimitExceeded",
    "Link",
    "Memory",
    "Message",
    "Migrated",
    "Neighbour",
    "NodeStatus",
    "NotFound",
    "Pattern",
    "Paused",
    "Policy",
    "Project",
    "Projection",
    "Projector",
    "Proposal",
    "Pruning",
    "Recall",
    "Receipt",
    "Record",
    "Refinement",
    "Report",
    "Reset",
    "Restored",
    "RetentionRule",
    "Run",
    "RunData",
    "RunDiff",
    "RunInfo",
    "RunState",
    "Runs",
    "Scheduler",
    "Seal",
    "Session",
    "SessionInfo",
    "Signal",
    "Similar",
    "Status",
    "Step",
    "StepData",
    "StepDetail",
    "StepInfo",
    "Store",
    "Transferred",
    "TrialEvidence",
    "Unavailable",
    "Upkeep",
    "Verification",
    "aaccept_loss",
    "accept_loss",
    "aconnect",
    "aexport_log",
    "afollow",
    "aimport_documents",
    "aimport_log",
    "aimport_memories",
    "amigrate",
    "aopen",
    "arestore",
    "connect",
    "current_run",
    "current_step",
    "export_log",
    "follow",
    "forming_job",
    "import_documents",
    "import_log",
    "import_memories",
    "learning_job",
    "load_contracts",
    "migrate",
    "open",
    "pruning_job",
    "restore",
    "step",
    "verify_evidence",
]
