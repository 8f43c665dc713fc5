"""`mem.artifacts`: files that are streamed in and out, and versioned by name."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from datetime import datetime
from hashlib import sha256
from typing import Any, BinaryIO

from msgspec.structs import replace

from mnemolog.domain import artifacts, sessions
from mnemolog.domain.access import Access
from mnemolog.domain.artifacts import ArtifactBody, ArtifactLabels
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
from mnemolog.engine.table import composite, operation
from mnemolog.engine.transport import Transport
from mnemolog.infrastructure.byte_streams import CHUNK_BYTES, IN_MEMORY, chunks_of
from mnemolog.operations.artifacts import blobs, contents
from mnemolog.operations.artifacts.contents import Content, Intake
from mnemolog.projections.items import queries
from mnemolog.projections.items.gate import Gate, Selection
from mnemolog.projections.items.rows import Item, items_of

_EVERY_VERSION = Selection(every_version=True)


def _identity(name: object, content: object, **options: object) -> dict[str, object]:
    """What a run records of a put. Files and streams have no hash here, because a replay must not read them."""
    if not isinstance(content, IN_MEMORY):
        return {"name": name}
    digest = sha256()
    for chunk in chunks_of(content):
        digest.update(chunk)
    return {"name": name, "sha256": digest.hexdigest()}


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
    """Store content as the next version of a name.

    A `classification`, `purposes` or `subjects` that is left out is inherited from the previous version and from
    the calling run.

    Args:
        name: The name of the artifact. It belongs to the handle's user or, with no user, to its project.
        content: Bytes, text, a `Path`, a binary file or an iterable of chunks. A str is text, and never a path.
        media_type: The type of the content, such as "text/csv". By default it is guessed from the name's extension,
            and then from the content.
        session: The name of the session that it belongs to. By default that is the calling run's session, if any.
        classification: How sensitive it is. A first version is "internal" unless it inherits something stricter.
        purposes: The only purposes for which it may be read.
        trust: How far it can be relied on. By default it is "stated", or the weakest trust among its sources.
        subjects: The people that it is about. An erasure of one of them finds it.
        sources: The ids of the items that it was made from.
        metadata: JSON values that searches can filter by.
        idempotency_key: Any unique text. A repeat of the call with the same key writes nothing more.

    Returns:
        The description of the new version.
    """
    name, metadata = check_name(name, "An artifact's name"), check_metadata(metadata)
    media_type = None if media_type is None else contents.check_media_type(media_type)
    key = None if idempotency_key is None else check_name(idempotency_key, "idempotency_key")
    labels = ArtifactLabels(
        None if classification is None else check_choice(classification, "classification", CLASSIFICATIONS),
        arguments.optional_name(session, "session"),
        None if subjects is None else check_names(subjects, "subjects"),
        check_names(sources, "sources"),
        None if purposes is None else check_names(purposes, "purposes"),
        arguments.optional_trust(trust, "trust"),
    )
    intake = Intake(content, name, media_type, handle.admitted().rules.secrets)
    with handle.blobs.stage(intake) as staged:
        media_type, text = intake.describe()
        body = ArtifactBody(name, media_type, intake.hash.hexdigest(), metadata, text)
        return _register(handle, staged, body, intake, labels, key)


@operation("tandem.attach", "write", action=put.action, step=put.step, identify=_identity, served=False)
def attach(handle: Handle, /, run: str, name: str, content: Content, idempotency_key: str) -> Artifact:
    """Store an artifact under a run that was imported whole, and so has no worker to put it.

    Args:
        run: The name or id of the run.
        name: The name of the artifact.
        content: Its content, as `put` takes it.
        idempotency_key: Any unique text. A repeat of the call with the same key writes nothing more.
    """
    intake = Intake(content, check_name(name, "An artifact's name"), None, handle.admitted().rules.secrets)
    with handle.blobs.stage(intake) as staged:
        media_type, text = intake.describe()
        body, labels = ArtifactBody(name, media_type, intake.hash.hexdigest(), {}, text), ArtifactLabels(run=run)
        return _register(handle, staged, body, intake, labels, idempotency_key)


@operation("artifacts.get", "read", action="artifact")
def get(handle: Handle, /, name: str | Artifact, *, version: int | None = None) -> Artifact:
    """Get the description of one version of an artifact.

    Args:
        name: The artifact's name or id, or an `Artifact`, which means that very version. A name is looked for among
            the user's artifacts, and then among the project's.
        version: The number of the version, counted from 1. By default it is the latest.

    Raises:
        NotFound: This handle can see no such artifact or version.
    """
    wanted = None if version is None else check_count(version, "version", 1)
    return _find(handle, name, wanted, every_version=False)[0]


@operation("artifacts.versions", "read", action="artifact")
def versions(handle: Handle, /, name: str | Artifact) -> list[Artifact]:
    """List every version of an artifact, oldest first.

    Args:
        name: The artifact's name or id, or any `Artifact` that is one of its versions.

    Raises:
        NotFound: This handle can see no such artifact.
    """
    return _find(handle, name, None, every_version=True)


@composite("artifacts.open")
def open_artifact(transport: Transport, /, name: str | Artifact, *, version: int | None = None) -> BinaryIO:
    """Open an artifact's content as a binary file, which can't seek.

    Trust the content only once you have read it to the end. If it was altered, reading raises `Corrupt` before it
    gives the last bytes.

    Args:
        name: The artifact's name or id, or an `Artifact`, which means that very version. A name is looked for among
            the user's artifacts, and then among the project's.
        version: The number of the version, counted from 1. By default it is the latest.

    Raises:
        NotFound: This handle can see no such artifact or version.
    """
    found = pipeline.run(transport, get.bind(name, version=version))
    return blobs.open_blob(local_handle(transport), found.id, found.version)


@composite("artifacts.read")
def read(transport: Transport, /, name: str | Artifact, *, version: int | None = None) -> bytes:
    """Read an artifact's whole content, and check it against its hash.

    Args:
        name: The artifact's name or id, or an `Artifact`, which means that very version. A name is looked for among
            the user's artifacts, and then among the project's.
        version: The number of the version, counted from 1. By default it is the latest.

    Raises:
        NotFound: This handle can see no such artifact or version.
        Corrupt: The content is missing, or has been altered.
    """
    with pipeline.run(transport, open_artifact.bind(name, version=version)) as file:
        return file.read()


def open_verified(handle: Handle, artifact: Artifact) -> BinaryIO:
    """Open a version that the caller has been allowed to see, after reading it through once to check it.

    A server needs this: once it has sent a status, it could report damage only by breaking the connection.
    """
    with blobs.open_blob(handle, artifact.id, artifact.version) as file:
        while file.read(CHUNK_BYTES):
            pass
    return blobs.open_blob(handle, artifact.id, artifact.version)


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
) -> list[Artifact]:
    """List the latest version of each artifact, in the order written.

    Args:
        run: The name of a run, to list every version that it put.
        session: The name of a session, to list every version that was put in it.
        valid_at: Lists the artifacts as they were at this time.
        known_at: Leaves out what was recorded after this time.
        limit: The most artifacts to return. By default there is no limit.
        after: The last artifact of the previous page, or its id.
    """
    run_name, session_name = arguments.optional_name(run, "run"), arguments.optional_name(session, "session")
    most = arguments.optional_count(limit, "limit")
    times = arguments.selection(valid_at=valid_at, known_at=known_at)

    def query(access: Access) -> Reading[list[Artifact]]:
        start = arguments.page_position(handle.log, access, after, "artifact")
        cause = lifecycle.find(handle.log, access, run_name).stream if run_name else None
        within = _sessions(handle, access, session_name) if session_name else None
        gate = Gate(access, replace(times, every_version=bool(run_name or session_name)))
        found = handle.derived.items.query(lambda db: queries.artifacts(db, gate, cause, within, start, most))
        return _reading(handle, access, found)

    return handle.read(query)[0]


def _register(
    handle: Handle, staged: str, body: ArtifactBody, intake: Intake, labels: ArtifactLabels, key: str | None
) -> Artifact:
    created: dict[BlobName, int] = {}

    def command(batch: Batch, access: Access) -> None:
        require_screened(intake.secrets, access.rules.secrets)
        blob = artifacts.register(batch, access, body, intake.size, labels)
        if handle.blobs.publish(staged, blob):
            created[blob] = batch.first_position - 1

    inputs = (body.name, body.media_type, body.sha256, body.metadata, *labels.meaning())
    try:
        events, present = handle.write(command, key, inputs)
    except Error:
        for blob, position in created.items():
            with suppress(Error):  # the put's own error says more, and verify reports what is left
                blobs.discard(handle, [blob], position)
        raise
    return present.artifact(items_of(events)[-1])


def _find(handle: Handle, name: str | Artifact, version: int | None, *, every_version: bool) -> list[Artifact]:
    wanted = name if isinstance(name, Artifact) else check_name(name, "An artifact's name")

    def query(access: Access) -> Reading[list[Artifact]]:
        for stream, pinned in _streams(handle, access, wanted):
            only = None if every_version else version or pinned
            gate = Gate(access, _EVERY_VERSION if every_version or only is not None else None)
            if found := handle.derived.items.query(lambda db: queries.versions(db, gate, stream, only)):  # noqa: B023
                return _reading(handle, access, found)
        label = repr(wanted.name if isinstance(wanted, Artifact) else wanted)[:80]
        raise NotFound(
            f"No {f'version {version} of ' if version else ''}artifact {label} in {access.address.describe()}. "
            "Check the name, the version and the scope."
        )

    return handle.read(query)[0]


def _streams(handle: Handle, access: Access, name: str | Artifact) -> Iterator[tuple[str, int | None]]:
    """Yield each stream that the text may mean, with the version that it pins, if any.

    The text is tried as a name first, from the narrowest partition outwards, and then as an id.
    """
    log = handle.log
    if isinstance(name, str):
        names = (artifacts.artifact_name(partition, name) for partition in access.own_partitions)
        yield from ((stream, None) for stream in map(log.lookup, names) if stream)
    item_id = name if isinstance(name, str) else reference(name.id, name.version)
    stream, version = parse_reference(item_id)
    if stream:
        access.require(log, item_id, "artifact")
        yield stream, version


def _sessions(handle: Handle, access: Access, name: str) -> list[str]:
    homes = [layer.partition for layer in access.layers] or [access.home]
    return [session for home in homes if (session := handle.log.lookup(sessions.session_name(home, name)))]


def _reading(handle: Handle, access: Access, found: Sequence[Item]) -> Reading[list[Artifact]]:
    return Reading([*map(handle.present(access).artifact, found)], found)
