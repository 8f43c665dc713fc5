"""A person's data, with whatever may hold other people's flagged for review."""

from collections import defaultdict
from collections.abc import Iterator
from typing import Any

from mnemolog.domain.bodies import body_of
from mnemolog.domain.checkpoints.conversion import is_old_checkpoint
from mnemolog.domain.checkpoints.words import is_unreadable
from mnemolog.domain.governance.erasures import item_of
from mnemolog.domain.labels import Labelled
from mnemolog.domain.receipts import ItemsRead
from mnemolog.domain.runs.steps import StepEvent, StepStarted
from mnemolog.domain.sessions import MessageAppended, SessionStarted
from mnemolog.domain.times import to_datetime
from mnemolog.operations.reports.contents import Contents
from mnemolog.operations.reports.holdings import Holding, holdings, run_of, session_of
from mnemolog.operations.reports.inquiry import Inquiry, kind_of
from mnemolog.operations.reports.report import Definition, Findings, Parameter
from mnemolog.operations.sessions import old_threads


def _find(inquiry: Inquiry, user: str) -> Findings:
    everything = holdings(inquiry, user)
    old_threads.restate(inquiry.log, {h.event.envelope.stream for h in everything if is_old_checkpoint(h.event)})
    held = [h for h in everything if isinstance(h.event.envelope.facts, Labelled | SessionStarted | ItemsRead)]
    review, contents, rows = _Review(inquiry.lookup("person", user), held), Contents(inquiry), []
    for one in held:
        e = one.event.envelope
        # What is only linked to the person, in someone else's memory, is that user's until a review says otherwise.
        is_anothers = one.tie == "linked" and inquiry.whose(e.partition).user is not None
        content, why_withheld = (None, "another user's") if is_anothers else contents.of(one.event)
        rows.append((
            item_of(e), e.version, kind_of(e), e.facts.TYPE, one.tie, one.state, inquiry.whose(e.partition).project,
            inquiry.name(session_of(e)), inquiry.name(run_of(e)), getattr(e.facts, "classification", None),
            to_datetime(_said_at(e.facts, e.recorded_at)), list(review.flags(one)), why_withheld, content,
        ))  # fmt: skip
    flagged, withheld = (sum(bool(row[index]) for row in rows) for index in (-3, -2))
    return Findings(rows, {"user": user, "rows": len(rows), "to_review": flagged, "withheld": withheld})


def _said_at(facts: object, recorded_at: int) -> int:
    given = (getattr(facts, name, None) for name in ("at", "valid_from"))
    return next((moment for moment in given if moment is not None), recorded_at)


class _Review:
    def __init__(self, person: str, held: list[Holding]) -> None:
        self._person = person
        self._speakers: defaultdict[str, set[str]] = defaultdict(set)
        self._tool_results: set[int] = set()
        self._tool_steps: set[tuple[str, int]] = set()
        for one in held:
            envelope, facts = one.event.envelope, one.event.envelope.facts
            if isinstance(facts, StepStarted) and facts.kind == "tool":
                self._tool_steps.add((envelope.stream, facts.step))
            elif isinstance(facts, MessageAppended):
                message = body_of(one.event).message
                if _is_tool_result(message):
                    self._tool_results.add(envelope.position)
                elif isinstance(message.get("name"), str):
                    self._speakers[envelope.stream].add(message["name"])

    def flags(self, held: Holding) -> Iterator[str]:
        envelope, facts = held.event.envelope, held.event.envelope.facts
        if held.tie == "linked":
            yield "linked"
        if isinstance(facts, MessageAppended):
            if held.tie != "own" or len(self._speakers[envelope.stream]) > 1:
                yield "shared session"
        elif held.tie != "own":
            yield "shared memory"
        if envelope.position in self._tool_results:
            yield "tool result"
        if isinstance(facts, StepEvent):  # any step may have been handed a tool's result
            yield "tool result" if (envelope.stream, facts.step) in self._tool_steps else "recorded step"
        if is_unreadable(held.event.payload):
            yield "unreadable"
        if set(envelope.subjects) - {self._person}:
            yield "about others"


def _is_tool_result(message: dict[str, Any]) -> bool:
    content = message.get("content")
    parts = [message, *(part for part in content if isinstance(part, dict))] if isinstance(content, list) else [message]
    return message.get("role") in ("tool", "function") or any(
        str(part.get("type")).endswith(("tool_result", "call_output")) for part in parts
    )


EXPORT = Definition(
    "export",
    "What is this person's data, and which of it needs review before it is sent?",
    (Parameter("user", "name", "The person.", required=True),),
    {
        "item": "text", "version": "integer", "kind": "text", "type": "text", "tie": "text", "state": "text",
        "project": "text", "session": "text", "run": "text", "classification": "text", "at": "time",
        "review": "list", "withheld": "text", "content": "json",
    },
    _find,
)  # fmt: skip
