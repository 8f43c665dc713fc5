"""Imports another system's records. All are checked first, and then the new ones are written in bounded batches."""

import hashlib
from collections.abc import Callable
from datetime import datetime
from typing import Any

from msgspec import Struct
from msgspec.structs import replace

from mnemolog.domain import limits
from mnemolog.domain.access import Access
from mnemolog.domain.batch import Batch
from mnemolog.domain.errors import Invalid
from mnemolog.domain.governance import proposals
from mnemolog.domain.imported_records import plan_import
from mnemolog.domain.record_events import Change, RecordBody
from mnemolog.domain.secrets import Screen
from mnemolog.domain.values import check_name, encode
from mnemolog.engine import arguments
from mnemolog.engine.handle import Handle
from mnemolog.engine.runs import run_labels
from mnemolog.operations.records.versions import remember
from mnemolog.operations.sessions.message_import import import_messages
from mnemolog.replay.loop import Progress

_BATCH_RECORDS = 50


class ForeignRecord(Struct, frozen=True):
    """A record of another system, as its reader found it."""

    place: str
    """Where it is in the export, for error messages."""
    id: str
    """Its id in the source. A later import finds the record again by this, unless `file` is set."""
    text: str
    user: str | None = None
    valid_from: datetime | None = None
    valid_until: datetime | None = None
    metadata: dict[str, Any] = {}
    triple: tuple[str, str, str] | None = None
    file: str | None = None
    """The file of an entry that has no lasting id. Such an entry is known by its file and its text."""
    origin: tuple[dict[str, Any], ...] = ()
    """The source's objects that it came from. A field of one of them may name its user."""


class RecordImport:
    """`importer` is called only once there is a record, because an export of messages alone works through a server."""

    def __init__(self, importer: Callable[[], Handle], format: str) -> None:
        self._importer = importer
        self._format = format
        self._handles: dict[str | None, Handle] = {}
        self._screens: dict[str | None, Screen | None] = {}
        self._changes: dict[str | None, dict[str | None, Change]] = {}
        self.total = self.without_user = 0

    def check(self, record: ForeignRecord) -> None:
        user = self._admit(record.user)
        change = self._change(record, self._screens[user])
        earlier = self._changes.setdefault(user, {}).setdefault(change.key, change)
        if earlier.text != change.text:
            raise Invalid(f"the id {record.id!r} came earlier with other text. Keep one of the two.")
        self.total += 1
        self.without_user += user is None

    def store(self, progress: Progress) -> int:
        """Write the records that have been checked, and return how many were new or changed."""
        stored = done = 0
        total = sum(map(len, self._changes.values()))
        for user, by_key in self._changes.items():
            changes = list(by_key.values())
            for start in range(0, len(changes), _BATCH_RECORDS):
                some = changes[start : start + _BATCH_RECORDS]
                stored += _write(self._handles[user], some)
                done += len(some)
                progress("Importing", done, total)
        return stored

    def _admit(self, named: str | None) -> str | None:
        handle = self._importer().under(import_messages.action)
        own = handle.address.user
        user = own if named is None else check_name(named, "user")
        if own is not None and user != own:
            raise Invalid(f"the memory is for user {user!r}, but the import is for {own!r}. Leave the user out.")
        if user not in self._handles:
            if user != own:  # the importer stays the actor: the users named in a file did not do this
                handle = handle.for_scope(replace(handle.address, user=user, on_behalf=True, all_users=False))
            secrets = handle.admitted().rules.secrets
            self._handles[user] = handle
            self._screens[user] = None if secrets == "allow" else Screen(secrets, "The memory")
        return user

    def _change(self, record: ForeignRecord, screen: Screen | None) -> Change:
        metadata = {**record.metadata, "source": {"format": self._format, "id": record.id}}
        text, triple = arguments.record_text(record.text), record.triple
        if screen:  # screening first means that a refusal stores nothing, and a second import finds the same text
            text, metadata, triple = screen.value([text, metadata, triple and list(triple)])
        name = record.id if record.file is None else f"{record.file}#{hashlib.sha256(text.encode()).hexdigest()[:16]}"
        change = arguments.change(
            text=text,
            key=f"{self._format}:{name}",
            valid_from=record.valid_from,
            valid_until=record.valid_until,
            metadata=metadata,
            triple=triple,
        )
        encode(RecordBody(text, change.key, metadata, change.triple or None), "The memory", limits.RECORD_BYTES)
        return change


def _write(handle: Handle, changes: list[Change]) -> int:
    written, run = 0, run_labels.calling_run(handle)

    def command(batch: Batch, access: Access) -> None:
        nonlocal written
        written = 0
        # An import is no step, but erasure must still know which run made it.
        access = replace(access, origin=replace(access.origin, cause=run))
        for change in changes:
            if write := plan_import(batch, access, change):
                proposals.submit(batch, access, write)
                written += 1

    handle.under(remember.action).write(command)
    return written
