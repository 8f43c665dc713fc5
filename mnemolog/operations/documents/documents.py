"""`mem.documents`: texts kept under a name, as searchable chunks. Nothing here touches a file."""

from collections.abc import Sequence
from datetime import datetime
from hashlib import sha256
from itertools import islice
from typing import Any, Literal

import apsw
from msgspec import Struct
from msgspec.structs import replace

from mnemolog.domain import documents, limits
from mnemolog.domain.access import Access
from mnemolog.domain.batch import Batch
from mnemolog.domain.chunks import pieces_of
from mnemolog.domain.documents import OUTLINE_AT, OWN_METADATA, Piece
from mnemolog.domain.errors import Invalid, LimitExceeded, NotFound
from mnemolog.domain.events import Event
from mnemolog.domain.labels import Classification, Scope, Trust
from mnemolog.domain.record_events import RecordForgotten, RecordWritten
from mnemolog.domain.results import Record
from mnemolog.domain.secrets import Screen, require_screened
from mnemolog.domain.values import check_choice, check_name, check_text, encode
from mnemolog.engine import arguments
from mnemolog.engine.handle import Handle, Reading
from mnemolog.engine.table import operation
from mnemolog.projections.items import queries
from mnemolog.projections.items.gate import Gate, Selection

PLAIN_SUFFIXES = (".txt", ".text", ".rst")
_METADATA_BYTES = 4096
_OUTLINES = Selection(valid_at=OUTLINE_AT, since=OUTLINE_AT)


class Document(Struct, frozen=True):
    id: str
    """Erasing this item erases every chunk that the document ever had."""
    name: str
    chunks: int
    metadata: dict[str, Any]
    scope: Scope
    user: str | None
    classification: Classification
    changed_at: datetime


class DocumentChange(Struct, frozen=True):
    """What a call did to a document, in chunks."""

    name: str
    written: int
    unchanged: int
    retracted: int


class Chunk(Struct, frozen=True):
    record: Record
    lines: tuple[int, int]
    """Its first and last line in the latest text. The record's metadata has those of the text that it came from."""


# The origin is not recorded, so that a run replays on a machine where the files lie elsewhere.
@operation("documents.put", "write", action="documents", unrecorded=("origin",))
def put(
    handle: Handle,
    /,
    name: str,
    text: str,
    *,
    format: Literal["markdown", "text"] | None = None,
    classification: Classification | None = None,
    purposes: Sequence[str] | None = None,
    trust: Trust | None = None,
    subjects: Sequence[str] | None = None,
    metadata: dict[str, Any] | None = None,
    origin: str | None = None,
    idempotency_key: str | None = None,
) -> DocumentChange:
    """Store the text of a document as searchable chunks, in one transaction.

    Only the chunks that changed are written. Labels and metadata that aren't given stay as they were.

    Args:
        name: The name of the document, such as its path.
        text: The whole text.
        format: How to split it. By default it is Markdown, unless the name ends in `.txt`, `.text` or `.rst`.
        classification: How sensitive it is. A new document is `internal` by default.
        purposes: The only purposes for which it may be read.
        trust: How far it can be relied on. A new document is `stated` by default.
        subjects: The users whom it is about. Erasing one of them erases it too.
        metadata: JSON values of your own. Each chunk gets a copy, which `where=` can filter on.
        origin: Where the text came from, such as a file's path. Only its hash is kept.
        idempotency_key: A name for this call. Repeating the call with the same key writes nothing, and gives the first
            result.

    Raises:
        Conflict: The name's text came from another origin, and this one would replace half of its chunks or more.
    """
    place = "" if origin is None else sha256(check_text(origin, "origin").encode()).hexdigest()[:16]
    name, text = check_name(name, "A document's name"), check_text(text, "A document's text")
    limits.enforce(f"Document {name!r}", len(text), documents.CHARACTERS, "characters", "Split it.")
    markdown = _is_markdown(name, format)
    change = arguments.change(
        classification=classification, purposes=purposes, trust=trust, subjects=subjects, metadata=metadata
    )
    _check_own(change.metadata or {})
    # The whole text is screened, since a secret may straddle two chunks. That comes first, because the new chunks are
    # compared with the stored ones, which were screened too.
    policy = handle.admitted().rules.secrets
    screen = Screen(policy, f"Document {name!r}")
    text, change = screen.text(text), replace(change, metadata=screen.value(change.metadata))
    pieces = _pieces(name, text, markdown)

    def decide(batch: Batch, access: Access) -> None:
        require_screened(policy, access.rules.secrets)
        documents.put(batch, access, name, pieces, change, place)

    inputs = ("put", name, sha256(text.encode()).hexdigest(), markdown, change)
    events, _ = handle.write(decide, idempotency_key, inputs)
    written = sum(isinstance(f := e.envelope.facts, RecordWritten) and not documents.is_outline(f) for e in events)
    return DocumentChange(name, written, len(pieces) - written, _retractions(events))


@operation("documents.remove", "write", action="documents")
def remove(handle: Handle, /, name: str, *, idempotency_key: str | None = None) -> DocumentChange:
    """Retract a document of this handle's own scope. Only erasure destroys its text.

    Args:
        name: The name of the document.
        idempotency_key: A name for this call. Repeating the call with the same key writes nothing, and gives the first
            result.
    """
    name = check_name(name, "A document's name")
    events, _ = handle.write(
        lambda batch, access: documents.remove(batch, access, name), idempotency_key, ("remove", name)
    )
    return DocumentChange(name, 0, 0, _retractions(events) - 1)


@operation("documents.list", "read", action="documents")
def list_documents(handle: Handle, /, *, prefix: str = "", own: bool = False) -> list[Document]:
    """List the documents that this handle can see, in the order of their names.

    Args:
        prefix: List only those whose names start with this.
        own: Whether to leave out the documents of other scopes than the handle's own.
    """
    prefix = check_text(prefix, "prefix")

    def query(access: Access) -> Reading[list[Document]]:
        gate = Gate(access, _OUTLINES)
        found = handle.derived.items.query(lambda db: queries.records(db, gate, 0, None, "document"))
        found = [item for item in found if item.decoded().text.startswith(prefix)]
        if own:
            found = [item for item in found if item.scope == access.default_scope]
            found = [item for item in found if item.partition in access.own_partitions]
        listed = map(_document, map(handle.present(access).record, found))
        return Reading(sorted(listed, key=lambda document: document.name), found)

    return handle.read(query)[0]


@operation("documents.chunks", "read", action="documents")
def chunks(handle: Handle, /, name: str) -> list[Chunk]:
    """List a document's chunks in order, from the narrowest scope that has it.

    Args:
        name: The name of the document.

    Raises:
        NotFound: This handle can see no such document.
    """
    name = check_name(name, "A document's name")

    def query(access: Access) -> Reading[list[Chunk]]:
        streams = [documents.outline_of(handle.log, partition, name) for partition in access.own_partitions]
        outlines, current, present = Gate(access, _OUTLINES), Gate(access), handle.present(access)

        def read(db: apsw.Connection) -> Reading[list[Chunk]]:
            outline = next(filter(None, (queries.record(db, outlines, stream) for stream in streams)), None)
            if outline is None:
                raise NotFound(f"No document {name!r} in {access.address.describe()}. Check the name and scope.")
            layout = outline.decoded().metadata["chunks"]
            found = [(item, (a, b)) for record, a, b in layout if (item := queries.record(db, current, record))]
            chunks = [Chunk(present.record(item), lines) for item, lines in found]
            return Reading(chunks, [outline, *(item for item, _ in found)])

        return handle.derived.items.query(read)

    return handle.read(query)[0]


def _is_markdown(name: str, format: object) -> bool:
    if format is None:
        return not name.lower().endswith(PLAIN_SUFFIXES)
    return bool(check_choice(format, "format", ("markdown", "text")) == "markdown")


def _check_own(metadata: dict[str, Any]) -> None:
    if taken := [key for key in OWN_METADATA if key in metadata]:
        raise Invalid(f"The metadata key {taken[0]!r} is set for each chunk by Mnemolog. Use another.")
    size = len(encode(metadata, "metadata"))
    limits.enforce("A document's metadata", size, _METADATA_BYTES, "bytes", "Every chunk has a copy, so shorten it.")


def _pieces(name: str, text: str, markdown: bool) -> list[Piece]:
    pieces = list(islice(pieces_of(text, markdown), documents.CHUNKS + 1))
    if len(pieces) > documents.CHUNKS:
        raise LimitExceeded(f"Document {name!r} makes more than {documents.CHUNKS:,} chunks, the limit. Split it.")
    return pieces


def _retractions(events: list[Event]) -> int:
    return sum(isinstance(event.envelope.facts, RecordForgotten) for event in events)


def _document(outline: Record) -> Document:
    chunks, given = len(outline.metadata["chunks"]), outline.metadata["given"]
    labels = (outline.scope, outline.user, outline.classification)
    return Document(outline.id, outline.text or "", chunks, given, *labels, outline.recorded_at)
