"""`mem.artifacts`: files that are streamed in and out, and versioned by name."""

import builtins
from collections.abc import Iterator, Sequence
from contextlib import suppress
from datetime import datetime
from hashlib import sha256
from typing import IO, Any, BinaryIO

from msgspec.structs import replace

from mnemolog.domain import artifacts, sessions
from mnemolog.domain.access import Access
from mnemolog.domain.artifacts import ArtifactBody, Labels
from mnemolog.domain.batch import Batch
from mnemolog.domain.errors import Error, NotFound
from mnemolog.domain.ids import parse_reference, reference
from mnemolog.domain.labels import CLASSIFICATIONS, Classification, Trust
from mnemolog.domain.ports import BlobName
from mnemolog.domain.results import Artifact
from mnemolog.domain.runs import lifecycle
from mnemolog.domain.secrets import require_screened
from mnemolog.domain.values import check_choice, check_count, check_metadata, check_name, check_names
from mnemolog.engine import arguments, pipeline
from mnemolog.engine.arguments import OMITTED, Omitted
from mnemolog.engine.handle import Handle, Reading
from mnemolog.engine.local_transport import local_handle
from mnemolog.engine.runs.values import REFERENCES
from mnemolog.engine.table import composite, operation
from mnemolog.engine.transport import Transport
from mnemolog.operations.artifacts import blobs, contents
from mnemolog.operations.artifacts.contents import Content, Intake
from mnemolog.projections.items import queries
from mnemolog.projections.items.gate import Gate, Selection
from mnemolog.projections.items.rows import Item, items_of

REFERENCES[Artifact] = lambda artifact: reference(artifact.id, artifact.version)
_EVERY_VERSION = Selection(every_version=True)


def _identity(name: object, content: object, **options: object) -> dict[str, object]:
    """Files and streams are known by name alone: a replay must not need them to exist, or use them up."""
    if not isinstance(content, contents.IN_MEMORY):
        return {"name": name}
    digest = sha256()
    for chunk in contents.chunks_of(content):
        digest.update(chunk)
    return {"name": name, "sha256": digest.hexdigest()}


class Text:
    """A stream of UTF-8, to be treated as a str is: indexed and checked for secrets, whatever its media type."""

    def __init__(self, file: IO[bytes]) -> None:
        self._file = file

    def __iter__(self) -> Iterator[bytes]:
        return contents.chunks_of(self._file)


class _TextIntake(Intake):
    def __init__(self, *given: Any) -> None:
        super().__init__(*given)
        self._is_text = True


@operation("artifacts.put", "write", action="artifact", identify=_identity, served=False)
def put(
    handle: Handle,
    /,
    name: str,
    content: Content,
    *,
    media_type: str | None = None,
    session: str | Omitted = OMITTED,
    classification: Classification | None = None,
    purposes: Sequence[str] | None = None,
    trust: Trust | None = None,
    subjects: Sequence[str] | None = None,
    sources: Sequence[str] = (),
    metadata: dict[str, Any] | None = None,
    idempotency_key: str | None = None,
) -> Artifact:
    """Store a name's next version, from bytes, text, a `Path`, a binary file or chunks. A str is never a path.

    A `classification`, `purposes` or `subjects` that is left out is inherited from the previous version and from
    the calling run. A first version is `internal`.
    """
    name, metadata = check_name(name, "An artifact's name"), check_metadata(metadata)
    media_type = None if media_type is None else contents.check_media_type(media_type)
    key = None if idempotency_key is None else check_name(idempotency_key, "idempotency_key")
    labels = Labels(
        None if classification is None else check_choice(classification, "classification", CLASSIFICATIONS),
        arguments.optional_name(session, "session"),
        None if subjects is None else check_names(subjects, "subjects"),
        check_names(sources, "sources"),
        None if purposes is None else check_names(purposes, "purposes"),
        arguments.optional_trust(trust, "trust"),
    )
    kind = _TextIntake if isinstance(content, Text) else Intake
    intake = kind(content, name, media_type, handle.admitted().rules.secrets)
    with handle.engine.blobs.stage(intake) as staged:
        media_type, text = intake.describe()
        body = ArtifactBody(name, media_type, intake.hash.hexdigest(), metadata, text)
        return _register(handle, staged, body, intake, labels, key)


@operation("artifacts.get", "read")
def get(handle: Handle, /, name: str | Artifact, *, version: int | None = None) -> Artifact:
    """The description of the latest version, or of the one asked for, by name or id. Else `NotFound`."""
    wanted = None if version is None else check_count(version, "version", 1)
    return _find(handle, name, wanted, 1)[0]


@operation("artifacts.versions", "read")
def versions(handle: Handle, /, name: str | Artifact) -> builtins.list[Artifact]:
    """Every version, oldest first."""
    return _find(handle, name, None, None)


@composite("artifacts.open")
def open_artifact(transport: Transport, /, name: str | Artifact, *, version: int | None = None) -> BinaryIO:
    """The content, as a file to read from start to end. If it was altered, `Corrupt` comes before the end does."""
    found = pipeline.run(transport, get.bind(name, version=version))
    return blobs.open_blob(local_handle(transport).engine, found.id, found.version)


@composite("artifacts.read")
def read(transport: Transport, /, name: str | Artifact, *, version: int | None = None) -> bytes:
    """The whole content, checked against its hash."""
    with pipeline.run(transport, open_artifact.bind(name, version=version)) as file:
        return file.read()


@operation("artifacts.list", "read", action="artifacts")
def list_artifacts(
    handle: Handle,
    /,
    *,
    run: str | Omitted = OMITTED,
    session: str | Omitted = OMITTED,
    valid_at: datetime | None = None,
    known_at: datetime | None = None,
    limit: int | None = None,
    after: Artifact | str | None = None,
) -> builtins.list[Artifact]:
    """Latest versions, or every version put by a run or in a session, in the order written."""
    run_name, session_name = arguments.optional_name(run, "run"), arguments.optional_name(session, "session")
    most = arguments.optional_count(limit, "limit")
    times = arguments.selection(valid_at=valid_at, known_at=known_at)

    def query(access: Access) -> Reading[builtins.list[Artifact]]:
        start = arguments.page_position(handle.log, access, after, "artifact")
        cause = lifecycle.find(handle.log, access, run_name).stream if run_name else None
        within = _sessions(handle, access, session_name) if session_name else None
        gate = Gate(access, replace(times, every_version=bool(run_name or session_name)))
        found = handle.derived.items.query(lambda db: queries.artifacts(db, gate, cause, within, start, most))
        return _reading(handle, access, found)

    return handle.read(query)[0]


def _register(
    handle: Handle, staged: str, body: ArtifactBody, intake: Intake, labels: Labels, key: str | None
) -> Artifact:
    engine = handle.engine
    created: dict[BlobName, int] = {}

    def command(batch: Batch, access: Access) -> None:
        require_screened(intake.secrets, access.rules.secrets)
        blob = artifacts.register(batch, access, body, intake.size, labels)
        if engine.blobs.publish(staged, blob):
            created[blob] = batch.first_position - 1

    inputs = (body.name, body.media_type, body.sha256, body.metadata, *labels.meaning())
    try:
        events, present = handle.under("artifact").write(command, key, inputs)
    except Error:
        for blob, position in created.items():
            with suppress(Error):  # the put's own error says more, and verify reports what is left
                blobs.discard(engine, [blob], position)
        raise
    return present.artifact(items_of(events)[-1])


def _find(handle: Handle, name: str | Artifact, version: int | None, limit: int | None) -> builtins.list[Artifact]:
    wanted = name if isinstance(name, Artifact) else check_name(name, "An artifact's name")

    def query(access: Access) -> Reading[builtins.list[Artifact]]:
        for stream, pinned in _streams(handle, access, wanted):
            only = (version or pinned) if limit else None
            gate = Gate(access, None if limit and only is None else _EVERY_VERSION)
            if found := handle.derived.items.query(lambda db: queries.versions(db, gate, stream, only)):  # noqa: B023
                return _reading(handle, access, found)
        label = repr(wanted.name if isinstance(wanted, Artifact) else wanted)[:80]
        raise NotFound(
            f"No {f'version {version} of ' if version else ''}artifact {label} in {access.address.describe()}. "
            "Check the name, the version and the scope."
        )

    return handle.under("artifact").read(query)[0]


def _streams(handle: Handle, access: Access, name: str | Artifact) -> Iterator[tuple[str, int | None]]:
    """Names come first, narrowest partition first; then ids, which may name a version."""
    log = handle.log
    if isinstance(name, str):
        names = (artifacts.artifact_name(partition, name) for partition in access.own_partitions)
        yield from ((stream, None) for stream in map(log.lookup, names) if stream)
    item_id = name if isinstance(name, str) else reference(name.id, name.version)
    stream, version = parse_reference(item_id)
    if stream:
        access.require(log, item_id, "artifact")
        yield stream, version


def _sessions(handle: Handle, access: Access, name: str) -> builtins.list[str]:
    homes = [layer.partition for layer in access.layers] or [access.home]
    return [session for home in homes if (session := handle.log.lookup(sessions.session_name(home, name)))]


def _reading(handle: Handle, access: Access, found: Sequence[Item]) -> Reading[builtins.list[Artifact]]:
    return Reading([*map(handle.present(access).artifact, found)], found)
