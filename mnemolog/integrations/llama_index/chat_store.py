"""A chat store whose keys are sessions.

Messages never change, so archiving moves a mark: an entry with the id of the newest archived message.
"""

import asyncio
import json
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from itertools import takewhile
from typing import Any, NamedTuple

from llama_index.core.bridge.pydantic import PrivateAttr
from llama_index.core.llms import ChatMessage
from llama_index.core.storage.chat_store.base_db import AsyncDBChatStore, MessageStatus

import mnemolog
from mnemolog.api.recorded_calls import is_recorded
from mnemolog.domain.limits import BATCH_MESSAGES
from mnemolog.integrations import first_release
from mnemolog.integrations.llama_index.messages import STATUS, WHOLE, again, from_stored, to_fields
from mnemolog.integrations.tool_pairs import without_orphans

ACTIVE, ARCHIVED = MessageStatus.ACTIVE, MessageStatus.ARCHIVED


class _Row(NamedTuple):
    stored: mnemolog.Message
    status: MessageStatus

    def holds(self, fields: dict[str, Any]) -> bool:
        return bool(self.status == fields["metadata"][STATUS] and self.whole() == fields[WHOLE])

    def whole(self) -> Any:
        return self.stored.fields.get(WHOLE) or from_stored(self.stored).model_dump(mode="json")


class _Change(NamedTuple):
    """Today the rows in `gone` are replaced by `new`. The first release replaced all from `first` on by `tail`."""

    gone: list[_Row]
    new: list[dict[str, Any]]
    first: int
    tail: list[dict[str, Any]]


class ChatStore(AsyncDBChatStore):
    """Keeps each key's messages in the session of that name.

    Archived messages can still be searched. Deleting retracts messages, and only erasure destroys them.

    Args:
        mem: The handle that holds the sessions.
    """

    _mem: mnemolog.Memory = PrivateAttr()

    def __init__(self, mem: mnemolog.Memory) -> None:
        super().__init__()
        self._mem = mem

    @classmethod
    def class_name(cls) -> str:
        return "MnemologChatStore"

    async def get_messages(
        self, key: str, status: MessageStatus | None = ACTIVE, limit: int | None = None, offset: int | None = None
    ) -> list[ChatMessage]:
        """Load messages. A tool's call or result is left out if the other has been erased or deleted."""
        stored = _shown(await self._rows(key, status))
        return [from_stored(message) for message in stored[_count(offset, "offset") :][: _count(limit, "limit")]]

    async def count_messages(self, key: str, status: MessageStatus | None = ACTIVE) -> int:
        return len(_shown(await self._rows(key, status)))

    async def add_message(self, key: str, message: ChatMessage, status: MessageStatus = ACTIVE) -> None:
        await self.add_messages(key, [message], status)

    async def add_messages(self, key: str, messages: list[ChatMessage], status: MessageStatus = ACTIVE) -> None:
        if messages:
            await self._mem.session(key).aextend([to_fields(message, status) for message in messages])

    async def set_messages(self, key: str, messages: list[ChatMessage], status: MessageStatus = ACTIVE) -> None:
        """Replace the messages. Only the difference is written, since `chat_history=` sets them on every run."""
        wanted, rows = [to_fields(message, status) for message in messages], await self._rows(key)
        # A message stays, under its id, if it is the next one wanted. New messages can only go at the end.
        kept, gone = 0, []
        for row in rows:
            if kept < len(wanted) and row.holds(wanted[kept]):
                kept += 1
            else:
                gone.append(row)
        moved = {_fingerprint(row.whole()): row.stored for row in gone}
        tail = [
            again(same, MessageStatus(status)) if (same := moved.get(_fingerprint(fields[WHOLE]))) else fields
            for fields in wanted[kept:]
        ]
        held = (WHOLE in row.stored.fields and row.holds(fields) for row, fields in zip(rows, wanted, strict=False))
        same_start = sum(takewhile(bool, held))
        await self._change(key, rows, _Change(gone, tail, same_start, wanted[same_start:]))

    async def delete_message(self, key: str, idx: int) -> ChatMessage | None:
        """Retract one message. `idx` counts from 0 over all of the key's messages, archived ones too."""
        gone = await self._delete(key, lambda rows: rows[idx : idx + 1] if idx >= 0 else [])
        return gone[0] if gone else None

    async def delete_messages(self, key: str, status: MessageStatus | None = None) -> None:
        if status is not None:
            await self._delete(key, lambda rows: _having(rows, status))
        elif await self._rows(key):
            await self._mem.session(key).aclear()

    async def delete_oldest_messages(self, key: str, n: int) -> list[ChatMessage]:
        return await self._delete(key, lambda rows: _oldest(_having(rows, ACTIVE), n))

    async def archive_oldest_messages(self, key: str, n: int) -> list[ChatMessage]:
        oldest = _oldest(await self._rows(key, ACTIVE), n)
        if oldest:
            await self._mem.entries.aput(_mark(key), oldest[-1].stored.id)
        return [from_stored(row.stored) for row in oldest]

    async def get_keys(self) -> list[str]:
        return list(dict.fromkeys(found.name for found in await self._mem.asessions() if found.messages))

    async def _rows(self, key: str, status: MessageStatus | None = None) -> list[_Row]:
        if status == ACTIVE:
            return [_Row(m, ACTIVE) for m in await self._past_mark(key) if m.metadata.get(STATUS) != ARCHIVED]
        every = await self._mem.session(key).amessages()
        active = {row.stored.id for row in await self._rows(key, ACTIVE)}
        return _having([_Row(m, ACTIVE if m.id in active else ARCHIVED) for m in every], status)

    async def _past_mark(self, key: str) -> list[mnemolog.Message]:
        chat = self._mem.session(key)
        if mark := await self._mem.entries.aget(_mark(key)):
            with suppress(mnemolog.Invalid):  # the mark is of an erased session that had this name
                return await chat.amessages(after=mark.metadata["value"])
        return await chat.amessages()

    async def _delete(self, key: str, choose: Callable[[list[_Row]], list[_Row]]) -> list[ChatMessage]:
        rows = await self._rows(key)
        gone = choose(rows)
        first, ids = rows.index(gone[0]) if gone else len(rows), {row.stored.id for row in gone}
        staying = [again(*row) for row in rows[first:] if row.stored.id not in ids]
        await self._change(key, rows, _Change(gone, [], first, staying))
        return [from_stored(row.stored) for row in gone]

    async def _change(self, key: str, rows: list[_Row], change: _Change) -> None:
        """Use one transaction, unless more rows go than one can take. New rows come first, so a refusal loses none."""
        chat, ids = self._mem.session(key), [row.stored.id for row in change.gone]
        today = partial(chat.extend, change.new, replaces=ids[:BATCH_MESSAGES] or None)
        is_cut = change.first < len(rows) and first_release.is_cut_recorded(chat, change.first, today)
        # Where today's adapter would make no call, the recorded cut may belong to a later change.
        if is_cut and (ids or change.new or is_recorded(partial(chat.extend, change.tail))):
            await _cut_and_append(chat, rows, change)
            return
        if change.new or ids:
            await chat.aextend(*today.args, **today.keywords)
        for start in range(BATCH_MESSAGES, len(ids), BATCH_MESSAGES):
            await chat.aextend([], replaces=ids[start : start + BATCH_MESSAGES])


async def _cut_and_append(chat: mnemolog.Session, rows: list[_Row], change: _Change) -> None:
    """Make the calls that the first release made, for a run that it recorded."""
    await asyncio.to_thread(first_release.cut, chat, rows, change.first)
    try:
        if change.tail:
            await chat.aextend(change.tail)
    except (mnemolog.Invalid, mnemolog.LimitExceeded, mnemolog.Denied):
        await chat.aextend([again(*row) for row in rows[change.first :]])
        raise


def _shown(rows: list[_Row]) -> list[mnemolog.Message]:
    return without_orphans([row.stored for row in rows], _call_ids)


def _oldest(rows: list[_Row], n: int) -> list[_Row]:
    """Take the oldest rows. Callers count what `get_messages` gave, so a row that it hides is taken but not counted."""
    beyond = _shown(rows)[_count(n, "n") :]
    return list(takewhile(lambda row: row.stored.id != beyond[0].id, rows)) if beyond else rows


def _call_ids(stored: mnemolog.Message) -> tuple[list[str], list[str]]:
    whole = stored.fields.get(WHOLE, {})
    extra = whole.get("additional_kwargs", {})
    calls = [block.get("tool_call_id") for block in whole.get("blocks", ())]
    calls += [call.get("id") for call in extra.get("tool_calls") or () if isinstance(call, dict)]
    return [str(call) for call in calls if call], [str(extra["tool_call_id"])] if extra.get("tool_call_id") else []


def _fingerprint(whole: Any) -> str:
    return json.dumps(whole, sort_keys=True)


def _mark(key: str) -> list[str]:
    return ["llama-index", "archived", key]


def _having(rows: list[_Row], status: MessageStatus | None) -> list[_Row]:
    return [row for row in rows if status is None or row.status == status]


def _count(value: int | None, name: str) -> int | None:
    if value is not None and value < 0:
        raise mnemolog.Invalid(f"{name} must be 0 or more, not {value}.")
    return value
