"""Notes into records: check them all, then write in bounded batches those that are not there yet."""

import hashlib

from msgspec.structs import replace

from mnemolog.api.generated.memory import Memory
from mnemolog.domain import limits, records
from mnemolog.domain.access import Access
from mnemolog.domain.batch import Batch
from mnemolog.domain.bodies import body_of
from mnemolog.domain.errors import Invalid
from mnemolog.domain.governance import proposals
from mnemolog.domain.secrets import Screen
from mnemolog.domain.values import check_name, encode
from mnemolog.engine import arguments
from mnemolog.engine.handle import Handle
from mnemolog.engine.local_transport import local_handle
from mnemolog.engine.runs import run_labels
from mnemolog.formats.foreign.notes import Note, located
from mnemolog.replay.loop import Progress

_BATCH_RECORDS = 50


class RecordImport:
    def __init__(self, memory: Memory, format: str) -> None:
        self._memory = memory
        self._format = format
        self._handles: dict[str | None, Handle] = {}
        self._screens: dict[str | None, Screen | None] = {}
        self._changes: dict[str | None, dict[str | None, records.Change]] = {}
        self.total = self.without_user = 0

    def check(self, note: Note) -> None:
        with located(note.place):
            user = self._admit(note.user)
            change = self._change(note, self._screens[user])
            earlier = self._changes.setdefault(user, {}).setdefault(change.key, change)
            if earlier.text != change.text:
                raise Invalid(f"the id {note.id!r} came earlier with other text. Keep one of the two.")
        self.total += 1
        self.without_user += user is None

    def store(self, progress: Progress) -> int:
        """Gives the number of records written."""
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
        handle = local_handle(self._memory.transport)
        if not isinstance(handle, Handle):
            raise Invalid("records can't be imported through a server. Run the import on the server's own store.")
        own = handle.address.user
        user = own if named is None else check_name(named, "user")
        if own is not None and user != own:
            raise Invalid(f"the memory is for user {user!r}, but the import is for {own!r}. Leave the user out.")
        if user not in self._handles:
            if user != own:  # the importer stays the actor: the users named in a file did not do this
                handle = Handle(handle.engine, replace(handle.address, user=user, on_behalf=True, all_users=False))
            secrets = handle.under("import").admitted().rules.secrets
            self._handles[user] = handle
            self._screens[user] = None if secrets == "allow" else Screen(secrets, "The memory")
        return user

    def _change(self, note: Note, screen: Screen | None) -> records.Change:
        metadata = {**note.metadata, "source": {"format": self._format, "id": note.id}}
        text, triple = arguments.record_text(note.text), note.triple
        if screen:  # now, so that a refusal stores nothing, and a second import finds the same text
            text, metadata, triple = screen.value([text, metadata, triple and list(triple)])
        name = note.id if note.file is None else f"{note.file}#{hashlib.sha256(text.encode()).hexdigest()[:16]}"
        change = arguments.change(
            text=text, key=f"{self._format}:{name}", valid_from=note.valid_from, valid_until=note.valid_until,
            metadata=metadata, triple=triple,
        )  # fmt: skip
        encode(records.RecordBody(text, change.key, metadata, change.triple or None), "The memory", limits.RECORD_BYTES)
        return change


def _write(handle: Handle, changes: list[records.Change]) -> int:
    written, run = 0, run_labels.calling_run(handle)

    def command(batch: Batch, access: Access) -> None:
        nonlocal written
        written = 0
        # An import is no step, but erasure must still know which run made it.
        access = replace(access, origin=replace(access.origin, cause=run))
        for change in changes:
            if write := _plan(batch, access, change):
                proposals.submit(batch, access, write)
                written += 1

    handle.under("remember").write(command)
    return written


def _plan(batch: Batch, access: Access, change: records.Change) -> records.Write | None:
    """Nothing if the record ever said this, or has been retired: an import must not undo what was done here since."""
    stream = batch.lookup(records.key_name(access.partition_for(access.default_scope), change.key or ""))
    if not stream:
        return records.plan_remember(batch, access, change)
    access.require(batch.streams, stream, "record")
    events = list(batch.streams.read(stream, after=0, limit=batch.version(stream)))
    if not isinstance(events[-1].envelope.facts, records.RecordWritten):
        return None
    same = [event for event in events if getattr(body_of(event), "text", None) == change.text]
    if not same:
        return records.plan_remember(batch, access, change)
    ends = {getattr(event.envelope.facts, "valid_until", None) for event in same}
    if change.valid_until is None or change.valid_until in ends or same[-1] is not events[-1]:
        return None
    return records.plan_revise(batch, access, stream, replace(change, text=None))  # the source has ended it since
