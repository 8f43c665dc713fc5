"""What the client and the server agree on for content that is streamed."""

from typing import Any

from msgspec import Struct

from mnemolog.domain.results import Artifact, Imported

PUT = "/v1/artifacts/put"
READ = "/v1/artifacts/read"
EVIDENCE = "/v1/memory/evidence"
IMPORT = "/v1/memory/import_stream"
SHA256_HEADER = "mnemolog-sha256"
SIZE_HEADER = "mnemolog-size"  # a proxy that compresses changes Content-Length
EVIDENCE_HEADER = "mnemolog-evidence"


class Uploaded(Struct):
    result: Artifact


class ImportLine(Struct, forbid_unknown_fields=True, omit_defaults=True):
    message: dict[str, Any]
    where: str | None = None
    """Where the message came from, such as a file and a line. An error names it."""


class ImportDone(Struct):
    result: Imported
