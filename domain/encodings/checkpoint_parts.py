"""The later parts of a large pickle in an Agent Framework checkpoint, as the first release stored them.

It cut a checkpoint's JSON every 100,000 characters, even inside a pickle's base64. Such a part begins in the middle of
the base64, and nothing in it says where a byte begins.
"""

import re

from mnemolog.domain.encodings.base64_text import from_base64
from mnemolog.domain.encodings.binary import printable_share
from mnemolog.domain.encodings.encoding import Decoded, Encoding, Parts

_CONTINUATION = re.compile(
    r'(?=.{100000}$)[A-Za-z0-9+/]++={0,2}"?,?$|[A-Za-z0-9+/]{8,}+={0,2}(?=", (?:"__type__|$))'
).match


def _continuation(text: str) -> Decoded | None:
    if not (match := _CONTINUATION(text)):
        return None
    run = match[0].rstrip('=",')
    data = max((from_base64(run[skipped:]) for skipped in range(4)), key=printable_share)
    return Decoded(Parts([data.decode(errors="surrogateescape"), text[match.end() :]]))


CHECKPOINT_PART = Encoding(str, (r'"agent-framework","parts"',), _continuation)
