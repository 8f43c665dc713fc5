"""A person's data, with whatever may hold other people's flagged for review."""

from collections import defaultdict
from collections.abc import Iterator
from typing import Any, NamedTuple

from mnemolog.domain.bodies import body_of
from mnemolog.domain.checkpoints.conversion import is_old_checkpoint
from mnemolog.domain.checkpoints.words import is_unreadable
from mnemolog.domain.events import Envelope
from mnemolog.domain.governance.erasures import item_of
from mnemolog.domain.labels import Labelled
from mnemolog.domain.receipts import ItemsRead
from mnemolog.domain.runs.steps import StepEvent, StepStarted
from mnemolog.domain.sessions import MessageAppended, SessionStarted
from mnemolog.domain.times import to_datetime
from mnemolog.operations.reports.contents import Contents
from mnemolog.operations.reports.inquiry import Column, Findings, Inquiry, Layout, kind_of
from mnemolog.operations.reports.personal_items import PersonalItem, personal_items, run_of, session_of
from mnemolog.operations.sessions import old_threads


class _Row(NamedTuple):
    envelope: Envelope[Any]
    item: PersonalItem
    flags: list[str]
    content: dict[str, Any] | None
    withheld: str | None


def find(user: str, inquiry: Inquiry) -> Findings[_Row]:
    everything = personal_items(inquiry, user)
    old_threads.restate(inquiry.log, {item.envelope.stream for item in everything if is_old_checkpoint(item.event)})
    items = [item for item in everything if isinstance(item.envelope.facts, Labelled | SessionStarted | ItemsRead)]
    review, contents, rows = _Review(inquiry.lookup("person", user), items), Contents(inquiry), []
    for item in items:
        # What is only linked to the person, in someone else's memory, is that user's until a review says otherwise.
        is_anothers = item.tie == "linked" and inquiry.whose(item.envelope.partition).user is not None
        content, withheld = (None, "another user's") if is_anothers else contents.of(item.event)
        rows.append(_Row(item.envelope, item, list(review.flags(item)), content, withheld))
    to_review, not_shown = sum(bool(row.flags) for row in rows), sum(bool(row.withheld) for row in rows)
    return rows, {"user": user, "rows": len(rows), "to_review": to_review, "withheld": not_shown}


def _said_at(envelope: Envelope[Any]) -> int:
    given = (getattr(envelope.facts, name, None) for name in ("at", "valid_from"))
    return next((moment for moment in given if moment is not None), envelope.recorded_at)


class _Review:
    """Finds the reasons why an item may hold other people's data."""

    def __init__(self, person: str, items: list[PersonalItem]) -> None:
        self._person = person
        self._speakers: defaultdict[str, set[str]] = defaultdict(set)
        self._tool_results: set[int] = set()
        self._tool_steps: set[tuple[str, int]] = set()
        for item in items:
            envelope, facts = item.envelope, item.envelope.facts
            if isinstance(facts, StepStarted) and facts.kind == "tool":
                self._tool_steps.add((envelope.stream, facts.step))
            elif isinstance(facts, MessageAppended):
                message = body_of(item.event).message
                if _is_tool_result(message):
                    self._tool_results.add(envelope.position)
                elif isinstance(message.get("name"), str):
                    self._speakers[envelope.stream].add(message["name"])

    def flags(self, item: PersonalItem) -> Iterator[str]:
        envelope, facts = item.envelope, item.envelope.facts
        if item.tie == "linked":
            yield "linked"
        if isinstance(facts, MessageAppended):
            if item.tie != "own" or len(self._speakers[envelope.stream]) > 1:
                yield "shared session"
        elif item.tie != "own":
            yield "shared memory"
        if envelope.position in self._tool_results:
            yield "tool result"
        if isinstance(facts, StepEvent):  # any step may have been handed a tool's result
            yield "tool result" if (envelope.stream, facts.step) in self._tool_steps else "recorded step"
        if is_unreadable(item.event.payload):
            yield "unreadable"
        if set(envelope.subjects) - {self._person}:
            yield "about others"


def _is_tool_result(message: dict[str, Any]) -> bool:
    content = message.get("content")
    parts = [message, *(part for part in content if isinstance(part, dict))] if isinstance(content, list) else [message]
    return message.get("role") in ("tool", "function") or any(
        str(part.get("type")).endswith(("tool_result", "call_output")) for part in parts
    )


_COLUMNS: list[Column[_Row]] = [
    Column("item", "text", lambda _, row: item_of(row.envelope)),
    Column("version", "integer", lambda _, row: row.envelope.version),
    Column("kind", "text", lambda _, row: kind_of(row.envelope)),
    Column("type", "text", lambda _, row: row.envelope.facts.TYPE),
    Column("tie", "text", lambda _, row: row.item.tie),
    Column("state", "text", lambda _, row: row.item.state),
    Column("project", "text", lambda inquiry, row: inquiry.whose(row.envelope.partition).project),
    Column("session", "text", lambda inquiry, row: inquiry.name(session_of(row.envelope))),
    Column("run", "text", lambda inquiry, row: inquiry.name(run_of(row.envelope))),
    Column("classification", "text", lambda _, row: getattr(row.envelope.facts, "classification", None)),
    Column("at", "time", lambda _, row: to_datetime(_said_at(row.envelope))),
    Column("review", "list", lambda _, row: row.flags),
    Column("withheld", "text", lambda _, row: row.withheld),
    Column("content", "json", lambda _, row: row.content),
]
LAYOUT = Layout("export", "What is this person's data, and which of it needs review before it is sent?", _COLUMNS)
