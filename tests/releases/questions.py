"""The reads that a new store's answers are recorded for. A committed store keeps its own copy of them."""

from tests.releases.story import ADA, BEN, PROJECT

BOOKER = {"tenant": "acme", "project": "travel", "agent": "booker"}
ACME = {"tenant": "acme"}


def _of(names, call, *arguments, on=None, **options):
    question = {"as": names, "on": on, "call": call, "arguments": arguments, "options": options}
    return {key: value for key, value in question.items() if value}


def questions(kept, events):
    counts = f"select type, count(*) from events where position <= {events} group by 1 order by 1"
    return [
        _of(None, "audit.sql", counts),
        _of(ADA, "sessions"),
        _of(ADA, "messages", on=("session", "s1")),
        _of(ADA, "messages", on=("session", "s2")),
        _of(BEN, "messages", on=("session", "old")),
        _of(ADA, "records"),
        _of(BEN, "records"),
        _of({"tenant": "globex", "user": "ada"}, "records"),
        _of(ADA | {"purpose": "billing"}, "get", key="billing"),
        _of(ADA | {"purpose": "marketing"}, "count"),
        _of(PROJECT | {"all_users": True}, "count"),
        _of(ADA, "get", key="city", valid_at="2025-03-01T00:00:00+00:00"),
        _of(ADA, "get", key="city", known_at=kept["known_at"]),
        *(_of(ADA, "history", kept[name]) for name in ("city", "job", "coat")),
        _of(ADA, "search", "里斯本"),
        _of(ADA, "search", "refunds", kinds=["document"]),
        _of(ADA, "search", "sales", kinds=["artifact"]),
        _of(ADA, "context", "coat", session="s2", kinds=["record"]),
        _of(ADA, "receipt", kept["receipt"]),
        _of(ADA, "links", kept["city"]),
        _of(ADA, "entities"),
        _of(ADA, "neighbours", "Lisbon"),
        _of(ADA, "pins"),
        _of(ADA, "proposals"),
        _of(ADA, "entries.get", ["settings", "tone"]),
        _of(ADA, "documents.list"),
        _of(ADA, "documents.chunks", "policy.md"),
        _of(ADA, "artifacts.versions", "report.md"),
        _of(ADA, "artifacts.read", "report.md", version=1),
        _of(ADA, "artifacts.read", "photo.bin"),
        _of(ADA, "runs.list"),
        _of(ADA, "runs.steps", "stocktake"),
        _of(ADA, "runs.step", "delivery", 2),
        _of(ADA, "runs.checkpoints", "stocktake"),
        _of(ADA, "runs.state", "by-rail"),
        _of(ADA, "read", on=("runs.board", "planning")),
        _of(BOOKER, "episodes.list"),
        _of(BOOKER, "episodes.recall", "train"),
        _of(BOOKER, "patterns.list"),
        _of(BOOKER, "refinements.history", kept["refinement"]),
        _of(BOOKER, "instructions", task_type="booking", domain="airline"),
        _of(BOOKER, "contracts.list"),
        _of(ADA, "feed", after=0, limit=3),
        _of(ACME, "directory"),
        _of(None, "policy", **ACME),
        _of(None, "grants", **ACME),
        _of(None, "holds", **ACME),
        _of(None, "erasures", **ACME),
        _of(None, "find", "blue van", **ACME),
        _of(None, "erasures", tenant="initech"),
        _of(None, "to_review", "request 5", tenant="initech"),
        _of(None, "audit.erased", "request 5", user="cara", tenant="initech"),
        _of(None, "seals"),
        _of(None, "public_keys"),
        _of(None, "audit.seen", kept["answer"], **ACME),
        _of(None, "audit.approvals", **ACME),
    ]
