"""What the client and the server agree on for content that is streamed."""

from datetime import datetime
from typing import Annotated, Any

import msgspec
from msgspec import UNSET, Meta, Struct, UnsetType

from mnemolog.domain.labels import Classification, Trust
from mnemolog.domain.results import Artifact, Imported

PUT = "/v1/artifacts/put"
READ = "/v1/artifacts/read"
EVIDENCE = "/v1/memory/evidence"
IMPORT = "/v1/memory/import_stream"
SHA256_HEADER = "mnemolog-sha256"
SIZE_HEADER = "mnemolog-size"  # a proxy that compresses changes Content-Length
EVIDENCE_HEADER = "mnemolog-evidence"

_Time = Annotated[datetime, Meta(tz=True)]


class Upload(Struct, forbid_unknown_fields=True):
    name: str
    media_type: str | None = None
    session: str | UnsetType = UNSET
    classification: Classification | None = None
    purposes: list[str] | None = None
    trust: Trust | None = None
    subjects: list[str] | None = None
    sources: list[str] = []
    metadata: dict[str, Any] | None = None
    idempotency_key: str | None = None
    is_text: bool = False
    """The content is UTF-8 text, to be indexed and checked for secrets whatever its media type."""


class Uploaded(Struct):
    result: Artifact


class Download(Struct, forbid_unknown_fields=True):
    name: str
    version: int | None = None


class EvidenceWanted(Struct, forbid_unknown_fields=True):
    tenant: str | UnsetType = UNSET
    project: str | UnsetType = UNSET
    user: str | UnsetType = UNSET
    run: str | UnsetType = UNSET
    since: _Time | None = None
    until: _Time | None = None
    actor: str | UnsetType = UNSET


class ImportLine(Struct, forbid_unknown_fields=True, omit_defaults=True):
    message: dict[str, Any]
    where: str | None = None
    """Where it came from, for errors."""


class ImportDone(Struct):
    result: Imported


def keywords(request: Struct) -> dict[str, Any]:
    return {name: value for name, value in msgspec.structs.asdict(request).items() if value is not UNSET}
