"""What an agent had been given when it answered, at the versions that it was given."""

from collections.abc import Iterator
from typing import Any

import msgspec

from mnemolog.domain.access import Refusal
from mnemolog.domain.bodies import body_of
from mnemolog.domain.erasure.lineage import Relation
from mnemolog.domain.errors import NotFound
from mnemolog.domain.events import Event
from mnemolog.domain.governance.erasures import item_of
from mnemolog.domain.ids import parse_reference, split_reference
from mnemolog.domain.labels import Labelled
from mnemolog.domain.ports import read_stream
from mnemolog.domain.receipts import ItemsRead
from mnemolog.domain.runs.lifecycle import RunStarted
from mnemolog.domain.runs.steps import StepStarted
from mnemolog.domain.times import to_datetime
from mnemolog.operations.reports.contents import Contents
from mnemolog.operations.reports.inquiry import Inquiry, kind_of
from mnemolog.operations.reports.report import Definition, Findings, Parameter


def _find(inquiry: Inquiry, answer: str) -> Findings:
    event, contents = _answer(inquiry, answer), Contents(inquiry)
    e = event.envelope
    is_run, is_read = isinstance(e.facts, RunStarted), isinstance(e.facts, ItemsRead)
    owner = inquiry.log.event(e.stream if is_run else e.cause, 1)
    run = owner if owner and isinstance(owner.envelope.facts, RunStarted) and not is_read else None
    before = inquiry.log.end().position + 1 if is_run else e.position
    cited = [e.stream if is_read else getattr(e.facts, "receipt", "")]
    traces = [link.stream for link in inquiry.links([run.envelope.stream], Relation.TRACE)] if run else []
    reads = [r for r in inquiry.first_events(cited + traces) if isinstance(r.envelope.facts, ItemsRead)]
    reads = [read for read in reads if read.envelope.position <= before]
    rows = [row for read in reads for row in _returned(inquiry, contents, read)]
    if run and (prompt := _last_prompt(inquiry, run, before)):
        at = to_datetime(prompt.envelope.recorded_at)
        rows.append((None, at, "prompt", None, None, *_item(inquiry, contents, prompt)))
    summary = {
        "answer": answer, "text": None if is_run or is_read else _text(contents, event)[1],
        "by": inquiry.name(e.actor), "at": to_datetime(e.recorded_at),
        "run": inquiry.name(run.envelope.stream) if run else None, "reads": len(reads), "items": len(rows),
        "withheld": sum(row[-2] is not None for row in rows),
    }  # fmt: skip
    return Findings(rows, summary)


def _answer(inquiry: Inquiry, answer: str) -> Event:
    tenant, (stream, version) = inquiry.tenant, parse_reference(answer)
    event = inquiry.log.event(stream, version or 1)
    if event and version is None and kind_of(event.envelope) == "record":
        event = [e for e in read_stream(inquiry.log, stream) if e.envelope.body_hash][-1]
    if event and event.envelope.tenant == tenant and isinstance(event.envelope.facts, Labelled | ItemsRead):
        return event
    where = f"tenant {inquiry.access.address.tenant!r}"
    raise Refusal(NotFound(f"No message, record, receipt or run has the id {answer[:80]!r} in {where}."), "not_found")


def _returned(inquiry: Inquiry, contents: Contents, read: Event) -> Iterator[tuple[Any, ...]]:
    e = read.envelope
    query = None if inquiry.withheld(read) else body_of(read).query
    for rank, reference in enumerate(e.facts.references(), 1):
        if item := inquiry.log.event(*split_reference(reference)):
            yield (
                e.stream,
                to_datetime(e.recorded_at),
                e.facts.operation,
                query,
                rank,
                *_item(inquiry, contents, item),
            )


def _last_prompt(inquiry: Inquiry, run: Event, before: int) -> Event | None:
    steps = (e for e in read_stream(inquiry.log, run.envelope.facts.journal) if e.envelope.position < before)
    prompts = [e for e in steps if isinstance(e.envelope.facts, StepStarted) and e.envelope.facts.kind == "model"]
    return prompts[-1] if prompts else None


def _item(inquiry: Inquiry, contents: Contents, event: Event) -> tuple[Any, ...]:
    e = event.envelope
    changed = kind_of(e) in ("record", "artifact") and inquiry.log.version(e.stream) > e.version
    label = getattr(e.facts, "classification", None)
    return (item_of(e), e.version, kind_of(e), label, changed, *_text(contents, event))


def _text(contents: Contents, event: Event) -> tuple[str | None, str | None]:
    """Why it is withheld, or else its words; for what has no words of its own, its JSON."""
    if not event.envelope.body_hash:
        return None, None
    content, withheld = contents.of(event)
    if content is None:
        return withheld, None
    content.pop("base64", None)
    return None, getattr(body_of(event), "text", None) or msgspec.json.encode(content).decode()


SEEN = Definition(
    "seen",
    "What exactly did the agent see for this answer?",
    (Parameter("answer", "name", "The id of a message, a record, a receipt or a run.", required=True),),
    {
        "receipt": "text", "read_at": "time", "operation": "text", "query": "text", "rank": "integer", "item": "text",
        "version": "integer", "kind": "text", "classification": "text", "changed_since": "boolean", "withheld": "text",
        "text": "text",
    },
    _find,
)  # fmt: skip
