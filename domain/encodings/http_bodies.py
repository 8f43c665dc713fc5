"""A recorded HTTP response whose text is not UTF-8. The recorder keeps its bytes, one to a character."""

from typing import Any

from mnemolog.domain.encodings.binary import charset_of, decode_bytes, is_plain_text
from mnemolog.domain.encodings.encoding import Decoded, Encoding, Parts

_ESCAPE = b"\x1b"  # ISO-2022 switches alphabets with it, and is otherwise ASCII


def _response(stored: dict[str, Any]) -> Decoded | None:
    if "status" not in stored or not isinstance(text := stored.get("text"), str):
        return None
    if not isinstance(headers := stored.get("headers"), dict):
        return None
    charset = charset_of(str(headers.get("content-type")))
    try:
        data = text.encode("latin-1" if stored.get("encoding") == "latin-1" else "utf-8")
    except UnicodeEncodeError:
        return None
    if (is_plain_text(data) and _ESCAPE not in data) or (body := decode_bytes(data, charset)) is None:
        return None

    def encode(edited: list[Any]) -> dict[str, Any]:
        assert body.encode is not None
        written = data if edited[0] == body.value else body.encode(edited[0])
        return {**edited[1], "text": written.decode("latin-1"), "encoding": "latin-1"}

    rest = {name: value for name, value in stored.items() if name not in ("text", "encoding")}
    return Decoded(Parts([body.value, rest]), encode, body.value)


HTTP_BODY = Encoding(dict, ('"encoding":"latin-1"', r"\\u00[01]"), _response)
