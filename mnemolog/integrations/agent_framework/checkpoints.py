"""Workflow checkpoints. Each is a few entries of JSON text, and one that names them, which is written last.

Artifacts would hold them in one piece, but those turn up in searches and can't be retracted.
"""

import base64
import json
import uuid
from collections.abc import Iterable, Iterator
from datetime import UTC, datetime
from typing import Any

from agent_framework import WorkflowCheckpoint
from agent_framework._workflows._checkpoint_encoding import decode_checkpoint_value, encode_checkpoint_value
from agent_framework.exceptions import WorkflowCheckpointException

import mnemolog
from mnemolog.domain.encodings import pickles
from mnemolog.domain.encodings.binary import is_plain_text

_PREFIX = ("agent-framework", "checkpoints")
_PART_CHARACTERS = 100_000  # even if every one is escaped, a part fits in an entry
_CUTS = ('", ', ". ", ", ", " ")  # the best first
_PICKLE = "__pickled__"


class CheckpointStorage:
    """Keeps a workflow's checkpoints as entries.

    The framework pickles whatever is not JSON, and this reads it only through the framework's restricted unpickler.
    That is no security boundary: whoever may write in this handle's scope must be trusted as the code is.

    Args:
        mem: The handle whose entries hold the checkpoints.
        allowed_checkpoint_types: Your own classes that a checkpoint may hold, each as "module:qualname".
    """

    def __init__(self, mem: mnemolog.Memory, *, allowed_checkpoint_types: Iterable[str] | None = None) -> None:
        self._mem = mem
        self._allowed = frozenset(allowed_checkpoint_types or ())  # never None, which would lift the restriction

    async def save(self, checkpoint: WorkflowCheckpoint) -> str:
        parts, at = list(_split(self._encode(checkpoint))), datetime.fromisoformat(checkpoint.timestamp)
        about = {
            "workflow": checkpoint.workflow_name,
            "previous": checkpoint.previous_checkpoint_id,
            "at": at.replace(tzinfo=at.tzinfo or UTC).timestamp(),
            "copy": uuid.uuid4().hex,
            "parts": len(parts),
        }
        path = [*_PREFIX, checkpoint.checkpoint_id]
        replaced = await self._mem.entries.aget(path)
        for part_path, part in zip(_paths(about), parts, strict=True):
            await self._mem.entries.aput(part_path, part)
        await self._mem.entries.aput(path, about)
        await self._drop_parts(replaced)
        return path[-1]

    async def load(self, checkpoint_id: str) -> WorkflowCheckpoint:
        entry = await self._mem.entries.aget([*_PREFIX, checkpoint_id])
        if entry is None:
            raise WorkflowCheckpointException(f"There is no checkpoint {checkpoint_id!r}. See list_checkpoint_ids().")
        if (checkpoint := await self._read(entry.metadata["value"])) is None:
            raise WorkflowCheckpointException("Part of the checkpoint was deleted or erased. Resume from another.")
        return checkpoint

    async def delete(self, checkpoint_id: str) -> bool:
        """Retract a checkpoint. Only erasure destroys it."""
        entry = await self._mem.entries.aget([*_PREFIX, checkpoint_id])
        deleted = await self._mem.entries.adelete([*_PREFIX, checkpoint_id])
        await self._drop_parts(entry)
        return deleted

    async def list_checkpoint_ids(self, *, workflow_name: str) -> list[str]:
        """List the ids. Here and in the next two methods, a partly erased checkpoint counts as deleted."""
        return [key for key, about in (await self._index(workflow_name)).items() if await self._text(about) is not None]

    async def list_checkpoints(self, *, workflow_name: str) -> list[WorkflowCheckpoint]:
        found = [await self._read(about) for about in (await self._index(workflow_name)).values()]
        return [checkpoint for checkpoint in found if checkpoint is not None]

    async def get_latest(self, *, workflow_name: str) -> WorkflowCheckpoint | None:
        """Load the newest checkpoint. Of several that were taken at one instant, it is one that no other follows."""
        index = await self._index(workflow_name)
        followed = {(about["previous"], about["at"]) for about in index.values()}
        order = sorted(index, key=lambda key: (index[key]["at"], (key, index[key]["at"]) not in followed, key))
        for key in reversed(order):
            if (checkpoint := await self._read(index[key])) is not None:
                return checkpoint
        return None

    async def _index(self, workflow: str) -> dict[str, dict[str, Any]]:
        entries = (entry.metadata for entry in await self._mem.entries.alist(_PREFIX))
        return {entry["path"][-1]: entry["value"] for entry in entries if entry["value"]["workflow"] == workflow}

    async def _read(self, about: dict[str, Any]) -> WorkflowCheckpoint | None:
        text = await self._text(about)
        return None if text is None else self._decode(text)

    async def _text(self, about: dict[str, Any]) -> str | None:
        parts = []
        for path in _paths(about):
            if (part := await self._mem.entries.aget(path)) is None:
                return None
            parts.append(part.metadata["value"])
        return "".join(parts)

    async def _drop_parts(self, entry: mnemolog.Record | None) -> None:
        for path in _paths(entry.metadata["value"]) if entry else ():
            await self._mem.entries.adelete(path)

    def _encode(self, checkpoint: WorkflowCheckpoint) -> str:
        """Encode a checkpoint. One that couldn't be loaded is refused now, and not when a workflow resumes from it."""
        try:
            content = json.dumps(_with_large_pickles_opened(encode_checkpoint_value(checkpoint.to_dict())))
        except Exception as error:  # pickling runs the value's own code, which may raise anything
            raise WorkflowCheckpointException(f"The checkpoint's state can't be encoded: {error}") from error
        self._decode(content)
        return content

    def _decode(self, content: str) -> WorkflowCheckpoint:
        encoded = json.loads(content, object_hook=_with_pickle_closed)
        return WorkflowCheckpoint.from_dict(decode_checkpoint_value(encoded, allowed_types=self._allowed))


def _paths(about: dict[str, Any]) -> list[list[str]]:
    return [["agent-framework", "parts", about["copy"], str(number)] for number in range(about["parts"])]


def _with_large_pickles_opened(value: Any) -> Any:
    """Write out the strings of each large pickle, since one that was cut over several parts couldn't be redacted."""
    if isinstance(value, list):
        return [_with_large_pickles_opened(item) for item in value]
    if not isinstance(value, dict):
        return value
    is_large = isinstance(value.get(_PICKLE), str) and len(value[_PICKLE]) > _PART_CHARACTERS // 2
    if not is_large or (parsed := pickles.parse(base64.b64decode(value[_PICKLE]))) is None:
        return {key: _with_large_pickles_opened(item) for key, item in value.items()}
    literals = [[_to_base64(before), *_opened(literal)] for before, literal in parsed.literals]
    return value | {_PICKLE: {"literals": literals, "end": _to_base64(parsed.end)}}


def _opened(literal: str | bytes | bytearray) -> list[str]:
    """Describe a pickled value by its type, its form and its text. Bytes that are text are written as text."""
    if isinstance(literal, str):
        return ["str", "text", literal]
    if is_plain_text(bytes(literal)):
        return [type(literal).__name__, "text", literal.decode()]
    return [type(literal).__name__, "base64", _to_base64(bytes(literal))]


def _with_pickle_closed(fields: dict[str, Any]) -> dict[str, Any]:
    if not isinstance(opened := fields.get(_PICKLE), dict):
        return fields
    literals = []
    for before, kind, form, text in opened["literals"]:
        value = text if kind == "str" else text.encode() if form == "text" else base64.b64decode(text)
        literals.append(
            pickles.PickledValue(base64.b64decode(before), bytearray(value) if kind == "bytearray" else value)
        )
    return fields | {_PICKLE: _to_base64(pickles.Pickle(literals, base64.b64decode(opened["end"])).to_bytes())}


def _to_base64(data: bytes) -> str:
    return base64.b64encode(data).decode()


def _split(text: str) -> Iterator[str]:
    """Cut a text into parts, between values if possible and else between words, so screening sees each secret whole."""
    start = 0
    while len(text) - start > _PART_CHARACTERS:
        limit = start + _PART_CHARACTERS
        cuts = (at + len(cut) for cut in _CUTS if (at := text.rfind(cut, start, limit)) >= 0)
        end = next(cuts, limit)
        yield text[start:end]
        start = end
    yield text[start:]
