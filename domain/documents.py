"""A document is a record for each of its chunks, and one more, its outline, that says which they are and where.

The outline has the document's name as its key. Its chunks cite it, so erasing it erases them all. A chunk that only
moved is left alone, and the outline alone has its new lines.
"""

from collections import defaultdict, deque
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

from msgspec.structs import replace

from mnemolog.domain import inheritance, limits, records
from mnemolog.domain.access import Access
from mnemolog.domain.batch import Batch
from mnemolog.domain.bodies import body_of
from mnemolog.domain.errors import Conflict, NotFound
from mnemolog.domain.events import Event
from mnemolog.domain.ids import new_id, reference
from mnemolog.domain.labels import Protection
from mnemolog.domain.ports import Streams
from mnemolog.domain.record_events import Change, RecordBody, RecordWritten, Write, key_name
from mnemolog.domain.times import LATEST
from mnemolog.domain.values import encode

OUTLINE_AT = LATEST  # an outline asserts nothing, so it never comes into force, and no search or count meets it
OWN_METADATA = ("document", "headings", "lines")
CHARACTERS = 2**22
CHUNKS = 15_000  # their outline must fit in a record


class Piece(NamedTuple):
    """A chunk, before it is stored."""

    text: str
    headings: tuple[str, ...]
    lines: tuple[int, int]


def outline_of(streams: Streams | Batch, partition: str, name: str) -> str:
    """The id of a partition's document of this name; empty if it never had one."""
    return streams.lookup(key_name(partition, name, "document"))


def is_outline(facts: object) -> bool:
    return isinstance(facts, RecordWritten) and facts.valid_from == OUTLINE_AT


def put(batch: Batch, access: Access, name: str, pieces: Sequence[Piece], change: Change, origin: str = "") -> None:
    """Write the chunks that are new, and retract those that went. What `change` leaves unsaid stays as it was.

    `origin` is a hash of where the text came from, if that is known.
    """
    stream = outline_of(batch, access.partition_for(access.default_scope), name)
    last = _live(batch, access, stream)
    outline = _planned(batch, access, name, change, last)
    given = outline.body.metadata["given"]
    chunk = replace(outline, facts=replace(outline.facts, valid_from=None))
    stored: defaultdict[bytes, deque[Event]] = defaultdict(deque)
    for event in _chunks(batch, access, stream):
        stored[_likeness(body_of(event))].append(event)
    layout, fresh, gone = [], {}, []
    for text, headings, lines in pieces:
        body = RecordBody(text, None, {**given, "document": name, "headings": list(headings), "lines": list(lines)})
        same = [alike.popleft()] if (alike := stored[_likeness(body)]) else []
        write = _as_strict_as(replace(chunk, body=body), _protections(same))
        if same and _labels(write) == _labels(_as_write(same[0])):
            record = same[0].envelope.stream
        else:
            fresh[record := new_id()] = write
            gone += same
        layout.append([record, *lines])
    # A chunk may have been given stricter labels than its document, and any new one may hold its words, edited.
    replaced = [event for left in stored.values() for event in left]
    if last and origin and body_of(last).metadata.get("origin", origin) != origin:
        _require_same_document(name, len(replaced), len(body_of(last).metadata["chunks"]))
    inherited = _protections(replaced)
    fresh = {record: _as_strict_as(write, inherited) for record, write in fresh.items()}
    contents = {"given": given, "chunks": layout, **({"origin": origin} if origin else {})}
    outline = replace(outline, body=RecordBody(name, name, contents))
    if last is None or _labels(outline) != _labels(_as_write(last)) or outline.body != body_of(last):
        stream = records.commit(batch, access, outline)
        cited = (reference(stream, batch.version(stream)),)
        for record, write in fresh.items():
            records.commit(batch, access, replace(write, record=batch.start(record), sources=cited))
    _retract(batch, access, [event.envelope.stream for event in (*gone, *replaced)])


def remove(batch: Batch, access: Access, name: str) -> None:
    stream = outline_of(batch, access.partition_for(access.default_scope), name)
    if _live(batch, access, stream) is None:
        raise NotFound(
            f"No document {name!r} of its own in {access.address.describe()}. Check the name, and use the scope "
            "that it was put in."
        )
    _retract(batch, access, [stream, *(event.envelope.stream for event in _chunks(batch, access, stream))])


def lines_in(streams: Streams, outline: str, at: int | None = None) -> dict[str, list[int]]:
    """Each chunk's first and last line in the document's text, as it is now or as it was at a past time."""
    for version in range(streams.version(outline), 0, -1):
        event = streams.event(outline, version)
        if event and is_outline(event.envelope.facts) and (at is None or event.envelope.recorded_at <= at):
            return {record: lines for record, *lines in body_of(event).metadata["chunks"]} if event.payload else {}
    return {}


def _require_same_document(name: str, replaced: int, chunks: int) -> None:
    """A file that was moved keeps most of its text. One that doesn't is taken for another file of the same name."""
    if replaced and 2 * replaced >= chunks:
        raise Conflict(
            f"Document {name!r} came from another place, and this text would replace much of it. Give name= (--name): "
            "a new one to keep both, or the one in use to replace it."
        )


def _planned(batch: Batch, access: Access, name: str, change: Change, last: Event | None) -> Write:
    """The outline inherits labels as any record does. It also keeps the document's metadata and trust."""
    kept = body_of(last).metadata["given"] if last else {}
    metadata = {"given": kept if change.metadata is None else change.metadata}
    said = replace(change, text=name, key=name, form="document", valid_from=OUTLINE_AT, metadata=metadata)
    write = records.plan_remember(batch, access, said)
    if last is None or change.trust is not None:
        return write
    return replace(write, facts=replace(write.facts, trust=last.envelope.facts.trust))


def _protections(chunks: list[Event]) -> list[Protection]:
    return list(dict.fromkeys(inheritance.protection_of(chunk.envelope) for chunk in chunks))


def _as_strict_as(write: Write, inherited: list[Protection]) -> Write:
    facts, subjects = inheritance.tightened(write.facts, write.subjects, inherited)
    return replace(write, facts=facts, subjects=subjects)


def _live(batch: Batch, access: Access, record: str) -> Event | None:
    head = access.require(batch.streams, record, "document").envelope if record else None
    last = batch.streams.event(record, head.version) if head and isinstance(head.facts, RecordWritten) else None
    return last if last and last.payload else None


def _chunks(batch: Batch, access: Access, outline: str) -> Iterator[Event]:
    """Find the current chunks. If `forget` retracted only the outline, its previous version still lists them."""
    head = batch.head(outline) if outline else None
    last = head and batch.streams.event(outline, head.envelope.version - (not is_outline(head.envelope.facts)))
    listed = body_of(last).metadata["chunks"] if last and last.payload else ()
    return filter(None, (_live(batch, access, record) for record, _, _ in listed))


def _retract(batch: Batch, access: Access, gone: list[str]) -> None:
    for record in gone:
        records.commit(batch, access, records.plan_forget(batch, access, record, None))


def _as_write(event: Event) -> Write:
    return Write(event.envelope.partition, event.envelope.facts, body_of(event), event.envelope.subjects)


def _labels(write: Write) -> tuple[Any, ...]:
    return write.facts.classification, write.facts.purposes, write.facts.trust, sorted(write.subjects)


def _likeness(body: RecordBody) -> bytes:
    """What makes two chunks the same: their text and labels, but not where they stand."""
    metadata = sorted(item for item in body.metadata.items() if item[0] != "lines")
    return encode((body.text, metadata), "A chunk", limits.RECORD_BYTES)
