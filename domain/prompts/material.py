"""The plain data that passes from reading the store to fitting a prompt. Recordings name these classes and fields."""

from typing import Any

from msgspec import Struct

from mnemolog.domain.ids import reference
from mnemolog.domain.labels import Classification, Trust
from mnemolog.domain.results import Artifact, Message, Record
from mnemolog.domain.runs.classes import recorded_as


class Request(Struct, frozen=True):
    """What to gather. It holds none of the caller's own text but the query."""

    query: str
    budget: int
    session: str | None = None
    run: str | None = None
    last: int | None = None
    head: int = 0
    history_tokens: int | None = None
    k: int = 10
    min_score: float = 0.3
    kinds: tuple[str, ...] | None = None
    where: dict[str, Any] | None = None
    min_trust: Trust | None = None
    shares: dict[str, float] = {}
    task_type: str | None = None
    domain: str | None = None
    assignment: str | None = None


class Given(Struct, frozen=True):
    """The caller's own parts of a prompt. They never reach the store."""

    instructions: str = ""
    notes: str = ""
    question: str = ""


@recorded_as("Excerpt")
class Excerpt(Struct, frozen=True):
    """Stored text that is not a whole item: a passage of an artifact, or an entry of a blackboard."""

    text: str
    source: dict[str, str]
    references: tuple[str, ...]
    classification: Classification


@recorded_as("Entry")
class Entry(Struct, frozen=True, omit_defaults=True):
    """One thing to quote. Exactly one field is set, so that it can be decoded from JSON."""

    message: Message | None = None
    record: Record | None = None
    excerpt: Excerpt | None = None

    @property
    def content(self) -> Message | Record | Excerpt:
        found = self.message or self.record or self.excerpt
        assert found is not None
        return found


@recorded_as("Section")
class Section(Struct, frozen=True):
    """One kind of quoted content in a prompt, such as recalled memory."""

    name: str
    share: float
    """The section keeps this part of the room that the fixed parts leave, even if the history could use it."""
    most: int | None
    """The most entries that it may have."""
    entries: list[Entry]
    """What it can quote, best first."""
    before_history: bool = False
    """True for what changes less often than the history does."""
    most_tokens: int | None = None
    """It never takes more, whatever room there is."""
    instructs: bool = False
    """It stands in the system message, and is to be followed."""


@recorded_as("Material")
class Material(Struct, frozen=True):
    """All that a prompt may draw on or, once it has been fitted to a budget, all that it holds."""

    pins: list[Record]
    head: list[Message]
    tail: list[Message]
    sections: list[Section]
    has_older: bool = False
    """Whether the tail ends only because no budget of this size could hold more."""
    warnings: tuple[str, ...] = ()
    media_tokens: int = 0
    """The most that a message may spend on media. The first release's recordings have 0, and so keep their prompts."""

    def contents(self) -> list[Message | Record | Excerpt]:
        """All that it holds, in the order of the prompt."""
        first = (entry.content for s in self.sections if s.instructs for entry in s.entries)
        early = (e.content for s in self.sections if s.before_history and not s.instructs for e in s.entries)
        late = (entry.content for s in self.sections if not s.before_history for entry in s.entries)
        return [*self.pins, *first, *self.head, *early, *self.tail, *late]

    def references(self) -> tuple[str, ...]:
        return tuple(dict.fromkeys(found for content in self.contents() for found in references_of(content)))


class Context(Struct, frozen=True):
    """The prompt for one turn."""

    messages: list[dict[str, Any]]
    """The messages for `client.chat.completions.create(messages=...)`."""
    tokens: int
    receipt: str | None
    """The id of the read receipt. It is None if the tenant doesn't exist."""
    anthropic: dict[str, Any]
    """The same prompt, for `client.messages.create(**ctx.anthropic, ...)`."""
    items: tuple[str, ...]
    """The references of the items that went in, as the read receipt lists them."""
    warning: str | None
    """Why recall was degraded, or what was left out for lack of room."""


def references_of(content: Message | Record | Artifact | Excerpt) -> tuple[str, ...]:
    if isinstance(content, Excerpt):
        return content.references
    return (content.id if isinstance(content, Message) else reference(content.id, content.version),)
