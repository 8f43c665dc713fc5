"""A conversation's messages are a session, and its record is an entry whose version guards every change."""

import asyncio
from collections.abc import Callable, Sequence
from itertools import pairwise
from typing import Any
from uuid import uuid4

from pydantic import TypeAdapter
from pydantic_ai import conversation_store
from pydantic_ai.conversation_store import (
    ConversationConflict,
    ConversationDetails,
    ConversationEntry,
    ConversationRecord,
)

import mnemolog
from mnemolog.domain.limits import BATCH_MESSAGES
from mnemolog.integrations.pydantic_ai import messages
from mnemolog.integrations.tool_pairs import version_of

# Under _RECORDS: {"record", "sessions", "last"}, or None once deleted. Its own session comes first, and then those that
# it shares. "last" is the id of the newest message that a finished save put in its own session.
# A save with new messages first puts its value there under "next", with the id of its newest entry. It has happened
# once that entry is in the session, so a kill can't leave messages that belong to no conversation. "revisions" are the
# latest that were saved, by which a slow save learns that another has been built on it.
# Under _PLACES: {"session", "parent"} of an entry, so that a history can be followed past a message that is gone. The
# first release stored only the session's name there, and no "last".
# Under _PAUSED: the tool calls that a conversation waits on, which its record names in "paused". They repeat a message,
# and are kept apart so that they can be erased with it.
_PAUSED = ("pydantic-ai", "paused")
_RECORDS = ("pydantic-ai", "conversations")
_PLACES = ("pydantic-ai", "entries")
_RECORD = TypeAdapter(ConversationRecord)
_ATTEMPTS = 20
_REVISIONS = 20


class MissingEntry(mnemolog.NotFound, LookupError):
    """Pydantic AI takes a `LookupError` as its cue to check for a concurrent delete."""


class ConversationStore(conversation_store.ConversationStore):
    """Keeps Pydantic AI's conversations.

    `delete` retracts a conversation, and leaves only the messages that a fork shares. Only erasure destroys them.

    Args:
        memory: The handle whose sessions and entries hold the conversations.
    """

    def __init__(self, memory: mnemolog.Memory) -> None:
        self._memory = memory

    async def read_record(self, conversation_id: str) -> ConversationRecord | None:
        stored, _ = await self._stored(conversation_id)
        return await self._record_of(stored) if stored else None

    async def read_records(self, *, scope: str | None = None, limit: int | None = None) -> list[ConversationRecord]:
        records = [await self._record_of(stored) for stored in await self._all()]
        chosen = [record for record in records if scope is None or record.scope == scope]
        return sorted(chosen, key=lambda record: record.updated_at, reverse=True)[:limit]

    async def write_record(
        self,
        record: ConversationRecord,
        *,
        new_entries: Sequence[ConversationEntry] = (),
        expected_revision: str | None,
    ) -> None:
        """Save a conversation. A save that is killed leaves both its messages and its record, or neither."""
        name, fields = record.conversation_id, _fields(record)
        stored, version = await self._expect(name, expected_revision)
        shared = [] if stored else await self._shared_by(record)
        sessions = stored["sessions"] if stored else [f"{name[:200]}#{record.revision}", *shared]
        if not new_entries and record.head_id is not None and not await self._place(record.head_id):
            raise ConversationConflict(name)
        last, revisions = stored.get("last"), [*stored.get("revisions", ()), record.revision][-_REVISIONS:]
        value: dict[str, Any] = {"record": fields, "sessions": sessions, "last": last, "revisions": revisions}
        added: list[str] = []
        try:
            if waiting := fields["deferred_tool_requests"]:
                value |= {"record": fields | {"deferred_tool_requests": None}, "paused": uuid4().hex}
                await self._memory.entries.aput([*_PAUSED, value["paused"]], waiting)
            if new_entries:
                upcoming = {"next": {"value": value, "entry": new_entries[-1].id}}
                await self._commit(name, lambda now: now | upcoming, stored, version)
                added = await self._append(sessions[0], new_entries)
                await self._finish(name, value | {"last": added[-1]})
            else:
                await self._commit(name, lambda now: _with_details(value, now), stored, version)
        except (ConversationConflict, mnemolog.Invalid, mnemolog.LimitExceeded):
            await self._retract(sessions[0], added)
            await self._drop_paused(value)
            raise
        await self._drop_paused(stored)
        if added and last:
            # Any message in between is of a save that crashed, or that expects a revision which is now past.
            between = await self._memory.session(sessions[0]).amessages(after=last, before=added[0])
            await self._retract(sessions[0], [message.id for message in between])
        await self._confirm_fork(record, shared)

    async def _commit(
        self, name: str, change: Callable[[dict[str, Any]], dict[str, Any]], stored: dict[str, Any], version: int
    ) -> None:
        """Change what is stored, as long as its revision stays the same."""
        revision = stored["record"]["revision"] if stored else None
        for _ in range(_ATTEMPTS):
            if await self._swap(name, change(stored), version):
                return
            stored, version = await self._expect(name, revision)  # a new title leaves the revision as it was
        raise ConversationConflict(name)

    async def _finish(self, name: str, value: dict[str, Any]) -> None:
        """Complete a save whose messages are stored. It conflicts if another save was announced in its place."""
        found = await self._memory.entries.aget([*_RECORDS, name])
        raw, revision = (found.metadata["value"] or {}) if found else {}, value["record"]["revision"]
        if found and "next" in raw and raw["next"]["value"]["record"]["revision"] == revision:
            if await self._swap(name, _with_details(value, raw), found.version):
                return
            raw, _ = await self._stored(name)
        if revision not in raw.get("revisions", ()):
            raise ConversationConflict(name)

    async def write_details(
        self,
        conversation_id: str,
        details: ConversationDetails,
        *,
        expected_revision: str,
        expected: ConversationDetails | None = None,
    ) -> ConversationRecord:
        stored, version = await self._expect(conversation_id, expected_revision)
        fields = stored["record"] | details
        differs = any(stored["record"][key] != value for key, value in (expected or {}).items())
        record = _RECORD.validate_python(fields)
        if differs or not await self._swap(conversation_id, stored | {"record": _fields(record)}, version):
            raise ConversationConflict(conversation_id)
        return await self._record_of(stored | {"record": fields})

    async def delete_record(self, conversation_id: str, *, expected_revision: str) -> None:
        stored, version = await self._expect(conversation_id, expected_revision)
        if not await self._swap(conversation_id, None, version):
            raise ConversationConflict(conversation_id)
        await self._drop_paused(stored)
        others = await self._all()
        # A session whose own conversation is still there is that one's to look after.
        owned = {other["sessions"][0] for other in others}
        for name in (name for name in stored["sessions"] if name not in owned):
            session, forks = self._memory.session(name), [other for other in others if name in other["sessions"]]
            if forks and "last" not in stored:
                continue  # the first release's places don't say which entries a fork needs
            if forks:
                unused = await self._entries_outside([fork["record"] for fork in forks])
                await self._retract(
                    name, [m.id for m in await session.amessages() if m.metadata.get("entry") in unused]
                )
            elif await session.amessages(last=1):
                await session.aclear()

    async def read_entry(self, entry_id: str) -> ConversationEntry:
        if message := (await self._near(entry_id, await self._place(entry_id), 1)).get(entry_id):
            return messages.entry_of(message)
        raise MissingEntry(f"Entry {entry_id} was deleted or erased, or never stored.")

    async def read_history(self, head_id: str | None, *, limit: int | None = None) -> list[ConversationEntry]:
        """Load a history, oldest first. Messages that have been erased, or have aged out, are left out."""
        history: list[ConversationEntry] = []
        known: dict[str, mnemolog.Message] = {}
        read_whole: set[str] = set()
        while head_id is not None and (limit is None or len(history) < limit):
            place = None if head_id in known else await self._place(head_id)
            if place and place["session"] not in read_whole:
                known |= await self._near(head_id, place, limit)
                read_whole |= {place["session"]} if head_id not in known else set()
            if head_id in known:
                history.append(messages.entry_of(known[head_id]))
                head_id = history[-1].parent_id
            elif place and "parent" in place:
                head_id = place["parent"]
            elif place:
                head_id = await self._before_gap(place["session"], known[history[-1].id] if history else None)
            elif history or any(stored["record"]["head_id"] == head_id for stored in await self._all()):
                break  # retention has taken the entry and its place, and so all that is older too
            else:
                raise MissingEntry(f"Entry {head_id} was never stored, or its conversation has been erased.")
        return history[::-1]

    async def _before_gap(self, session: str, child: mnemolog.Message | None) -> str | None:
        """Find the parent of an erased entry of the first release, whose place doesn't name it.

        It is the entry before the last gap in the session, unless that one ends a branch that was left.
        """
        standing = await self._memory.session(session).amessages()
        ids = [message.id for message in standing]
        if child is not None and child.id in ids:
            pairs = pairwise(standing[: ids.index(child.id) + 1])
            standing = [one for one, other in pairs if version_of(other) != version_of(one) + 1]
        entry_id = standing[-1].metadata.get("entry") if standing else None
        return None if any(entry_id in stored["record"]["branches"] for stored in await self._all()) else entry_id

    async def _record_of(self, stored: dict[str, Any]) -> ConversationRecord:
        paused = await self._memory.entries.aget([*_PAUSED, stored["paused"]]) if "paused" in stored else None
        waiting = {"deferred_tool_requests": paused.metadata["value"]} if paused else {}
        return _RECORD.validate_python(stored["record"] | waiting)

    async def _drop_paused(self, stored: dict[str, Any]) -> None:
        if "paused" in stored:
            await self._memory.entries.adelete([*_PAUSED, stored["paused"]])

    async def _entries_outside(self, records: list[dict[str, Any]]) -> set[str]:
        """Find the ids of the entries that are in none of these conversations' histories or branches."""
        places = {
            found.metadata["path"][-1]: found.metadata["value"] for found in await self._memory.entries.alist(_PLACES)
        }
        held: set[str] = set()
        for tip in (tip for record in records for tip in (record["head_id"], *record["branches"])):
            entry_id = tip
            while entry_id in places and entry_id not in held:
                held.add(entry_id)
                if isinstance(places[entry_id], str):
                    return set()  # the first release's places don't say what came before, so all must stay
                entry_id = places[entry_id]["parent"]
        return places.keys() - held

    async def _place(self, entry_id: str) -> dict[str, Any] | None:
        found = await self._memory.entries.aget([*_PLACES, entry_id])
        value = found.metadata["value"] if found else None
        return {"session": value} if isinstance(value, str) else value

    async def _near(self, entry_id: str, place: dict[str, Any] | None, last: int | None) -> dict[str, mnemolog.Message]:
        """Load the messages of an entry's session, by entry: the `last` few if it is among them, or else all."""
        by_id: dict[str, mnemolog.Message] = {}
        if place:
            for window in dict.fromkeys((last, None)):
                found = await self._memory.session(place["session"]).amessages(last=window)
                if entry_id in (by_id := {message.metadata.get("entry", ""): message for message in found}):
                    break
        return by_id

    async def _append(self, session: str, entries: Sequence[ConversationEntry]) -> list[str]:
        """Store entries, and return their messages' ids. The messages go last, since they make the save count."""
        places = {entry.id: {"session": session, "parent": entry.parent_id} for entry in entries}
        await asyncio.gather(*(self._memory.entries.aput([*_PLACES, id], place) for id, place in places.items()))
        added = await self._memory.session(session).aextend([messages.message_of(entry) for entry in entries])
        return [message.id for message in added]

    async def _retract(self, session: str, ids: list[str]) -> None:
        """Take back messages. If another save or a delete takes some of them first, take the rest."""
        chat = self._memory.session(session)
        while ids:
            try:
                await chat.aextend([], replaces=ids[:BATCH_MESSAGES])
                ids = ids[BATCH_MESSAGES:]
            except (mnemolog.Conflict, mnemolog.NotFound):
                standing = {message.id for message in await chat.amessages()}
                if standing.issuperset(ids):
                    raise
                ids = [id for id in ids if id in standing]

    async def _shared_by(self, record: ConversationRecord) -> list[str]:
        if record.forked_from is None or record.head_id is None:
            return []
        source, _ = await self._stored(record.forked_from)
        if not source:
            raise ConversationConflict(record.conversation_id)
        return list(source["sessions"])

    async def _confirm_fork(self, record: ConversationRecord, shared: list[str]) -> None:
        """Undo a fork whose source has just been deleted.

        A delete marks its record and then looks for forks, and a fork does the reverse, so one always sees the other.
        """
        if shared and (await self._stored(record.forked_from))[0].get("sessions") != shared:
            await self.delete_record(record.conversation_id, expected_revision=record.revision)
            raise ConversationConflict(record.conversation_id)

    async def _stored(self, name: str) -> tuple[dict[str, Any], int]:
        found = await self._memory.entries.aget([*_RECORDS, name])
        return (await self._settled(found.metadata["value"] or {}), found.version) if found else ({}, 0)

    async def _settled(self, stored: dict[str, Any]) -> dict[str, Any]:
        """Get the value of an announced save if its messages are stored, and otherwise the value from before it."""
        if upcoming := stored.get("next"):
            said = await self._memory.session(upcoming["value"]["sessions"][0]).amessages()
            if newest := next((m for m in reversed(said) if m.metadata.get("entry") == upcoming["entry"]), None):
                return _with_details(upcoming["value"] | {"last": newest.id}, stored)
        return stored if "record" in stored else {}

    async def _expect(self, name: str, revision: str | None) -> tuple[dict[str, Any], int]:
        stored, version = await self._stored(name)
        if (stored["record"]["revision"] if stored else None) != revision:
            raise ConversationConflict(name)
        return stored, version

    async def _swap(self, name: str, value: dict[str, Any] | None, version: int) -> bool:
        try:
            await self._memory.entries.aput([*_RECORDS, name], value, expected_version=version)
        except mnemolog.Conflict:
            if (await self._stored(name))[1] == version:
                raise  # not a race, and Pydantic AI would retry it for ever
            return False
        return True

    async def _all(self) -> list[dict[str, Any]]:
        values = (found.metadata["value"] or {} for found in await self._memory.entries.alist(_RECORDS))
        return [stored for value in values if (stored := await self._settled(value))]


def _with_details(value: dict[str, Any], stored: dict[str, Any]) -> dict[str, Any]:
    """Keep the stored title and metadata, which a save doesn't change."""
    details = {key: stored["record"][key] for key in ("title", "metadata")} if "record" in stored else {}
    return value | {"record": value["record"] | details}


def _fields(record: ConversationRecord) -> dict[str, Any]:
    try:
        return dict(_RECORD.dump_python(record, mode="json"))
    except ValueError as error:
        raise mnemolog.Invalid(f"Conversation {record.conversation_id!r} must hold only JSON. {error}") from None
