"""Bytes in a LangGraph state, and the compressed checkpoints of the first release."""

from typing import Any

from mnemolog.domain.checkpoints import first_release, trees
from mnemolog.domain.encodings.binary import decode_bytes
from mnemolog.domain.encodings.encoding import Decoded, Encoding, Final, Parts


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
    """Only what the checkpoint itself stores. Its whole values are read where the thread has been restated."""
    if (item := first_release.item_of(fields)) is None:
        return None
    return Decoded(Parts(Final(data.decode(errors="replace")) for _, data in first_release.stored_bytes(item)))


STATE_BYTES = Encoding(dict, (r'"langgraph\.bytes"',), _decode_bytes)
OLD_CHECKPOINT = Encoding(dict, ('"langgraph"',), _decode_old_checkpoint)
