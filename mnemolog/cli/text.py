"""Turns values into text that is safe to show: nothing stored can move the cursor, recolour or reorder a line."""

import json
import re
from datetime import UTC, datetime

import msgspec

# C0 and C1 controls, line separators, bidi marks and overrides, and lone surrogates.
_UNSAFE = re.compile(r"[\x00-\x1f\x7f-\x9f\u061c\u200e\u200f\u2028-\u202e\u2066-\u2069\ud800-\udfff]")
_BEYOND_ASCII = re.compile(r"[^\x00-\x7e]+")
_encode = msgspec.json.Encoder(enc_hook=str, decimal_format="number").encode


def visible(text: str, keep: str = "") -> str:
    """Spell out control characters, such as `\\x1b`, except those in `keep`."""
    return _UNSAFE.sub(lambda found: found[0] if found[0] in keep else ascii(found[0])[1:-1], text)


def json_document(value: object) -> str:
    """Encode as JSON in pure ASCII, which is exact in any encoding and harmless on a terminal."""
    text = msgspec.json.format(_encode(value)).decode()
    return _BEYOND_ASCII.sub(lambda found: json.dumps(found[0])[1:-1], text)


def as_text(value: object) -> str:
    if value is None:
        return ""
    if isinstance(value, bool | dict | list | tuple):
        return _encode(value).decode()
    return value.isoformat() if isinstance(value, datetime) else str(value)


def moment(at: datetime) -> str:
    return f"{at.astimezone(UTC) if at.tzinfo else at:%Y-%m-%d %H:%M:%S}"


def counted(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def clipped(text: str, characters: int) -> str:
    return text if len(text) <= characters else f"{text[: characters - 3].rstrip()}..."
