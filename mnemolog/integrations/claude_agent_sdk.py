"""The Claude Agent SDK's transcripts, mirrored into sessions: `ClaudeAgentOptions(session_store=SessionStore(mem))`.

The SDK also keeps each transcript on local disk, under CLAUDE_CONFIG_DIR. Erasure does not reach that copy.
"""

import json
from collections.abc import Iterator
from typing import Any
from uuid import NAMESPACE_OID, uuid5

import mnemolog
from mnemolog.integrations.extras import needs_extra
from mnemolog.integrations.tool_pairs import version_of

with needs_extra("claude-agent-sdk", "the Claude Agent SDK"):
    import claude_agent_sdk as sdk

__all__ = ["SessionStore"]

_ROOT = "claude-agent-sdk"
_WORDS = ("text", "thinking", "name", "input", "content")


class SessionStore(sdk.SessionStore):
    """Keeps each transcript as a session. Each line is a message with the line's words, and the line in `entry`.

    Args:
        memory: The handle whose sessions hold the transcripts.
    """

    def __init__(self, memory: mnemolog.Memory) -> None:
        self._memory = memory

    async def append(self, key: sdk.SessionKey, entries: list[sdk.SessionStoreEntry]) -> None:
        path, messages = _path(key), [_message(entry) for entry in entries]
        if not messages:
            return
        index = await self._memory.entries.aget(path) or await self._memory.entries.aput(path, None)
        # The SDK sends a failed batch again. The version changes with a delete, after which the same lines are new.
        # One uuid shows that an equal batch is the same batch. Lines without any, such as tags, may really repeat.
        same = any(entry.get("uuid") for entry in entries)
        batch = str(uuid5(NAMESPACE_OID, json.dumps([index.id, index.version, messages]))) if same else None
        await self._session(index).aextend(messages, idempotency_key=batch)

    async def load(self, key: sdk.SessionKey) -> list[sdk.SessionStoreEntry] | None:
        index = await self._memory.entries.aget(_path(key))
        return None if index is None else _lines(await self._session(index).amessages()) or None

    async def list_sessions(self, project_key: str) -> list[sdk.SessionStoreListEntry]:
        return [
            {"session_id": session_id, "mtime": _millis(last[0])}
            for session_id, session in await self._transcripts(project_key)
            if (last := await session.amessages(last=1))
        ]

    async def list_session_summaries(self, project_key: str) -> list[sdk.SessionSummaryEntry]:
        """Summarize each transcript anew, since a stored summary would keep quoting a message that was erased."""
        summaries = []
        for session_id, session in await self._transcripts(project_key):
            if messages := await session.amessages():
                key = {"project_key": project_key, "session_id": session_id}
                summary = sdk.fold_session_summary(None, key, _lines(messages))
                summaries.append({**summary, "mtime": _millis(messages[-1])})
        return summaries

    async def delete(self, key: sdk.SessionKey) -> None:
        """Retract a transcript. A main transcript takes its subagents' with it. Only erasure destroys them."""
        for index in await self._memory.entries.alist(_path(key)):
            if await self._session(index).amessages(last=1):
                await self._session(index).aclear()
            await self._memory.entries.adelete(index.metadata["path"])

    async def list_subkeys(self, key: sdk.SessionListSubkeysKey) -> list[str]:
        found = await self._memory.entries.alist([_ROOT, key["project_key"], key["session_id"]])
        return [subpath for index in found for subpath in index.metadata["path"][3:]]

    async def _transcripts(self, project_key: str) -> list[tuple[str, mnemolog.Session]]:
        found = await self._memory.entries.alist([_ROOT, project_key])
        return [(path[2], self._session(index)) for index in found if len(path := index.metadata["path"]) == 3]

    def _session(self, index: mnemolog.Record) -> mnemolog.Session:
        """Get a transcript's session. The entry's id keeps apart like-named transcripts of other projects or agents."""
        return self._memory.session(f"{'/'.join(index.metadata['path'][2:])[:200]}#{index.id}")


def _path(key: sdk.SessionKey) -> list[str]:
    if not isinstance(key, dict) or "project_key" not in key or "session_id" not in key or key.get("subpath") == "":
        raise mnemolog.Invalid("A key needs 'project_key' and 'session_id'. For the main transcript, omit 'subpath'.")
    return [_ROOT, key["project_key"], key["session_id"], *([key["subpath"]] if key.get("subpath") else [])]


def _message(entry: sdk.SessionStoreEntry) -> dict[str, Any]:
    if not isinstance(entry, dict):
        raise mnemolog.Invalid(f"A transcript entry must be a dict, not {type(entry).__name__}.")
    try:
        # JavaScript cuts strings inside surrogate pairs. As an escape in JSON text, the half that is left survives.
        line = json.dumps(entry, ensure_ascii=False).encode(errors="backslashreplace").decode()
    except (TypeError, ValueError) as error:
        raise mnemolog.Invalid(f"A transcript entry must be JSON: {error}.") from None
    said = entry.get("message")
    content = said.get("content") if isinstance(said, dict) else None
    blocks = [block for block in content if isinstance(block, dict)] if isinstance(content, list) else []
    role = "tool" if any(block.get("type") == "tool_result" for block in blocks) else entry.get("type")
    words = "\n".join(_words(content)).encode(errors="replace").decode()
    return {"role": role, "content": words, "entry": line}


def _words(value: object) -> Iterator[str]:
    if isinstance(value, str):
        yield value
    elif isinstance(value, list):
        for item in value:
            yield from _words(item)
    elif isinstance(value, dict):
        for key in _WORDS:
            part = value.get(key)
            yield from [json.dumps(part, ensure_ascii=False)] if key == "input" and part else _words(part)


def _lines(messages: list[mnemolog.Message]) -> list[sdk.SessionStoreEntry]:
    """Rebuild a transcript's lines. A line with the uuid of an earlier one replaces it, in its place.

    The SDK reads a conversation by following `parentUuid` back, and would stop at a line that has been erased. So a
    line whose parent is gone follows the last line before the gap.
    """
    lines: dict[str | int, Any] = {}
    newest = before_gap = None
    for place, message in enumerate(messages):
        line = json.loads(message.fields["entry"])
        if place and version_of(message) != version_of(messages[place - 1]) + 1:
            before_gap = newest
        if before_gap and line.get("parentUuid") and str(line["parentUuid"]) not in lines:
            line["parentUuid"] = before_gap
        lines[str(line["uuid"]) if line.get("uuid") else place] = line
        newest = line.get("uuid") or newest
    return list(lines.values())


def _millis(message: mnemolog.Message) -> int:
    return int(message.recorded_at.timestamp() * 1000)
