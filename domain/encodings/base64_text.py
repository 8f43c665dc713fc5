"""Documents and other bytes in base64: as a whole value, in a data URL, or in JSON that is itself in a string.

Each provider and framework has field names of its own for these, so they are recognised by what they decode to.
"""

import base64
import binascii
import re
from typing import Any

from mnemolog.domain.encodings.binary import charset_of, decode_bytes, holds_text
from mnemolog.domain.encodings.encoding import Decoded, Encoding, Parts

# Text in base64 has a capital letter somewhere, which rules out most words and all hexadecimal ids.
_RUN = r"(?=[a-z0-9+/_-]*+[A-Z])[A-Za-z0-9+/_-]{8,}+={0,2}+"
_WHOLE = re.compile(_RUN).fullmatch
_INSIDE = re.compile(
    rf"data:(?P<media_type>[\w/+.;= -]{{0,200}});base64,(?P<declared>[A-Za-z0-9+/_-]++={{0,2}})"
    rf'|"(?P<quoted>{_RUN})(?=\\*+"|$)'
)
_NEVER_TEXT = ("image/", "audio/", "video/", "application/pdf")
_STANDARD_ALPHABET = str.maketrans("-_", "+/")


def from_base64(text: str) -> bytes:
    """Decode either alphabet, with or without padding. A last character that doesn't complete a byte is left out."""
    digits = text.rstrip("=").translate(_STANDARD_ALPHABET)
    return binascii.a2b_base64((digits[:-1] if len(digits) % 4 == 1 else digits) + "==")


def _run(text: str, media_type: str | None = None) -> Decoded | None:
    data = from_base64(text)
    declared = media_type is not None and media_type.startswith("text/")
    if not (declared or holds_text(data)) or (decoded := decode_bytes(data, charset_of(media_type or ""))) is None:
        return None
    write, encode = base64.urlsafe_b64encode if "-" in text or "_" in text else base64.b64encode, decoded.encode
    return Decoded(decoded.value, encode and (lambda value: write(encode(value)).decode()))


def _string(text: str) -> Decoded | None:
    if _WHOLE(text):
        return _run(text)
    if '"' not in text and ";base64," not in text:
        return None
    found = []
    for match in _INSIDE.finditer(text):
        group, media_type = match.lastgroup or "", match["media_type"]
        is_media = media_type and media_type.startswith(_NEVER_TEXT) and "svg" not in media_type
        if not is_media and (decoded := _run(match[group], media_type)):
            found.append((match.span(group), decoded))
    return _spliced(text, found) if found else None


def _spliced(text: str, found: list[tuple[tuple[int, int], Decoded]]) -> Decoded:
    """Decode to a list in which the text around the encoded stretches alternates with the text of each."""
    values, done = [], 0
    for (start, end), decoded in found:
        values += [text[done:start], decoded.value]
        done = end

    def encode(edited: list[Any]) -> str:
        parts = list(edited)
        for place, ((start, end), decoded) in zip(range(1, len(parts), 2), found, strict=True):
            assert decoded.encode is not None
            parts[place] = text[start:end] if parts[place] == decoded.value else decoded.encode(parts[place])
        return "".join(parts)

    return Decoded(Parts([*values, text[done:]]), encode, Parts(values[1::2]))


def _step_bytes(tree: dict[str, Any]) -> Decoded | None:
    """Decode bytes among a step's values. They are known to be bytes, so they needn't look like text."""
    if tree.get("$") != "bytes" or len(tree) != 2:
        return None
    try:
        decoded = decode_bytes(base64.b64decode(tree["v"], validate=True))
    except (KeyError, TypeError, ValueError):  # an imported tree may be mislabelled
        return None
    if decoded is None or (encode := decoded.encode) is None:
        return decoded
    return Decoded(decoded.value, lambda value: {**tree, "v": base64.b64encode(encode(value)).decode()})


BASE64 = Encoding(str, (";base64,", rf'"{_RUN}\\*+"(?!:)'), _string)
STEP_BYTES = Encoding(dict, (r'"\$":"bytes"',), _step_bytes)
