"""The strings in a pickle, found by reading its opcodes. Nothing is unpickled, so nothing in it can run."""

import pickletools
import struct
from itertools import pairwise
from typing import Any, NamedTuple

MAGIC = (b"\x80\x02", b"\x80\x03", b"\x80\x04", b"\x80\x05")
_TEXT = frozenset({"SHORT_BINUNICODE", "BINUNICODE", "BINUNICODE8"})
_BYTES = frozenset({"SHORT_BINBYTES", "BINBYTES", "BINBYTES8", "BYTEARRAY8"})


class PickledValue(NamedTuple):
    """A string or some bytes in a pickle, with the opcodes between it and the previous one."""

    before: bytes
    value: str | bytes | bytearray


class Pickle(NamedTuple):
    literals: list[PickledValue]
    end: bytes

    def to_bytes(self) -> bytes:
        return b"".join([*(before + _written(value) for before, value in self.literals), self.end])


def parse(data: bytes) -> Pickle | None:
    """Find a pickle's strings and bytes. Return None unless the data is one whole pickle of protocol 2 or later."""
    if not data.startswith(MAGIC):
        return None
    literals, pending = [], bytearray()
    try:
        for (opcode, value, start), (_, _, end) in pairwise(pickletools.genops(data)):
            if opcode.name in _TEXT or opcode.name in _BYTES:
                held: Any = value
                literals.append(PickledValue(bytes(pending), bytearray(held) if opcode.name == "BYTEARRAY8" else held))
                pending.clear()
            elif opcode.name != "FRAME":  # frames are optional, and their lengths would be wrong after an edit
                pending += data[start:end]
    except ValueError:
        return None
    return Pickle(literals, bytes(pending) + b".") if literals and end == len(data) - 1 else None


def _written(value: str | bytes | bytearray) -> bytes:
    if isinstance(value, bytearray):
        return b"\x96" + struct.pack("<Q", len(value)) + value
    data = value.encode(errors="surrogatepass") if isinstance(value, str) else value
    return (b"X" if isinstance(value, str) else b"B") + struct.pack("<I", len(data)) + data
