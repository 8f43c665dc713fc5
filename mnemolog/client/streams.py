"""The client's side of the calls whose content is never held whole: artifacts, evidence and imports."""

import functools
import hashlib
import io
import tempfile
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import ExitStack, closing, contextmanager
from itertools import chain
from typing import IO, Any, BinaryIO, cast

import httpx2
import msgspec

from mnemolog.client import transfers
from mnemolog.client.arguments import body_of
from mnemolog.client.connection import Connection
from mnemolog.client.requests import key_or_new
from mnemolog.client.routes import hints_of
from mnemolog.domain.errors import Error, Invalid, Unavailable
from mnemolog.domain.owners import Owners
from mnemolog.domain.results import Artifact, Imported
from mnemolog.domain.values import check_metadata, check_name, encode
from mnemolog.engine.shared_shapes import message_to_sent
from mnemolog.engine.table import OPERATIONS
from mnemolog.infrastructure import byte_streams
from mnemolog.infrastructure.private_files import new_bundle
from mnemolog.replay.loop import Progress


def put(connection: Connection, /, content: object, **options: Any) -> Artifact:
    check_name(options["name"], "An artifact's name")
    given = body_of(OPERATIONS["artifacts.put"], options)
    check_metadata(given.get("metadata"))
    given |= {"idempotency_key": key_or_new(given.get("idempotency_key")), "is_text": isinstance(content, str)}
    head = encode(given, "The artifact's description")
    with ExitStack() as stack:
        chunks: Callable[[], Iterator[bytes]] = functools.partial(byte_streams.chunks_of, content)
        if not isinstance(content, byte_streams.IN_MEMORY):
            chunks = stack.enter_context(_spooled(chunks()))
        query = {"options_bytes": str(len(head))}
        sent = connection.post_bytes(transfers.PUT, lambda: chain([head], chunks()), transfers.Uploaded, query=query)
        return sent.result


def open_artifact(connection: Connection, /, **wanted: Any) -> BinaryIO:
    response = connection.download(transfers.READ, body_of(OPERATIONS["artifacts.open"], wanted))
    size, sha256 = _promised(connection, response)
    source = cast(BinaryIO, _Download(connection, response))
    return io.BufferedReader(byte_streams.CheckedReader(source, size, sha256, "The artifact that was downloaded"))


class _Download:
    """A response as a file. After a failure, every read fails, so that a cut download never looks complete."""

    def __init__(self, connection: Connection, response: httpx2.Response) -> None:
        self._connection, self._chunks, self._ready = connection, response.iter_bytes(), io.BytesIO()
        self._failure: Error | None = None
        self.close = response.close

    def read(self, size: int) -> bytes:
        if self._failure:
            raise self._failure
        try:
            with self._connection.reading():
                while not (data := self._ready.read(size)) and (chunk := next(self._chunks, None)) is not None:
                    self._ready = io.BytesIO(chunk)
        except Error as error:
            self._failure = error
            raise
        return data


def evidence(connection: Connection, /, path: object, **wanted: Any) -> Any:
    operation, digest = OPERATIONS["memory.evidence"], hashlib.sha256()
    given = body_of(operation, wanted)
    with (
        new_bundle(path) as file,
        closing(connection.download(transfers.EVIDENCE, given)) as response,
        connection.reading(),
    ):
        sha256 = _promised(connection, response)[1]
        for chunk in response.iter_bytes():
            digest.update(chunk)
            file.write(chunk)
        if digest.hexdigest() != sha256:
            raise Unavailable("The bundle was altered on its way from the server. Ask for it again.")
        return msgspec.json.decode(response.headers[transfers.EVIDENCE_HEADER], type=hints_of(operation)["return"])


def import_messages(
    connection: Connection,
    /,
    messages: Iterable[object],
    user_field: str | None,
    shared: bool,
    locate: Callable[[], str] | None,
    progress: Progress,
    idempotency_key: str | None,
) -> Imported:
    if idempotency_key is not None:
        check_name(idempotency_key, "idempotency_key")
    if isinstance(messages, Mapping | str | bytes) or not isinstance(messages, Iterable):
        raise Invalid("import_messages() takes a list of messages. For a file, use `mnemolog import`.")
    Owners(None, user_field, shared)  # checks the two options, which a query would turn into text
    query = {"shared": "true" if shared else "false", **({"user_field": user_field} if user_field else {})}
    with _spooled(_lines(messages, locate)) as chunks:
        done = connection.post_bytes(transfers.IMPORT, chunks, transfers.ImportDone, query=query).result
    if done.stored:
        progress("Importing", done.stored, done.stored)
    return done


def _lines(messages: Iterable[object], locate: Callable[[], str] | None) -> Iterator[bytes]:
    for number, message in enumerate(messages, 1):
        where = locate() if locate else None
        try:
            yield encode(transfers.ImportLine(message_to_sent(message), where), "The message", 2**62) + b"\n"
        except Error as error:
            raise type(error)(f"{where or f'Message {number}'}: {error} Nothing was imported.") from None


def _promised(connection: Connection, response: httpx2.Response) -> tuple[int, str]:
    try:
        return int(response.headers[transfers.SIZE_HEADER]), response.headers[transfers.SHA256_HEADER]
    except (KeyError, ValueError):
        response.close()
        raise Unavailable(f"{connection.url} sent a file without its size and hash. Check any proxy between.") from None


@contextmanager
def _spooled(chunks: Iterable[bytes]) -> Iterator[Callable[[], Iterator[bytes]]]:
    """A source may fail, change, or be readable only once, so all of it is copied before any is sent."""
    with tempfile.SpooledTemporaryFile(byte_streams.CHUNK_BYTES) as spool:
        for chunk in chunks:
            try:
                spool.write(chunk)
            except OSError as error:
                raise Unavailable(f"A temporary file can't be written ({error.strerror}). Check TMPDIR.") from error
        yield functools.partial(_from_the_start, spool)


def _from_the_start(spool: IO[bytes]) -> Iterator[bytes]:
    spool.seek(0)
    return byte_streams.chunks_of(spool)
