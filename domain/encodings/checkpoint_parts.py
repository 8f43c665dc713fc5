"""The parts into which an Agent Framework checkpoint's JSON is cut, to fit in entries.

The first release cut even inside a pickle's base64. Such a part begins in the middle of the base64, and nothing in it
says where a byte begins.
"""

import re

import msgspec

from mnemolog.domain.encodings.base64_text import from_base64
from mnemolog.domain.encodings.binary import displayable, printable_share
from mnemolog.domain.encodings.encoding import Decoded, Encoding, Parts

PATH_JSON = b'"path":["agent-framework","parts"'
SEAM_CHARACTERS = 4000
_LONG_RUN = re.compile(r"[A-Za-z0-9+/]{64,}").findall
_CONTINUATION = re.compile(
    r'(?=.{100000}$)[A-Za-z0-9+/]++={0,2}"?,?$|[A-Za-z0-9+/]{8,}+={0,2}(?=", (?:"__type__|$))'
).match


def _continuation(text: str) -> Decoded | None:
    if not (match := _CONTINUATION(text)):
        return None
    return Decoded(Parts([_unaligned(match[0].rstrip('=",')), text[match.end() :]]))


def _unaligned(run: str) -> str:
    data = max((from_base64(run[skipped:]) for skipped in range(4)), key=printable_share)
    return data.decode(errors="surrogateescape")


def part_in(payload: bytes) -> tuple[str, str] | None:
    """If a body holds a part, return the name that all the parts of its checkpoint share, and its text."""
    if PATH_JSON not in payload:
        return None
    match msgspec.json.decode(payload):
        case {"metadata": {"path": ["agent-framework", "parts", str(name), _], "value": str(text)}}:
            return name, text
    return None


def across_cut(before: str, after: str) -> list[str]:
    """Return the text around the cut between two parts, both as it is stored and with its base64 decoded."""
    seam = before[-SEAM_CHARACTERS:] + after[:SEAM_CHARACTERS]
    return [seam, *(displayable(_unaligned(run)) for run in _LONG_RUN(seam))]


CHECKPOINT_PART = Encoding(str, (r'"agent-framework","parts"',), _continuation)
