"""An artifact is one stream of versions. Each names a blob by its hash, and holds the text that search may see."""

import hmac
from typing import Any, NamedTuple

from msgspec import Struct
from msgspec.structs import replace

from mnemolog.domain import inheritance, sessions
from mnemolog.domain.access import Access, bind_purposes
from mnemolog.domain.batch import Batch
from mnemolog.domain.events import Envelope, Facts, Name
from mnemolog.domain.ids import new_id
from mnemolog.domain.inheritance import Explicit
from mnemolog.domain.labels import Classification, Trust, Trusted, weakest
from mnemolog.domain.names import bind_people
from mnemolog.domain.ports import BlobName
from mnemolog.domain.runs import lifecycle
from mnemolog.domain.runs.lifecycle import RunStarted
from mnemolog.domain.timeline import require_source
from mnemolog.domain.values import encode

INDEXED_BYTES = 256 * 2**10


class ArtifactBody(Struct, frozen=True, omit_defaults=True, gc=False):
    name: str
    media_type: str
    sha256: str
    metadata: dict[str, Any] = {}
    text: str = ""  # the start of a text artifact, because a fold can't read a blob

    @property
    def searchable(self) -> str:
        return f"{self.name}\n{self.text}"


class ArtifactRegistered(Trusted, frozen=True):
    TYPE = "artifact.registered"
    BODY = ArtifactBody
    size: int = 0
    session: str = ""

    def binds(self, partition: str, body: ArtifactBody) -> Name:
        return artifact_name(partition, body.name)


EVENT_TYPES: tuple[type[Facts], ...] = (ArtifactRegistered,)


class ArtifactLabels(NamedTuple):
    """What a caller says about a version. A classification, purposes or subjects that are None are inherited."""

    classification: Classification | None = None
    session: str | None = None
    subjects: tuple[str, ...] | None = None
    sources: tuple[str, ...] = ()
    purposes: tuple[str, ...] | None = None
    trust: Trust | None = None
    run: str | None = None
    """The run to list it under, instead of the calling run."""

    def meaning(self) -> tuple[object, ...]:
        """Return what a retry must repeat. In stored idempotency keys, a label that wasn't given has its default."""
        classification = self.classification or "internal"
        return classification, self.session, self.subjects or (), self.sources, self.purposes or (), self.trust


def artifact_name(partition: str, name: str) -> Name:
    return Name(partition, "artifact", name)


def blob_name(partition: str, sha256: str) -> BlobName:
    """The hash is keyed by partition, so that equal content in two partitions shares neither a file nor a name."""
    return BlobName(partition, hmac.new(partition.encode(), sha256.encode(), "sha256").hexdigest())


def register(batch: Batch, access: Access, body: ArtifactBody, size: int, labels: ArtifactLabels) -> BlobName:
    """Write a name's next version. Return the name of the blob, which must be on disk before the batch is."""
    if labels.run:
        cause = lifecycle.find(batch.streams, access, labels.run).stream
        access = replace(access, origin=replace(access.origin, cause=cause))
    sources = [require_source(batch, access, source) for source in labels.sources]
    purposes = bind_purposes(batch, access, labels.purposes or ())
    trust = labels.trust or weakest("stated", (source.facts for source in sources))
    session = sessions.ensure(batch, access, labels.session) if labels.session else _session_of_run(batch, access)
    name = artifact_name(access.home, body.name)
    stream, previous = batch.lookup(name), _previous_version(batch, access, body.name)
    level = labels.classification or (previous.facts.classification if previous else "internal")
    subjects = bind_people(batch, access.origin.tenant, labels.subjects or ())
    cited = tuple(dict.fromkeys(source.reference for source in sources))
    facts = inheritance.derived(ArtifactRegistered(level, size, session, purposes=purposes, trust=trust), sources)
    explicit = Explicit.of(labels.classification, labels.purposes, labels.subjects)
    inherited = [inheritance.protection_of(previous)] if previous else []
    facts, subjects = inheritance.resolve(access, facts, subjects, explicit, inherited)
    payload = encode(body, "The artifact's description")
    batch.add(access.origin, access.home, stream or batch.start(new_id(), name), facts, payload, subjects, cited)
    return blob_name(access.home, body.sha256)


def _previous_version(batch: Batch, access: Access, name: str) -> Envelope[Any] | None:
    """Find the version that a put inherits from. The writer must be allowed to see it.

    In a fork, a name that the fork has not written yet inherits from the artifact that it hides.
    """
    for home in [layer.partition for layer in reversed(access.layers)] or [access.home]:
        if stream := batch.lookup(artifact_name(home, name)):
            return access.require(batch.streams, stream, "artifact").envelope
    return None


def _session_of_run(batch: Batch, access: Access) -> str:
    started = batch.streams.event(access.origin.cause, 1) if access.origin.cause else None
    return started.envelope.facts.session if started and isinstance(started.envelope.facts, RunStarted) else ""
