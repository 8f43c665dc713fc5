"""Bytes in a LangGraph state, and the compressed checkpoints of the first release."""

import base64
from collections.abc import Callable
from typing import Any

import msgspec

from mnemolog.domain.checkpoints import first_release, trees
from mnemolog.domain.encodings.archives import Archive, is_archive
from mnemolog.domain.encodings.binary import decode_bytes
from mnemolog.domain.encodings.encoding import Decoded, Encoding, Final, Parts

_old_item = msgspec.msgpack.Decoder(first_release.Item).decode


def _decode_bytes(tree: dict[str, Any]) -> Decoded | None:
    if tree.get("$") != trees.BINARY or len(tree) != 3:
        return None
    try:
        decoded = decode_bytes(trees.bytes_of(tree))
    except (KeyError, TypeError, ValueError, AttributeError):
        return None
    if decoded is None or (encode := decoded.encode) is None:
        return decoded
    return Decoded(decoded.value, lambda edited: trees.binary_tree(encode(edited)))


def _decode_old_checkpoint(fields: dict[str, Any]) -> Decoded | None:
    if fields.get("type") != first_release.TYPE or len(fields) != 2:
        return None
    try:
        data = base64.b64decode(fields["file_data"])
    except (KeyError, TypeError, ValueError):
        return None
    return Decoded(Archive(data, _read_old_checkpoint)) if is_archive(data) else None


def _read_old_checkpoint(inflated: bytes, kind: Callable[[str], str]) -> Decoded:
    """Read only what the checkpoint itself stores. Its whole values are read from the thread's restated parts."""
    try:
        stored = [data for _, data in first_release.stored_bytes(_old_item(inflated))]
    except (ValueError, msgspec.DecodeError):
        stored = [inflated]
    return Decoded(Parts(Final(data.decode(errors="replace")) for data in stored))


STATE_BYTES = Encoding(dict, (r'"langgraph\.bytes"',), _decode_bytes)
OLD_CHECKPOINT = Encoding(dict, ('"langgraph"',), _decode_old_checkpoint)
