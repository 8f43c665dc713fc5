"""A memory engine for AI agents, built on an append-only log. Start with `mnemolog.open`."""

from mnemolog.api.audit import Audit, ExportedEvents
from mnemolog.api.backups import Backup
from mnemolog.api.connecting import aconnect, connect
from mnemolog.api.context.material import Context
from mnemolog.api.documents import Chunk, Document, DocumentChange
from mnemolog.api.feed.activity import ActivityDay
from mnemolog.api.feed.directory import Directory, Project
from mnemolog.api.feed.events import FeedEvent, FeedPage
from mnemolog.api.feed.following import afollow, follow
from mnemolog.api.feed.hosting import Projection, Projector
from mnemolog.api.forming.job import forming_job
from mnemolog.api.forming.rounds import Formed
from mnemolog.api.governance.finding import Found
from mnemolog.api.governance.governance_receipts import GovernanceReceipt
from mnemolog.api.governance.grants import Grant
from mnemolog.api.governance.holds import Blocked, Hold
from mnemolog.api.governance.policy import Policy, RetentionRule
from mnemolog.api.governance.receipts import Erasure
from mnemolog.api.health import Status, Verification
from mnemolog.api.learning.contracts import Contract, Reset
from mnemolog.api.learning.evidence import Assignment, Refinement, TrialEvidence
from mnemolog.api.learning.jobs import learning_job, pruning_job
from mnemolog.api.learning.lessons import Pattern
from mnemolog.api.learning.pruning import Pruning
from mnemolog.api.learning.reading import Episode, Evaluation
from mnemolog.api.learning.recalling import Recall
from mnemolog.api.losses import AcceptedLoss, aaccept_loss, accept_loss
from mnemolog.api.membership import NodeStatus
from mnemolog.api.memory import Memory
from mnemolog.api.migrating.migrate import Migrated, amigrate, migrate
from mnemolog.api.reports.registry import REPORTS
from mnemolog.api.reports.report import Report
from mnemolog.api.restoring.restore import Restored
from mnemolog.api.results import (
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
    Similar,
)
from mnemolog.api.runs.board import Board
from mnemolog.api.runs.board_state import BoardState
from mnemolog.api.runs.calling import current_step, step
from mnemolog.api.runs.catalog import Runs
from mnemolog.api.runs.data import RunData, StepData
from mnemolog.api.runs.info import Checkpoint, RunDiff, RunInfo, RunState, StepDetail, StepInfo
from mnemolog.api.runs.run import Run, current_run
from mnemolog.api.runs.step import Step
from mnemolog.api.seals.bundles import Evidence
from mnemolog.api.seals.notes import Seal
from mnemolog.api.seals.proofs import ConsistencyProof, InclusionProof
from mnemolog.api.sessions import Session
from mnemolog.api.store import Store, aopen, open
from mnemolog.api.upkeep import JobResult, Scheduler, Upkeep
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
from mnemolog.domain.ports import Embedder
from mnemolog.formats.contracts import load_contracts
from mnemolog.formats.documents import ImportedDocuments, aimport_documents, import_documents
from mnemolog.formats.foreign.importing import ImportedMemories, aimport_memories, import_memories
from mnemolog.formats.logs import Transferred, aexport_log, aimport_log, export_log, import_log
from mnemolog.formats.restoring import arestore, restore
from mnemolog.formats.seals import verify_evidence
from mnemolog.infrastructure.chat_model import ChatModel
from mnemolog.projections.search.options import Signal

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
