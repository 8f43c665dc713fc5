"""Importing any number of messages: check them all, find what is already there, then commit in bounded batches."""

import tempfile
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager
from typing import IO, Any

import msgspec
from msgspec import Struct
from msgspec.structs import replace

from mnemolog.domain import access as gate
from mnemolog.domain import imports, sessions
from mnemolog.domain.access import Refusal
from mnemolog.domain.batch import Batch
from mnemolog.domain.errors import Conflict, Denied, Error, Invalid, Unavailable
from mnemolog.domain.governance import guard
from mnemolog.domain.governance.control import Secrets
from mnemolog.domain.ids import new_id
from mnemolog.domain.messages import NewMessage, as_fields, new_message
from mnemolog.domain.names import Address
from mnemolog.domain.owners import Owners
from mnemolog.domain.results import Imported
from mnemolog.domain.values import check_name
from mnemolog.engine.handle import Handle
from mnemolog.engine.runs import run_labels
from mnemolog.engine.shared_shapes import MESSAGES
from mnemolog.engine.table import operation
from mnemolog.replay.loop import Progress, quiet

_BATCH_MESSAGES = 5000
_BATCH_BYTES = 8 * 2**20

Stretch = tuple[int, list[NewMessage]]  # the number of a target, and consecutive messages for it
_decode_stretches = msgspec.msgpack.Decoder(list[Stretch]).decode


class _Target(Struct, gc=False):
    """A session that the input writes to."""

    user: str | None
    session: str
    stream: str
    version: int  # how far its stream has been taken into account


class Import:
    def __init__(self, handle: Handle, progress: Progress, secrets: Secrets, owners: Owners) -> None:
        self._owners = owners
        self._secrets = secrets
        self._handle = handle
        self._progress = progress
        self._id = new_id()
        self._targets: list[_Target] = []
        self._numbers: dict[tuple[Any, Any], int] = {}
        self._homes: dict[str | None, str] = {}
        self._lines: dict[int, list[imports.Line]] = {}  # only for sessions that exist already
        self._total = 0
        self._run_labels = run_labels.for_write(handle, "import")
        self._run = run_labels.calling_run(handle)

    def run(self, rows: Iterable[Any], locate: Callable[[], str] | None) -> Imported:
        if isinstance(rows, Mapping | str | bytes) or not isinstance(rows, Iterable):
            raise Invalid("import_messages() takes a list of messages. For a file, use `mnemolog import`.")
        # What was checked is what is stored, even if the source changes or can be read only once. The file has no name.
        with _disk(), tempfile.TemporaryFile(dir=self._handle.engine.folder) as spool:
            try:
                self._check(rows, locate, spool)
                with self._handle.log.current():
                    stale = {number: self._already_stored(number) for number in list(self._lines)}
                duplicates = sum(map(sum, stale.values()))
                if duplicates < self._total:
                    self._store(_fresh(spool, stale), duplicates)
            except Refusal as refusal:
                raise self._handle.refused(refusal) from None
        stored, users = self._total - duplicates, {target.user for target in self._targets} - {None}
        return Imported(self._id if stored else None, stored, duplicates, len(self._targets), len(users))

    def _check(self, rows: Iterable[Any], locate: Callable[[], str] | None, spool: IO[bytes]) -> None:
        stretches: list[Stretch] = []
        count = size = 0
        for row in rows:
            self._total += 1
            try:
                number, message = self._checked(row)
            except Error as error:
                where = locate() if locate else f"Message {self._total}"
                raise type(error)(f"{where}: {error} Nothing was imported.") from None
            if not stretches or stretches[-1][0] != number:
                stretches.append((number, []))
            stretches[-1][1].append(message)
            if number in self._lines:
                self._lines[number].append(imports.line_of(message.payload, message.at))
            count, size = count + 1, size + len(message.payload)
            if count == _BATCH_MESSAGES or size >= _BATCH_BYTES:
                _spool(spool, stretches)
                stretches, count, size = [], 0, 0
        _spool(spool, stretches)

    def _checked(self, row: object) -> tuple[int, NewMessage]:
        fields = as_fields(row)
        own = self._handle.address.user
        stated = check_name(fields.pop("user"), "user") if "user" in fields else None
        user = self._owners.user_of(stated, fields)
        self._owners.require_alike(user)
        if "session" not in fields:
            raise Invalid("The message has no 'session'.")
        key = (user, check_name(fields.pop("session"), "session"))
        if key not in self._numbers:
            if user is not None and own not in (None, check_name(user, "user")):
                raise Invalid(
                    f"The message is for user {user!r}, but the import is for {own!r}. Leave the user out, or give "
                    "--user-field none (in Python, user_field='none') if its user_id is not a user's name here."
                )
            # This can't span all the rows: the caller's iterator may itself read the store, and must find it current.
            with self._handle.log.current():
                self._numbers[key] = self._add_target(*key)
        message = new_message(fields)
        if message.receipt is not None:
            raise Invalid("An imported message can't cite a 'receipt'. Move that field into its metadata.")
        if self._secrets != "allow":
            # Screening here lets a refusal name its line and store nothing, and a second import find the same text.
            message = replace(message, payload=guard.screened_body(message.payload, self._secrets, "The message"))
        return self._numbers[key], message

    def _add_target(self, user: str | None, session: str) -> int:
        log = self._handle.log
        if user not in self._homes:
            self._homes[user] = gate.to_read(log, self._address(user), log.now(), log.clock()).home
        stream = log.lookup(sessions.session_name(self._homes[user], session)) if self._homes[user] else ""
        head = log.head(stream) if stream else None
        if head:
            self._lines[len(self._targets)] = []
        self._targets.append(_Target(user, session, stream, head.envelope.version if head else 0))
        return len(self._targets) - 1

    def _already_stored(self, number: int) -> list[bool]:
        log, target = self._handle.log, self._targets[number]
        stored = imports.already_stored(log, target.stream, target.version, self._lines.pop(number))
        head = log.head(target.stream)
        if not all(stored) and head and isinstance(head.envelope.facts, sessions.SessionEnded):
            raise Conflict(f"Session {target.session!r} has ended, and can't take new messages. Nothing was imported.")
        return stored

    def _store(self, batches: Iterator[list[Stretch]], duplicates: int) -> None:
        done, total = 0, self._total - duplicates
        for stretches in batches:
            before, done = done, done + sum(len(messages) for _, messages in stretches)

            def command(
                batch: Batch, stretches: list[Stretch] = stretches, first: bool = not before, last: bool = done == total
            ) -> None:
                access = gate.to_write(batch, self._handle.address, self._run)
                if first:
                    imports.start(batch, access, self._id, self._total, duplicates)
                self._append(batch, stretches)
                guard.check(batch, access)
                if last:
                    imports.finish(batch, access, self._id, total)

            self._handle.log.write(command)
            self._progress("Importing", done, total)

    def _append(self, batch: Batch, stretches: list[Stretch]) -> None:
        users = dict.fromkeys(self._targets[number].user for number, _ in stretches)
        accesses = {user: gate.to_write(batch, self._address(user), self._id) for user in users}
        if self._run_labels:
            inherited = self._run_labels(batch.streams)
            accesses = {user: replace(access, run_labels=inherited) for user, access in accesses.items()}
        for number, messages in stretches:
            target = self._targets[number]
            access = accesses[target.user]
            stream = sessions.ensure(batch, access, target.session)
            if batch.head(stream):
                imports.require_no_rival(batch, stream, target.version if stream == target.stream else 0, self._id)
            sessions.append(batch, access, target.session, messages, imported=True)
            target.stream, target.version = stream, batch.version(stream)

    def _address(self, user: str | None) -> Address:
        """The importer stays the actor: the users named in a file did not do this."""
        address = self._handle.address
        return replace(address, user=user, on_behalf=address.user is None, all_users=False)


@contextmanager
def _disk() -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise Unavailable(f"The import stopped ({error}). Check the disk, then run it again.") from error


def _spool(spool: IO[bytes], stretches: list[Stretch]) -> None:
    data = msgspec.msgpack.encode(stretches)
    spool.write(len(data).to_bytes(8) + data)


def _fresh(spool: IO[bytes], stale: dict[int, list[bool]]) -> Iterator[list[Stretch]]:
    """The spooled batches, without the lines that are already stored."""
    seen: Counter[int] = Counter()
    spool.seek(0)
    while size := int.from_bytes(spool.read(8)):
        stretches = []
        for number, messages in _decode_stretches(spool.read(size)):
            start, seen[number] = seen[number], seen[number] + len(messages)
            if number in stale:
                messages = [message for index, message in enumerate(messages, start) if not stale[number][index]]
            if messages:
                stretches.append((number, messages))
        if stretches:
            yield stretches


@operation(
    "memory.import_messages", "write", action="import", identify=lambda **arguments: None, shapes={"messages": MESSAGES}
)
def import_messages(
    handle: Handle,
    /,
    messages: Iterable[Mapping[str, Any]],
    *,
    user_field: str | None = None,
    shared: bool = False,
    locate: Callable[[], str] | None = None,
    progress: Progress = quiet,
    idempotency_key: str | None = None,
) -> Imported:
    """Store any number of messages, in any number of sessions.

    All are checked before the first is stored, and those that are already there are left out. So it is always safe to
    run an import again, with or without a key.

    Args:
        messages: Dicts with the same keys as the arguments of `Session.append`, a `session` and optionally a `user`.
            One with no `user` goes to the user in its `user_id`, or in its metadata's.
        user_field: The field that names each message's user, or `none` if no field does. It is needed when messages
            have another field that may name a user, such as `customer_id`.
        shared: Whether messages with no user, among others that have one, go to the whole project. Otherwise they are
            refused.
        locate: A function that says where the latest message came from, for errors.
        progress: A function that is told the task, how much of it is done, and its total.
        idempotency_key: It is accepted, as for every write, but an import is safe to repeat without one.

    Raises:
        Invalid: A message is malformed, or it is not clear whose it is. Nothing was stored.
    """
    if idempotency_key is not None:
        check_name(idempotency_key, "idempotency_key")
    if (access := handle.admitted()).layers:
        raise Denied("A fork can't import into memory that it shares. To let it, pass write_memory=True.")
    owners = Owners(handle.address.user, user_field, shared)
    return Import(handle, progress, access.rules.secrets, owners).run(messages, locate)
