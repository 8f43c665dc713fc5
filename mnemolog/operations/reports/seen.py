"""What an agent had been given when it answered, at the versions that it was given."""

from collections.abc import Iterator
from typing import Any, NamedTuple

import msgspec

from mnemolog.domain.access import Refusal
from mnemolog.domain.bodies import body_of
from mnemolog.domain.erasure.lineage import Relation
from mnemolog.domain.errors import NotFound
from mnemolog.domain.events import Envelope, Event
from mnemolog.domain.governance.erasures import item_of
from mnemolog.domain.ids import parse_reference, split_reference
from mnemolog.domain.labels import Labelled
from mnemolog.domain.ports import read_stream
from mnemolog.domain.receipts import ItemsRead
from mnemolog.domain.runs.lifecycle import RunStarted
from mnemolog.domain.runs.steps import StepStarted
from mnemolog.domain.times import to_datetime
from mnemolog.operations.reports.contents import Contents
from mnemolog.operations.reports.inquiry import Column, Findings, Inquiry, Layout, kind_of


class _Row(NamedTuple):
    given_by: Envelope[Any]
    """The read receipt that returned the item. For a prompt, this is the model's step itself."""
    query: str | None
    rank: int | None
    """None for a prompt."""
    item: Envelope[Any]
    withheld: str | None
    text: str | None


def find(answer: str, inquiry: Inquiry) -> Findings[_Row]:
    event, contents = _answer(inquiry, answer), Contents(inquiry)
    envelope = event.envelope
    is_run, is_read = isinstance(envelope.facts, RunStarted), isinstance(envelope.facts, ItemsRead)
    owner = inquiry.log.event(envelope.stream if is_run else envelope.cause, 1)
    run = owner if owner and isinstance(owner.envelope.facts, RunStarted) and not is_read else None
    before = inquiry.log.end().position + 1 if is_run else envelope.position
    cited = [envelope.stream if is_read else getattr(envelope.facts, "receipt", "")]
    traces = [link.stream for link in inquiry.links([run.envelope.stream], Relation.TRACE)] if run else []
    reads = [read for read in inquiry.first_events(cited + traces) if isinstance(read.envelope.facts, ItemsRead)]
    reads = [read for read in reads if read.envelope.position <= before]
    rows = [row for read in reads for row in _returned(inquiry, contents, read)]
    if run and (prompt := _last_prompt(inquiry, run, before)):
        rows.append(_Row(prompt.envelope, None, None, prompt.envelope, *_text(contents, prompt)))
    given = {"answer": answer, "text": None if is_run or is_read else _text(contents, event)[1]}
    made = {"by": inquiry.name(envelope.actor), "at": to_datetime(envelope.recorded_at)}
    counts = {"reads": len(reads), "items": len(rows), "withheld": sum(row.withheld is not None for row in rows)}
    return rows, {**given, **made, "run": inquiry.name(run.envelope.stream) if run else None, **counts}


def _answer(inquiry: Inquiry, answer: str) -> Event:
    tenant, (stream, version) = inquiry.tenant, parse_reference(answer)
    event = inquiry.log.event(stream, version or 1)
    if event and version is None and kind_of(event.envelope) == "record":
        event = [e for e in read_stream(inquiry.log, stream) if e.envelope.body_hash][-1]
    if event and event.envelope.tenant == tenant and isinstance(event.envelope.facts, Labelled | ItemsRead):
        return event
    where = f"tenant {inquiry.access.address.tenant!r}"
    raise Refusal(NotFound(f"No message, record, receipt or run has the id {answer[:80]!r} in {where}."), "not_found")


def _returned(inquiry: Inquiry, contents: Contents, read: Event) -> Iterator[_Row]:
    query = None if inquiry.withheld(read) else body_of(read).query
    for rank, reference in enumerate(read.envelope.facts.references(), 1):
        if item := inquiry.log.event(*split_reference(reference)):
            yield _Row(read.envelope, query, rank, item.envelope, *_text(contents, item))


def _last_prompt(inquiry: Inquiry, run: Event, before: int) -> Event | None:
    steps = (e for e in read_stream(inquiry.log, run.envelope.facts.journal) if e.envelope.position < before)
    prompts = [e for e in steps if isinstance(e.envelope.facts, StepStarted) and e.envelope.facts.kind == "model"]
    return prompts[-1] if prompts else None


def _has_changed(inquiry: Inquiry, row: _Row) -> bool:
    return kind_of(row.item) in ("record", "artifact") and inquiry.log.version(row.item.stream) > row.item.version


def _text(contents: Contents, event: Event) -> tuple[str | None, str | None]:
    """Return why an item is withheld, and its text. An item that has no text of its own is shown as JSON."""
    if not event.envelope.body_hash:
        return None, None
    content, withheld = contents.of(event)
    if content is None:
        return withheld, None
    content.pop("base64", None)
    return None, getattr(body_of(event), "text", None) or msgspec.json.encode(content).decode()


_COLUMNS: list[Column[_Row]] = [
    Column("receipt", "text", lambda _, row: row.given_by.stream if row.rank else None),
    Column("read_at", "time", lambda _, row: to_datetime(row.given_by.recorded_at)),
    Column("operation", "text", lambda _, row: row.given_by.facts.operation if row.rank else "prompt"),
    Column("query", "text", lambda _, row: row.query),
    Column("rank", "integer", lambda _, row: row.rank),
    Column("item", "text", lambda _, row: item_of(row.item)),
    Column("version", "integer", lambda _, row: row.item.version),
    Column("kind", "text", lambda _, row: kind_of(row.item)),
    Column("classification", "text", lambda _, row: getattr(row.item.facts, "classification", None)),
    Column("changed_since", "boolean", _has_changed),
    Column("withheld", "text", lambda _, row: row.withheld),
    Column("text", "text", lambda _, row: row.text),
]
LAYOUT = Layout("seen", "What exactly did the agent see for this answer?", _COLUMNS)
