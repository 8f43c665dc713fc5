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
from mnemolog.integrations import first_release
from mnemolog.integrations.llama_index.messages import STATUS, WHOLE, again, from_stored, to_fields
from mnemolog.integrations.tool_pairs import without_orphans

ACTIVE, ARCHIVED = MessageStatus.ACTIVE, MessageStatus.ARCHIVED
_BATCH_MESSAGES = 10_000  # the most that one extend() takes


class _Row(NamedTuple):
    stored: mnemolog.Message
    status: MessageStatus

    def holds(self, fields: dict[str, Any]) -> bool:
        return bool(self.status == fields["metadata"][STATUS] and self.whole() == fields[WHOLE])

    def whole(self) -> Any:
        return self.stored.fields.get(WHOLE) or from_stored(self.stored).model_dump(mode="json")


class ChatStore(AsyncDBChatStore):
    """Archived messages can still be searched. Deleting retracts them; only erasure destroys them."""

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
        """A tool's call or result is left out if the other has been erased or deleted."""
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
        """Only what differs is written, since an agent that is given `chat_history=` sets it on every run."""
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
        if not await self._follow_first_release(key, rows, same_start, wanted[same_start:], gone, tail):
            await self._replace(key, gone, tail)

    async def delete_message(self, key: str, idx: int) -> ChatMessage | None:
        """`idx` counts from 0 over all of the key's messages, archived ones too."""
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
        if not await self._follow_first_release(key, rows, first, staying, gone, []):
            await self._replace(key, gone, [])
        return [from_stored(row.stored) for row in gone]

    async def _follow_first_release(
        self,
        key: str,
        rows: list[_Row],
        first: int,
        tail: list[dict[str, Any]],
        gone: list[_Row],
        new: list[dict[str, Any]],
    ) -> bool:
        """If a run recorded it so, replace the rows from `first` on with `tail`, rather than `gone` with `new`."""
        chat, ids = self._mem.session(key), [row.stored.id for row in gone[:_BATCH_MESSAGES]]
        today = partial(chat.extend, new, replaces=ids) if ids else partial(chat.extend, new)
        if first == len(rows) or not first_release.is_cut_recorded(chat, first, today):
            return False
        if not (gone or new or is_recorded(partial(chat.extend, tail))):
            return False  # today's adapter makes no call here, so the recorded cut is a later one
        await asyncio.to_thread(first_release.cut, chat, rows, first)
        try:
            if tail:
                await chat.aextend(tail)
        except (mnemolog.Invalid, mnemolog.LimitExceeded, mnemolog.Denied):
            await chat.aextend([again(*row) for row in rows[first:]])
            raise
        return True

    async def _replace(self, key: str, gone: list[_Row], new: list[dict[str, Any]]) -> None:
        """One transaction, unless more go than one can take. The new ones come first, so a refusal loses nothing."""
        chat, ids = self._mem.session(key), [row.stored.id for row in gone]
        if new and not ids:
            await chat.aextend(new)
        for start in range(0, len(ids), _BATCH_MESSAGES):
            await chat.aextend([] if start else new, replaces=ids[start : start + _BATCH_MESSAGES])


def _shown(rows: list[_Row]) -> list[mnemolog.Message]:
    return without_orphans([row.stored for row in rows], _call_ids)


def _oldest(rows: list[_Row], n: int) -> list[_Row]:
    """Callers count what `get_messages` gave them, so a message that it leaves out goes too, and is not counted."""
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
