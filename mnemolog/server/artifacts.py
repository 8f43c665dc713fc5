"""Routes whose content is streamed: artifacts, evidence and imports."""

import asyncio
import hashlib
import json
import re
import shutil
import tempfile
from collections.abc import AsyncIterator, Iterator, Mapping
from contextlib import ExitStack, asynccontextmanager
from pathlib import Path
from typing import IO, Any
from urllib.parse import quote

import msgspec
from litestar import Response, post
from litestar.exceptions import InternalServerException
from litestar.response import Stream

from mnemolog.api.generated.memory import Memory
from mnemolog.client import transfers
from mnemolog.client.routes import given_in
from mnemolog.client.transfers import ImportLine
from mnemolog.domain import limits
from mnemolog.domain.errors import Invalid, Unavailable
from mnemolog.domain.operations import Operation
from mnemolog.domain.results import Artifact, Imported
from mnemolog.domain.values import check_choice
from mnemolog.engine.local_transport import local_handle
from mnemolog.engine.shared_shapes import message_from_sent
from mnemolog.infrastructure.byte_streams import CHUNK_BYTES
from mnemolog.operations.artifacts.contents import TextStream
from mnemolog.operations.artifacts.versions import open_verified
from mnemolog.server import requests
from mnemolog.server import streamed_operations as operations
from mnemolog.server.gateway import AnyRequest, Gateway, json_response
from mnemolog.server.streamed_operations import Download, EvidenceWanted, Upload

UPLOAD_BYTES = 16 * 2**30
_LINE_BYTES = 2 * limits.MESSAGE_BYTES
_UNDECODABLE = (msgspec.DecodeError, UnicodeError, RecursionError, OverflowError)


def routes(gateway: Gateway) -> list[Any]:
    async def put(request: AnyRequest) -> Response[bytes]:
        async with _received(gateway, request, "artifact") as spool:
            stored = await gateway.call(request, lambda memory: _put(memory, _upload(request, spool), spool))
        return json_response(transfers.Uploaded(stored))

    async def read(request: AnyRequest) -> Stream:
        wanted = await gateway.body(request, Download)
        return await gateway.call(request, lambda memory: _artifact(memory, wanted))

    async def evidence(request: AnyRequest) -> Stream:
        wanted = await gateway.body(request, EvidenceWanted)
        return await gateway.call(request, lambda memory: _evidence(memory, wanted))

    async def import_stream(request: AnyRequest) -> Response[bytes]:
        async with _received(gateway, request, "import") as spool:
            done = await gateway.call(request, lambda memory: _import(memory, spool, request.query_params))
        return json_response(transfers.ImportDone(done))

    large: dict[str, Any] = {"request_max_body_size": None, "status_code": 200}
    return [
        post(transfers.PUT, name="artifacts.put", opt={"openapi": operations.PUT}, **large)(put),
        post(transfers.READ, name="artifacts.read", opt={"openapi": operations.READ}, status_code=200)(read),
        post(transfers.EVIDENCE, name="memory.evidence", opt={"openapi": operations.EVIDENCE}, status_code=200)(
            evidence
        ),
        post(transfers.IMPORT, name="memory.import_stream", opt={"openapi": operations.IMPORT}, **large)(import_stream),
    ]


@asynccontextmanager
async def _received(gateway: Gateway, request: AnyRequest, operation: Operation) -> AsyncIterator[IO[bytes]]:
    """The body, in a file with no name, so that a slow sender holds no worker. A stranger's is never read."""
    await gateway.call(request, lambda memory: local_handle(memory.transport).under(operation).admitted())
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
        except InternalServerException:  # Litestar's word for a caller who hung up
            raise Invalid("The connection closed before the upload was complete.") from None
        except OSError as error:
            raise Unavailable(f"The upload can't be kept ({error.strerror}). Check the server's disk.") from error
        yield spool


def _enforce(size: int) -> None:
    limits.enforce("The upload", size, UPLOAD_BYTES, "bytes", "Split it.")


def _upload(request: AnyRequest, spool: IO[bytes]) -> Any:
    """A description too long for a URL stands before the content."""
    query = request.query_params
    given: dict[str, Any] = {name: query[name] for name in operations.UPLOAD_QUERY if name in query}
    size = query.get("options_bytes", "0")
    if not re.fullmatch("[0-9]{1,8}", size):
        raise Invalid("options_bytes must be the size of the JSON object that the body starts with.")
    limits.enforce("The description", int(size), limits.MESSAGE_BYTES, "bytes", "Use less metadata.")
    try:
        head = msgspec.json.decode(spool.read(int(size)), type=dict[str, Any]) if int(size) else {}
        upload = msgspec.convert(given | head, Upload)
    except _UNDECODABLE as error:
        raise Invalid(f"The artifact's description can't be used: {error}.") from None
    upload.idempotency_key = requests.idempotency_key(request, upload.idempotency_key)
    return upload


def _put(memory: Memory, upload: Any, spool: IO[bytes]) -> Artifact:
    options = given_in(upload)
    return memory.artifacts.put(content=TextStream(spool) if options.pop("is_text", False) else spool, **options)


def _artifact(memory: Memory, wanted: Any) -> Stream:
    found = memory.artifacts.get(**given_in(wanted))
    return _attachment(open_verified(local_handle(memory.transport), found), found.name, found.size, found.sha256, {})


def _evidence(memory: Memory, wanted: Any) -> Stream:
    with ExitStack() as on_failure, tempfile.TemporaryDirectory(prefix="mnemolog-") as folder:
        made = memory.evidence(path := Path(folder, "evidence.jsonl"), **given_in(wanted))
        # The response outlives the folder, and Windows can't remove a folder that holds an open file.
        file = on_failure.enter_context(tempfile.TemporaryFile())
        with path.open("rb") as whole:
            sha256, size = hashlib.file_digest(whole, "sha256").hexdigest(), path.stat().st_size
            whole.seek(0)
            shutil.copyfileobj(whole, file)
        file.seek(0)
        on_failure.pop_all()
    return _attachment(
        file, path.name, size, sha256, {transfers.EVIDENCE_HEADER: json.dumps(msgspec.to_builtins(made))}
    )


def _attachment(file: IO[bytes], name: str, size: int, sha256: str, more: dict[str, str]) -> Stream:
    """Never the stored media type: a browser must not run an uploaded page on the console's origin."""
    last = re.split(r"[/\\]", name)[-1][-150:].lstrip(".") or "artifact"
    plain, full = re.sub(r"[^A-Za-z0-9._-]", "_", last), "".join(c if c.isprintable() else "_" for c in last)
    headers = {
        "content-disposition": f"attachment; filename=\"{plain}\"; filename*=UTF-8''{quote(full, safe='')}",
        "content-length": str(size),
        "content-security-policy": "sandbox; default-src 'none'",
        "x-content-type-options": "nosniff",
        "cache-control": "no-store",
        transfers.SIZE_HEADER: str(size),
        transfers.SHA256_HEADER: sha256,
    }
    return Stream(_chunks(file), headers=headers | more, media_type="application/octet-stream", status_code=200)


async def _chunks(file: IO[bytes]) -> AsyncIterator[bytes]:
    with file:
        while chunk := await asyncio.to_thread(file.read, CHUNK_BYTES):
            yield chunk


def _import(memory: Memory, spool: IO[bytes], query: Mapping[str, Any]) -> Imported:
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
                line = msgspec.json.decode(text.removeprefix(b"\xef\xbb\xbf"), type=ImportLine)
                where, message = line.where or where, message_from_sent(line.message)
            except (*_UNDECODABLE, Invalid) as error:
                raise Invalid(f"{where}: {str(error).rstrip('.')}. Nothing was imported.") from None
            yield message

    return memory.import_messages(messages(), user_field=query.get("user_field"), shared=shared, locate=lambda: where)
