"""Writing, finding and retiring memories."""

from datetime import datetime, timedelta
from typing import Annotated, Any, Literal, Self

from msgspec import UNSET, UnsetType

from mnemolog.api.generated.memory import Memory
from mnemolog.domain.labels import Classification
from mnemolog.domain.results import Hit, Message, Record
from mnemolog.server.tools.tool import NOTICE, RETRY_KEY, Quoted, Result, Tool, about, optional

Kind = Literal["record", "message", "document", "summary", "artifact"]
_ID = about("The record's id, from search or remember.")
_VERSION = about("The version that you saw. The call fails if the record has changed since.")
_CLASSIFICATION = about("How sensitive it is. Leave it out to keep that of the key's last version, or else internal.")
_METADATA = about("Labels that search can filter by.")


class Written(Result):
    id: str
    version: int
    change: Annotated[str, about("What happened. 'proposed' means that it waits for a reviewer.")]

    @classmethod
    def of(cls, record: Record) -> Self:
        return cls(record.id, record.version, record.change)


class Match(Result):
    id: str
    kind: str
    text: str
    score: Annotated[float, about("From 0 to 1.")]
    trust: Annotated[str, about("untrusted, inferred, stated or verified.")]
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
    text: Annotated[str, about("Ready to put in a prompt. Empty if nothing is relevant.")]
    tokens: int
    receipt: str | UnsetType = UNSET
    warning: str | UnsetType = UNSET


class Remember(Tool):
    """Store one fact, preference or decision for later conversations. Write a sentence that makes sense alone.
    Search first: if a record about this exists, revise it instead. Never store passwords or keys."""

    NAME, TITLE, EFFECT = "remember", "Remember a fact", "adds"

    text: Annotated[str, about("What to remember.")]
    key: Annotated[str, about("A stable name, such as 'city'. The same key again makes a new version.")] | UnsetType = (
        UNSET
    )
    classification: Annotated[Classification, _CLASSIFICATION] | UnsetType = UNSET
    sources: Annotated[list[str], about("The ids of the search hits that it was taken from.")] | UnsetType = UNSET
    metadata: Annotated[dict[str, Any], _METADATA] | UnsetType = UNSET
    ttl_seconds: Annotated[int, about("It expires after this long.", ge=1, le=10**10)] | UnsetType = UNSET
    idempotency_key: Annotated[str, RETRY_KEY] | UnsetType = UNSET

    def run(self, memory: Memory) -> Written:
        given = self.given()
        if seconds := given.pop("ttl_seconds", None):
            given["ttl"] = timedelta(seconds=seconds)
        return Written.of(memory.remember(**given))


class Search(Tool):
    """Find current memories, past messages and documents by keywords and meaning, best first. Use it before answering
    anything that may depend on earlier conversations, and to get the id that revise and forget need."""

    NAME, TITLE, EFFECT = "search", "Search memory", "reads"

    query: Annotated[str, about("A question or some keywords, as plain text.")]
    k: Annotated[int, about("At most this many hits.", ge=1, le=100)] = 10
    kinds: Annotated[list[Kind], about("Only these kinds of item.")] | UnsetType = UNSET
    where: Annotated[dict[str, Any], about("Only items with these metadata values.")] | UnsetType = UNSET
    min_score: Annotated[float, about("0.5 leaves out most unrelated hits.", ge=0, le=1)] | UnsetType = UNSET

    def run(self, memory: Memory) -> Matches:
        hits = memory.search(**self.given())
        return Matches([Match.of(hit) for hit in hits], optional(hits.receipt), optional(hits.warning), notice=NOTICE)


class BuildContext(Tool):
    """Get what memory holds for a task as one briefing that fits a token budget. Use it when you start a task;
    use search to look up one thing."""

    NAME, TITLE, EFFECT = "context", "Build a briefing from memory", "reads"

    query: Annotated[str, about("The task or question at hand.")]
    budget: Annotated[int, about("At most this many tokens.", ge=1)] = 2000
    task_type: Annotated[str, about("The kind of task, to bring in what was learned about it.")] | UnsetType = UNSET
    board: Annotated[str, about("The name of a blackboard to include.")] | UnsetType = UNSET

    def run(self, memory: Memory) -> Prompt:
        given = self.given()
        if "board" in given:
            given["run"] = given.pop("board")
        context = memory.context(**given, include_query=False)
        text = "\n\n".join(message["content"] for message in context.messages)
        return Prompt(text, context.tokens, optional(context.receipt), optional(context.warning), notice=NOTICE)


class Revise(Tool):
    """Correct a record that is wrong or out of date. Search then finds only the new text;
    the old stays in the record's history."""

    NAME, TITLE, EFFECT = "revise", "Revise a record", "changes"

    id: Annotated[str, _ID]
    text: Annotated[str, about("The whole new text.")]
    metadata: Annotated[dict[str, Any], _METADATA] | UnsetType = UNSET
    expected_version: Annotated[int, _VERSION] | UnsetType = UNSET
    idempotency_key: Annotated[str, RETRY_KEY] | UnsetType = UNSET

    def run(self, memory: Memory) -> Written:
        return Written.of(memory.revise(**self.given()))


class Forget(Tool):
    """Retract a record, so that search and context no longer give it. Its history is kept for auditors:
    this is not erasure, so don't tell anyone that their data was deleted."""

    NAME, TITLE, EFFECT = "forget", "Forget a record", "changes"

    id: Annotated[str, _ID]
    reason: Annotated[str, about("Why, for the history.")] | UnsetType = UNSET
    expected_version: Annotated[int, _VERSION] | UnsetType = UNSET
    idempotency_key: Annotated[str, RETRY_KEY] | UnsetType = UNSET

    def run(self, memory: Memory) -> Written:
        return Written.of(memory.forget(**self.given()))


TOOLS: tuple[type[Tool], ...] = (Remember, Search, BuildContext, Revise, Forget)
