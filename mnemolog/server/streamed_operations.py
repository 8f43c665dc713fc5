"""How OpenAPI describes the routes whose content is streamed."""

from typing import Any

from msgspec import defstruct

from mnemolog.client import transfers
from mnemolog.client.routes import request_type
from mnemolog.engine.table import OPERATIONS

Upload: Any = defstruct(
    "Upload",
    [("is_text", bool, False)],
    bases=(request_type(OPERATIONS["artifacts.put"], "Put", ["content"]),),
    kw_only=True,
)
Download: Any = request_type(OPERATIONS["artifacts.read"], "Download")
EvidenceWanted: Any = request_type(OPERATIONS["memory.evidence"], "EvidenceWanted", ["path"])

UPLOAD_QUERY = ("name", "media_type", "session", "classification", "trust", "idempotency_key")
_BYTES = {"application/octet-stream": {"schema": {"type": "string", "format": "binary"}}}


def _json(shape: type) -> dict[str, Any]:
    return {"application/json": {"schema": shape}}


def _operation(name: str, summary: str, takes: object, gives: object, **more: object) -> dict[str, Any]:
    return {
        "operationId": name.replace(".", "_"),
        "tags": [name.partition(".")[0]],
        "summary": summary,
        "requestBody": {"required": takes is not _BYTES, "content": takes},
        "responses": {"200": {"description": "Done.", "content": gives}},
        **more,
    }


PUT = _operation(
    "artifacts.put", "Store the body as a name's next version.", _BYTES, _json(transfers.Uploaded),
    description="Give `name` in the query. Or start the body with a JSON object of `options_bytes` bytes, which can "
    "hold these parameters and also `purposes`, `subjects`, `sources`, `metadata` and `is_text`.",
    parameters=[
        *({"name": name, "in": "query", "schema": {"type": "string"}} for name in UPLOAD_QUERY),
        {"name": "options_bytes", "in": "query", "schema": {"type": "integer", "minimum": 0}},
    ],
)  # fmt: skip
READ = _operation(
    "artifacts.read", "An artifact's content, by name or id.", _json(Download), _BYTES,
    description=f"The header `{transfers.SHA256_HEADER}` holds its hash.",
)  # fmt: skip
EVIDENCE = _operation(
    "memory.evidence", "An evidence bundle for a run, a user or a period.", _json(EvidenceWanted), _BYTES,
    description=f"The header `{transfers.EVIDENCE_HEADER}` says what it holds, in JSON.",
)  # fmt: skip
IMPORT = _operation(
    "memory.import_stream",
    "Import any number of messages.",
    _BYTES,
    _json(transfers.ImportDone),
    description='Each line of the body is `{"message": {...}}`, perhaps with a `where` that errors will name. '
    "`user_field` and `shared` are as in `import_messages`.",
    parameters=[
        {"name": "user_field", "in": "query", "schema": {"type": "string"}},
        {"name": "shared", "in": "query", "schema": {"type": "boolean"}},
    ],
)
