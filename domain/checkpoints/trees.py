"""MessagePack as plain JSON and back, without importing or constructing anything that the data names.

A *tree* is the JSON. What JSON has no form for is a dict with the key "$". A *raw* value is the MessagePack.
"""

import base64
from collections.abc import Sequence
from contextlib import suppress
from math import isfinite
from typing import Any, Literal

import msgspec
from msgspec.msgpack import Ext

from mnemolog.domain.errors import LimitExceeded

Form = Literal["list", "map", "object", "scalar"]
BINARY = "langgraph.bytes"
DEEPEST = 56  # leaves room, under the limit on a message's depth, for what surrounds a tree
_MOST_LATIN_1_BYTES = 2**16  # above this, binary data is stored as base64, which takes half the room
_FORMS: dict[int, Form] = {
    **dict.fromkeys([*range(0x90, 0xA0), 0xDC, 0xDD], "list"),
    **dict.fromkeys([*range(0x80, 0x90), 0xDE, 0xDF], "map"),
    **dict.fromkeys([0xC7, 0xC8, 0xC9, *range(0xD4, 0xD9)], "object"),
}
_HEADER_BYTES = {0xDC: 3, 0xDE: 3, 0xDD: 5, 0xDF: 5}
_elements = msgspec.msgpack.Decoder(list[msgspec.Raw]).decode
encode = msgspec.msgpack.Encoder().encode
decode = msgspec.msgpack.Decoder().decode


class TooDeep(LimitExceeded):
    """The value has to be stored as several parts."""


def form_of(raw: bytes) -> Form:
    return _FORMS.get(raw[0], "scalar")


def contents(raw: bytes) -> tuple[int, memoryview]:
    """Return how many elements a list has, or how many entries a map has, and their bytes."""
    size = _HEADER_BYTES.get(raw[0], 1)
    return raw[0] & 0x0F if size == 1 else int.from_bytes(raw[1:size]), memoryview(raw)[size:]


def split(count: int, joined: memoryview) -> list[bytes]:
    """Separate raw values that lie side by side in some bytes."""
    return list(map(bytes, _elements(_header(count, 0x90, 0xDC) + joined)))


def elements(raw: bytes) -> list[bytes]:
    return list(map(bytes, _elements(raw)))


def entries(raw: bytes) -> list[tuple[bytes, bytes]]:
    count, joined = contents(raw)
    flat = split(2 * count, joined)
    return list(zip(flat[::2], flat[1::2], strict=True))


def opened(raw: bytes) -> tuple[int, bytes]:
    """Return an object's extension code and raw payload, which is usually a list of its module, class and arguments."""
    extension = decode(raw)
    return extension.code, bytes(extension.data)


def raw_list(members: Sequence[bytes]) -> bytes:
    return b"".join([_header(len(members), 0x90, 0xDC), *members])


def raw_map(joined_entries: Sequence[bytes]) -> bytes:
    return b"".join([_header(len(joined_entries), 0x80, 0xDE), *joined_entries])


def raw_object(code: int, payload: bytes) -> bytes:
    return encode(Ext(code, payload))


def tree_of(raw: bytes, depth: int = 0) -> Any:
    form = form_of(raw)
    if form == "scalar":
        return _scalar_tree(decode(raw))
    if depth >= DEEPEST:
        raise TooDeep(f"A value of the graph's state is nested more than {DEEPEST} deep. Flatten it.")
    if form == "list":
        return [tree_of(element, depth + 1) for element in elements(raw)]
    if form == "object":
        code, payload = opened(raw)
        return {"$": "object", "code": code, "v": tree_of(payload, depth + 1)}
    pairs = [(tree_of(key, depth + 1), value) for key, value in entries(raw)]
    if all(type(key) is str and key != "$" for key, _ in pairs):
        return {key: tree_of(value, depth + 1) for key, value in pairs}
    # A text key stays a key, because screening recognises some secrets by the name that they are under.
    return {"$": "map", "v": [_entry_tree(key, tree_of(value, depth + 3)) for key, value in pairs]}


def as_plain_json(raw: bytes) -> Any:
    """Quickly get the tree of a value that JSON can hold unchanged, or return None for any other value."""
    try:
        tree = msgspec.json.decode(msgspec.json.encode(decode(raw)))
    except (TypeError, ValueError, RecursionError, msgspec.MsgspecError):
        return None
    return tree if encode(tree) == raw and encode("$") not in raw else None


def raw_of(tree: Any) -> bytes:
    return encode(_encodable(tree))


def arguments_of(tree: Any) -> Any:
    """Return the arguments that an object was made from. Any other tree is returned as it is."""
    if type(tree) is not dict or tree.get("$") != "object":
        return tree
    payload = tree["v"]
    return payload[2] if names_a_class(tree["code"]) and type(payload) is list and len(payload) > 2 else payload


def names_a_class(code: int) -> bool:
    return code < 6


def binary_tree(data: bytes) -> dict[str, str]:
    """Make the tree for some bytes. Any text in them stays legible in the store's files."""
    with suppress(UnicodeDecodeError):
        if b"\0" not in data:
            return {"$": BINARY, "as": "utf-8", "v": data.decode()}
    if len(data) <= _MOST_LATIN_1_BYTES:
        return {"$": BINARY, "as": "latin-1", "v": data.decode("latin-1")}
    return {"$": BINARY, "as": "base64", "v": base64.b64encode(data).decode()}


def bytes_of(tree: dict[str, str]) -> bytes:
    if tree["as"] == "base64":
        return base64.b64decode(tree["v"])
    return tree["v"].encode("utf-8" if tree["as"] == "utf-8" else "latin-1")


def _scalar_tree(value: object) -> Any:
    if isinstance(value, bytes):
        return binary_tree(value)
    return {"$": "float", "v": repr(value)} if isinstance(value, float) and not isfinite(value) else value


def _entry_tree(key: Any, value: Any) -> Any:
    return {key: value} if type(key) is str and key != "$" else [key, value]


def _encodable(tree: Any) -> Any:
    if type(tree) is list:
        return [_encodable(element) for element in tree]
    if type(tree) is not dict:
        return tree
    match tree.get("$"):
        case None:
            return {key: _encodable(value) for key, value in tree.items()}
        case "object":
            return Ext(tree["code"], raw_of(tree["v"]))
        case "map":
            pairs = (next(iter(entry.items())) if type(entry) is dict else entry for entry in tree["v"])
            return msgspec.Raw(raw_map([raw_of(key) + raw_of(value) for key, value in pairs]))
        case "float":
            return float(tree["v"])
    return bytes_of(tree)


def _header(count: int, short: int, long: int) -> bytes:
    if count < 16:
        return bytes([short | count])
    return bytes([long]) + count.to_bytes(2) if count < 2**16 else bytes([long + 1]) + count.to_bytes(4)
