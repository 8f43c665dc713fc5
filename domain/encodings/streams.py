"""A model's streamed answer, whose text is split over many events, as the HTTP recorder and the adapters store it."""

import base64
import re
from collections.abc import Callable, Iterator
from typing import Any

from mnemolog.domain.encodings.binary import is_plain_text
from mnemolog.domain.encodings.chunks import copied, fields_of, split_texts, spread
from mnemolog.domain.encodings.encoding import Decoded, Encoding, Parts
from mnemolog.domain.encodings.json_text import parse_container, to_text

_STARTS_AS_STREAM = re.compile(r'\ufeff?\s{0,8}(?:data:|event:|id:|retry:|:|\{"[^\n]*+\n\{")').match
# An event's data may take several lines. A line that is one object is a chunk of a JSON Lines stream.
_EVENT = re.compile(
    r"(?:^|(?<=[\r\ufeff]))(?:(?P<data>data:[^\r\n]*+(?:(?:\r\n?|\n)data:[^\r\n]*+)*+)|\{[^\r\n]*+)", re.MULTILINE
)
_DATA_LINE = re.compile(r"data: ?([^\r\n]*)")
# While a stream is decoded, each piece is replaced by this number and its text's. Unlike a string, they aren't edited.
_PIECE = -(2**61)


def _joined(chunks: list[Any], finish: Callable[[list[Any]], Any]) -> Decoded | None:
    """Decode to the whole texts, and the chunks without their pieces. This changes `chunks`."""
    texts = split_texts(chunks)
    if not texts:
        return None
    pieces = [[slot.text for slot in slots] for slots in texts]
    for number, slots in enumerate(texts):
        for slot in slots:
            slot.holder[slot.key] = [_PIECE, number]
    wholes = Parts(map(_whole, pieces))

    def encode(edited: list[Any]) -> Any:
        cut = [
            iter(old if new == whole else spread(old, new))
            for old, whole, new in zip(pieces, wholes, edited[0], strict=True)
        ]
        return finish(_filled(edited[1], cut, drop_tokens=edited[0] != wholes))

    return Decoded(Parts([wholes, Parts(chunks)]), encode, wholes)


def _whole(pieces: list[str]) -> str:
    """Join pieces of text. A provider may send the two halves of a surrogate pair in different chunks."""
    text = "".join(pieces)
    return text if text.isascii() else text.encode("utf-16", "surrogatepass").decode("utf-16", "surrogatepass")


def _filled(value: Any, pieces: list[Iterator[str]], drop_tokens: bool) -> Any:
    """Put the pieces back. Log probabilities spell the old text out again, so they go if any text has changed."""
    if isinstance(value, list):
        if len(value) == 2 and value[0] == _PIECE and value[1] in range(len(pieces)):
            return next(pieces[value[1]], "")
        return [_filled(item, pieces, drop_tokens) for item in value]
    if not isinstance(value, dict):
        return value
    filled = {key: _filled(item, pieces, drop_tokens) for key, item in value.items()}
    if drop_tokens and filled.get("logprobs"):
        filled["logprobs"] = [] if isinstance(filled["logprobs"], list) else None
    return filled


def _event_stream(text: str) -> Decoded | None:
    """Decode server-sent events or JSON Lines. Anything but an event's JSON, such as `data: [DONE]`, stays text."""
    if not _STARTS_AS_STREAM(text):
        return None
    lines: list[Any] = []
    done = 0
    for match in _EVENT.finditer(text):
        for start, end, event in _events(match):
            lines += [text[done:start], event]
            done = end
    if text.startswith("{") and not any(map(_is_event, lines)):
        return None  # JSON Lines, but of separate records
    return _joined([*lines, text[done:]], lambda edited: "".join(map(_line, edited)))


def _events(match: re.Match[str]) -> list[tuple[int, int, dict[str, Any]]]:
    if not match["data"]:
        return [(*match.span(), event)] if isinstance(event := parse_container(match[0]), dict) else []
    lines = list(_DATA_LINE.finditer(match.string, *match.span()))
    if isinstance(event := parse_container("\n".join(line[1] for line in lines)), dict):
        return [(lines[0].start(1), match.end(), event)]
    # Some servers leave out the empty line between events.
    return [(*line.span(1), event) for line in lines if isinstance(event := parse_container(line[1]), dict)]


def _line(part: Any) -> str:
    return to_text(part) if isinstance(part, dict) else str(part)


def _is_event(chunk: Any) -> bool:
    if not isinstance(chunk, dict):
        return False
    fields = fields_of(chunk)
    choices = fields.get("choices")
    first = fields_of(choices[0]) if isinstance(choices, list) and choices and isinstance(choices[0], dict) else {}
    return (
        isinstance(fields.get("delta"), str | dict)
        or "delta" in first
        or {"text", "index"} <= first.keys()  # the older completions
        or {"model", "done"} <= fields.keys()  # Ollama
        or (fields is not chunk and str(chunk.get("type")).endswith("MessageChunk"))  # LangChain
    )


def _event_list(chunks: list[Any]) -> Decoded | None:
    """Decode events that a client has parsed, whether they are dictionaries or objects that a step recorded."""
    if len(chunks) < 2 or not any(map(_is_event, chunks)):
        return None
    return _joined(copied(chunks), lambda edited: edited)


def _raw_chunks(chunks: list[Any]) -> Decoded | None:
    """Decode bytes as they came off the network, which may be cut anywhere, even inside a character."""
    if len(chunks) < 2 or not all(isinstance(c, dict) and c.get("$") == "bytes" and len(c) == 2 for c in chunks):
        return None
    try:
        pieces = [base64.b64decode(chunk["v"], validate=True) for chunk in chunks]
    except (KeyError, TypeError, ValueError):
        return None
    if not is_plain_text(data := b"".join(pieces)):
        return None

    def encode(edited: str) -> list[Any]:
        old, new = [piece.decode("latin-1") for piece in pieces], edited.encode(errors="surrogateescape")
        cut = spread(old, new.decode("latin-1"))
        return [{"$": "bytes", "v": base64.b64encode(piece.encode("latin-1")).decode()} for piece in cut]

    return Decoded(data.decode(), encode)


def _raw_lines(chunks: list[Any]) -> Decoded | None:
    """Decode server-sent events that are a list of their lines, or of the pieces of text in which they arrived."""
    if len(chunks) < 2 or not isinstance(chunks[0], str) or not chunks[0].startswith(("data:", "event:")):
        return None
    if not all(isinstance(chunk, str) for chunk in chunks):
        return None
    if any("\n" in chunk for chunk in chunks):
        return Decoded("".join(chunks), lambda edited: spread(chunks, edited))
    return Decoded("\n".join(chunks), lambda edited: edited.split("\n"))


def _tokens(tokens: list[Any]) -> Decoded | None:
    """Decode log probabilities, which repeat an answer token by token. They are dropped if it is edited."""
    if len(tokens) < 2 or not all(isinstance(token, dict) and "logprob" in fields_of(token) for token in tokens):
        return None
    text = "".join(str(fields_of(token).get("token")) for token in tokens)
    return Decoded(Parts([text, Parts(tokens)]), lambda _: [], text)


def _answer_with_tokens(text: str) -> Decoded | None:
    if not text.startswith(("{", "[")) or '"logprob"' not in text or (answer := parse_container(text)) is None:
        return None
    return Decoded(answer, to_text, Parts())


STREAMS = (
    Encoding(str, ("data:", r"\\n\{"), _event_stream),
    Encoding(str, ("logprob",), _answer_with_tokens),
    Encoding(list, ('"delta":', '"choices":', '"done":', 'MessageChunk"'), _event_list),
    Encoding(list, (r'"\$":"bytes"',), _raw_chunks),
    Encoding(list, ('"data:', '"event:'), _raw_lines),
    Encoding(list, ("logprob",), _tokens),
)
