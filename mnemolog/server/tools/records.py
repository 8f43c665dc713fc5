"""The tools that write, find and retract records."""

from datetime import datetime, timedelta
from typing import Annotated, Any, Literal, Self

from msgspec import UNSET, Meta, UnsetType

from mnemolog.api.generated.memory import Memory
from mnemolog.domain.results import Hit, Message, Record
from mnemolog.engine.arguments import OMITTED, Omitted
from mnemolog.server.tools.tool import NOTICE, REQUIRED, Argument, Quoted, Result, optional, tool

Kind = Literal["record", "message", "document", "summary", "artifact"]
_ID = "The record's id, from search or remember."
_VERSION = "The version that you saw. The call fails if the record has changed since."
_METADATA = "Labels that search can filter by."


class Written(Result):
    id: str
    version: int
    change: Annotated[str, Meta(description="What happened. 'proposed' means that it waits for a reviewer.")]

    @classmethod
    def of(cls, record: Record) -> Self:
        return cls(record.id, record.version, record.change)


class Match(Result):
    id: str
    kind: str
    text: str
    score: Annotated[float, Meta(description="From 0 to 1.")]
    trust: Annotated[str, Meta(description="untrusted, inferred, stated or verified.")]
    recorded_at: datetime
    metadata: dict[str, Any]
    version: int | UnsetType = UNSET
    key: str | UnsetType = UNSET

    @classmethod
    def of(cls, hit: Hit) -> Self:
        item = hit.item
        version = UNSET if isinstance(item, Message) else item.version
        key = optional(item.key) if isinstance(item, Record) else UNSET
        return cls(hit.id, hit.kind, hit.text, hit.score, hit.trust, item.recorded_at, hit.metadata, version, key)


class Matches(Quoted):
    hits: list[Match]
    receipt: str | UnsetType = UNSET
    warning: str | UnsetType = UNSET


class Prompt(Quoted):
    text: Annotated[str, Meta(description="Ready to put in a prompt. Empty if nothing is relevant.")]
    tokens: int
    receipt: str | UnsetType = UNSET
    warning: str | UnsetType = UNSET


@tool(
    "Remember a fact",
    ["memory.remember"],
    text="What to remember.",
    key="A stable name, such as 'city'. The same key again makes a new version.",
    classification="How sensitive it is. Leave it out to keep that of the key's last version, or else internal.",
    sources="The ids of the search hits that it was taken from.",
    metadata=_METADATA,
    ttl_seconds=Argument("It expires after this long.", int, least=1, most=10**10),
)
def remember(memory: Memory, ttl_seconds: int = 0, **given: Any) -> Written:
    """Store one fact, preference or decision for later conversations. Write a sentence that makes sense alone.
    Search first: if a record about this exists, revise it instead. Never store passwords or keys."""
    return Written.of(memory.remember(**given, ttl=timedelta(seconds=ttl_seconds) or None))


@tool(
    "Search memory",
    ["memory.search"],
    query="A question or some keywords, as plain text.",
    k=Argument("At most this many hits.", least=1, most=100),
    kinds=Argument("Only these kinds of item.", list[Kind]),
    where="Only items with these metadata values.",
    min_score=Argument("0.5 leaves out most unrelated hits.", least=0, most=1),
)
def search(memory: Memory, **given: Any) -> Matches:
    """Find current memories, past messages and documents by keywords and meaning, best first. Use it before answering
    anything that may depend on earlier conversations, and to get the id that revise and forget need."""
    hits = memory.search(**given)
    return Matches([Match.of(hit) for hit in hits], optional(hits.receipt), optional(hits.warning), notice=NOTICE)


@tool(
    "Build a briefing from memory",
    ["memory.context"],
    query="The task or question at hand.",
    budget=Argument("At most this many tokens.", default=2000, least=1),
    task_type="The kind of task, to bring in what was learned about it.",
    board=Argument("The name of a blackboard to include.", str),
)
def context(memory: Memory, board: str | Omitted = OMITTED, **given: Any) -> Prompt:
    """Get what memory holds for a task as one briefing that fits a token budget. Use it when you start a task;
    use search to look up one thing."""
    built = memory.context(**given, run=board, include_query=False)
    text = "\n\n".join(message["content"] for message in built.messages)
    return Prompt(text, built.tokens, optional(built.receipt), optional(built.warning), notice=NOTICE)


@tool(
    "Revise a record",
    ["memory.revise"],
    id=_ID,
    text=Argument("The whole new text.", default=REQUIRED),
    metadata=_METADATA,
    expected_version=_VERSION,
)
def revise(memory: Memory, **given: Any) -> Written:
    """Correct a record that is wrong or out of date. Search then finds only the new text;
    the old stays in the record's history."""
    return Written.of(memory.revise(**given))


@tool("Forget a record", ["memory.forget"], id=_ID, reason="Why, for the history.", expected_version=_VERSION)
def forget(memory: Memory, **given: Any) -> Written:
    """Retract a record, so that search and context no longer give it. Its history is kept for auditors:
    this is not erasure, so don't tell anyone that their data was deleted."""
    return Written.of(memory.forget(**given))


TOOLS = (remember, search, context, revise, forget)
