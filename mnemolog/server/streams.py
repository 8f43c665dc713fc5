"""Routes whose content is streamed: artifacts, evidence and imports."""

import asyncio
import hashlib
import json
import re
import shutil
import tempfile
from collections.abc import AsyncIterator, Iterator, Mapping
from contextlib import ExitStack, asynccontextmanager
from functools import partial
from pathlib import Path
from typing import IO, Any
from urllib.parse import quote

import msgspec
from litestar import Response
from litestar.exceptions import InternalServerException
from litestar.response import Stream

from mnemolog.api.generated.memory import Memory
from mnemolog.client import transfers
from mnemolog.client.routes import given_in, request_type
from mnemolog.domain import limits
from mnemolog.domain.errors import Invalid, Unavailable
from mnemolog.domain.results import Artifact, Imported
from mnemolog.domain.values import check_choice
from mnemolog.engine.docstrings import docstring_of
from mnemolog.engine.local_transport import LocalTransport
from mnemolog.engine.operation import Operation
from mnemolog.engine.shared_shapes import message_from_sent
from mnemolog.engine.table import OPERATIONS
from mnemolog.infrastructure.byte_streams import CHUNK_BYTES
from mnemolog.operations.artifacts.contents import TextStream
from mnemolog.operations.artifacts.versions import open_verified
from mnemolog.server import openapi, requests
from mnemolog.server.gateway import Gateway
from mnemolog.server.requests import UNDECODABLE, AnyRequest
from mnemolog.server.responses import json_response

UPLOAD_BYTES = 16 * 2**30
_LINE_BYTES = 2 * limits.MESSAGE_BYTES
_PUT, _READ = OPERATIONS["artifacts.put"], OPERATIONS["artifacts.read"]
_EVIDENCE, _IMPORT = OPERATIONS["memory.evidence"], OPERATIONS["memory.import_messages"]
_UPLOAD = request_type(_PUT, "Upload", without=["content"])
_DOWNLOAD = request_type(_READ, "Download")
_EVIDENCE_WANTED = request_type(_EVIDENCE, "EvidenceWanted", without=["path"])
_UPLOAD_QUERY = ("name", "media_type", "session", "classification", "trust", "idempotency_key")
"""The parameters that are short enough for a URL."""
_OWN_HELP = {"options_bytes": "The size of the JSON object that the body starts with, if it starts with one."}


def routes(gateway: Gateway) -> list[Any]:
    async def put(request: AnyRequest) -> Response[bytes]:
        """The body is the content, and `name` goes in the query. Or the body starts with a JSON object of
        `options_bytes` bytes, which can also hold `purposes`, `subjects`, `sources`, `metadata` and `is_text`. With
        `is_text`, the content is UTF-8, and is indexed and checked for secrets whatever its media type."""
        async with _received(gateway, request, _PUT) as spool:
            return json_response(transfers.Uploaded(await gateway.call(request, partial(_put, request, spool))))

    async def read(request: AnyRequest) -> Stream:
        """The header `mnemolog-sha256` holds the content's hash."""
        return await gateway.call(request, partial(_artifact, given_in(await gateway.body(request, _DOWNLOAD))))

    async def evidence(request: AnyRequest) -> Stream:
        """The response is the file. The header `mnemolog-evidence` says what it holds, in JSON."""
        return await gateway.call(request, partial(_evidence, given_in(await gateway.body(request, _EVIDENCE_WANTED))))

    async def import_stream(request: AnyRequest) -> Response[bytes]:
        """Each line of the body is `{"message": {...}}`, perhaps with a `where` that errors will name."""
        async with _received(gateway, request, _IMPORT) as spool:
            done = await gateway.call(request, partial(_import, spool, request.query_params))
        return json_response(transfers.ImportDone(done))

    put_query = {name: {"type": "string"} for name in _UPLOAD_QUERY} | {
        "options_bytes": {"type": "integer", "minimum": 0}
    }
    import_query = {"user_field": {"type": "string"}, "shared": {"type": "boolean"}}
    return [
        _route(transfers.PUT, put, _PUT, bytes, transfers.Uploaded, put_query),
        _route(transfers.READ, read, _READ, _DOWNLOAD, bytes, {}),
        _route(transfers.EVIDENCE, evidence, _EVIDENCE, _EVIDENCE_WANTED, bytes, {}),
        _route(transfers.IMPORT, import_stream, _IMPORT, bytes, transfers.ImportDone, import_query),
    ]


def _route(
    path: str, handler: Any, operation: Operation[..., Any], takes: type, gives: type, query: Mapping[str, object]
) -> Any:
    """The operation's docstring describes the route, and the handler's adds what is special to HTTP."""
    parameters = [
        {"name": name, "in": "query", "schema": schema, "description": (operation.help | _OWN_HELP)[name]}
        for name, schema in query.items()
    ]
    text = f"{operation.description}\n\n{docstring_of(handler).summary}"
    described = openapi.described(text, takes, gives, parameters)
    described["requestBody"]["required"] = takes is not bytes
    own_limit = {"request_max_body_size": None} if takes is bytes else {}
    return openapi.post_route(path, handler, described, **own_limit)


@asynccontextmanager
async def _received(gateway: Gateway, request: AnyRequest, operation: Operation[..., Any]) -> AsyncIterator[IO[bytes]]:
    """Receive the body into a temporary file, so that a slow sender holds no worker thread.

    None of it is read unless the token allows the operation.
    """
    await gateway.call(request, lambda transport: transport.handle.under(operation.action).admitted())
    _enforce(requests.announced_bytes(request) or 0)
    size = 0
    with tempfile.SpooledTemporaryFile(CHUNK_BYTES, dir=str(gateway.store.path)) as spool:
        try:
            async for chunk in request.stream():
                _enforce(size := size + len(chunk))
                if size <= CHUNK_BYTES:
                    spool.write(chunk)
                else:
                    await asyncio.to_thread(spool.write, chunk)
            spool.seek(0)
        except InternalServerException:  # Litestar raises this when the caller hangs up
            raise Invalid("The connection closed before the upload was complete.") from None
        except OSError as error:
            raise Unavailable(f"The upload can't be kept ({error.strerror}). Check the server's disk.") from error
        yield spool


def _enforce(size: int) -> None:
    limits.enforce("The upload", size, UPLOAD_BYTES, "bytes", "Split it.")


def _put(request: AnyRequest, spool: IO[bytes], transport: LocalTransport) -> Artifact:
    """Options that are too long for a URL come before the content."""
    query = request.query_params
    given: dict[str, Any] = {name: query[name] for name in _UPLOAD_QUERY if name in query}
    size = query.get("options_bytes", "0")
    if not re.fullmatch("[0-9]{1,8}", size):
        raise Invalid("options_bytes must be the size of the JSON object that the body starts with.")
    limits.enforce("The description", int(size), limits.MESSAGE_BYTES, "bytes", "Use less metadata.")
    try:
        head = msgspec.json.decode(spool.read(int(size)), type=dict[str, Any]) if int(size) else {}
        is_text = msgspec.convert(head.pop("is_text", False), bool)
        options = given_in(msgspec.convert(given | head, _UPLOAD))
    except UNDECODABLE as error:
        raise Invalid(f"The artifact's description can't be used: {error}.") from None
    options["idempotency_key"] = requests.idempotency_key(request, options.get("idempotency_key"))
    return Memory(transport).artifacts.put(content=TextStream(spool) if is_text else spool, **options)


def _artifact(wanted: dict[str, Any], transport: LocalTransport) -> Stream:
    found = Memory(transport).artifacts.get(**wanted)
    return _attachment(open_verified(transport.handle, found), found.name, found.size, found.sha256, {})


def _evidence(wanted: dict[str, Any], transport: LocalTransport) -> Stream:
    with ExitStack() as on_failure, tempfile.TemporaryDirectory(prefix="mnemolog-") as folder:
        made = Memory(transport).evidence(path := Path(folder, "evidence.jsonl"), **wanted)
        # The response outlives the folder, and Windows can't remove a folder that holds an open file.
        file = on_failure.enter_context(tempfile.TemporaryFile())
        with path.open("rb") as whole:
            sha256, size = hashlib.file_digest(whole, "sha256").hexdigest(), path.stat().st_size
            whole.seek(0)
            shutil.copyfileobj(whole, file)
        file.seek(0)
        on_failure.pop_all()
    header = {transfers.EVIDENCE_HEADER: json.dumps(msgspec.to_builtins(made))}
    return _attachment(file, path.name, size, sha256, header)


def _attachment(file: IO[bytes], name: str, size: int, sha256: str, more: dict[str, str]) -> Stream:
    """The stored media type is never sent, because a browser must not run an uploaded page on the console's origin."""
    last = re.split(r"[/\\]", name)[-1][-150:].lstrip(".") or "artifact"
    plain, full = re.sub(r"[^A-Za-z0-9._-]", "_", last), "".join(c if c.isprintable() else "_" for c in last)
    headers = {
        "content-disposition": f"attachment; filename=\"{plain}\"; filename*=UTF-8''{quote(full, safe='')}",
        "content-length": str(size),
        "content-security-policy": "sandbox; default-src 'none'",
        transfers.SIZE_HEADER: str(size),
        transfers.SHA256_HEADER: sha256,
    }
    return Stream(_chunks(file), headers=headers | more, media_type="application/octet-stream", status_code=200)


async def _chunks(file: IO[bytes]) -> AsyncIterator[bytes]:
    with file:
        while chunk := await asyncio.to_thread(file.read, CHUNK_BYTES):
            yield chunk


def _import(spool: IO[bytes], query: Mapping[str, Any], transport: LocalTransport) -> Imported:
    shared = check_choice(query.get("shared", "false"), "shared", ("true", "false")) == "true"
    where = ""

    def messages() -> Iterator[dict[str, Any]]:
        nonlocal where
        for number, text in enumerate(iter(lambda: spool.readline(_LINE_BYTES + 1), b""), 1):
            where = f"Message {number}"
            limits.enforce(where, len(text), _LINE_BYTES, "bytes", "Split it. Nothing was imported.")
            if not text.strip():
                continue
            try:
                line = msgspec.json.decode(text.removeprefix(b"\xef\xbb\xbf"), type=transfers.ImportLine)
                where, message = line.where or where, message_from_sent(line.message)
            except (*UNDECODABLE, Invalid) as error:
                raise Invalid(f"{where}: {str(error).rstrip('.')}. Nothing was imported.") from None
            yield message

    user_field = query.get("user_field")
    return Memory(transport).import_messages(messages(), user_field=user_field, shared=shared, locate=lambda: where)
