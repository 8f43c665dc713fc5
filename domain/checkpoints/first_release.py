"""Reads the checkpoints of the first release, which stored each value as compressed changes to the one before it."""

import base64
import zlib
from collections.abc import Iterator, Mapping
from typing import Any

import msgspec
from msgspec import Struct

from mnemolog.domain import limits

TYPE = "langgraph"
BODY_START = b'{"message":{"type":"langgraph","file_data":"'
_LARGEST_BYTES = 16 * limits.STEP_BYTES
_Typed = tuple[str, bytes]


class Changes(Struct, frozen=True, array_like=True):
    type: str
    size: int
    pieces: list[bytes | tuple[int, int]]
    """Bytes, or the start and length of some in the base."""
    base: bytes | None = None
    """The token of the checkpoint that holds this channel's earlier value."""

    @property
    def own_bytes(self) -> bytes:
        return b"\n".join(piece for piece in self.pieces if isinstance(piece, bytes))


class Saved(Struct, frozen=True, array_like=True, tag=1):
    namespace: str
    id: str
    parent: str | None
    token: bytes
    checkpoint: _Typed
    metadata: _Typed
    values: dict[str, Changes | bytes]
    """For a channel that hasn't changed, the token of the checkpoint that holds its value."""


class Written(Struct, frozen=True, array_like=True, tag=2):
    namespace: str
    id: str
    task: str
    path: str
    writes: list[tuple[int, str, _Typed]]


class Dropped(Struct, frozen=True, array_like=True, tag=3):
    checkpoints: list[tuple[str, str]]


Item = Saved | Written | Dropped
_DECODER: msgspec.msgpack.Decoder[Item] = msgspec.msgpack.Decoder(Item)


def item_of(fields: Mapping[str, Any]) -> Item | None:
    """Decode a message that the first release's saver stored, or return None for any other message."""
    if fields.get("type") != TYPE or len(fields) != 2:
        return None
    try:
        return _DECODER.decode(zlib.decompressobj().decompress(base64.b64decode(fields["file_data"]), _LARGEST_BYTES))
    except (KeyError, TypeError, ValueError, zlib.error, msgspec.DecodeError):
        return None


def message_of(item: Item) -> dict[str, Any]:
    """Encode an item as the first release did, so that it matches a step that the first release recorded."""
    return {"type": TYPE, "file_data": base64.b64encode(zlib.compress(msgspec.msgpack.encode(item), 1)).decode()}


def stored_bytes(item: Item) -> Iterator[tuple[str, bytes]]:
    """Yield the bytes that an item itself holds for each channel, without those that it takes from earlier items."""
    if isinstance(item, Saved):
        yield "metadata", item.metadata[1]
        yield from ((name, value.own_bytes) for name, value in item.values.items() if isinstance(value, Changes))
    elif isinstance(item, Written):
        yield from ((channel, data) for _, channel, (_, data) in item.writes)


class Values:
    """Applies the changes of a thread's checkpoints, which it must be given in the order that they were stored."""

    def __init__(self) -> None:
        self._saved: dict[bytes, Saved] = {}
        self._latest: dict[tuple[str, str], tuple[bytes, bytes]] = {}

    def of(self, saved: Saved) -> dict[str, _Typed]:
        """Rebuild a checkpoint's values. A channel is left out if it builds on a checkpoint that has been erased."""
        self._saved[saved.token] = saved
        found = {channel: self._value(saved, channel) for channel in saved.values}
        return {channel: value for channel, value in found.items() if value}

    def _value(self, saved: Saved, channel: str) -> _Typed | None:
        own = saved.values[channel]
        holder = own if isinstance(own, bytes) else saved.token
        latest, data = self._latest.get((saved.namespace, channel), (None, b""))
        chain: dict[bytes, Changes] = {}
        token: bytes | None = holder
        while token is not None and token != latest:
            if token in chain or (changes := self._changes(token, channel)) is None:
                return None
            chain[token], token = changes, changes.base
        for changes in reversed(chain.values()):
            data = b"".join(p if isinstance(p, bytes) else data[p[0] : p[0] + p[1]] for p in changes.pieces)
        self._latest[saved.namespace, channel] = holder, data
        newest = self._changes(holder, channel)
        return (newest.type, data) if newest else None

    def _changes(self, token: bytes, channel: str) -> Changes | None:
        value = self._saved[token].values.get(channel) if token in self._saved else None
        return value if isinstance(value, Changes) else None
