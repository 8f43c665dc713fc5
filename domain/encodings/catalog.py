"""Every encoding that can be read. None needs its framework, so any process can read what any adapter stored."""

from mnemolog.domain.encodings.base64_text import BASE64, STEP_BYTES
from mnemolog.domain.encodings.checkpoint_parts import CHECKPOINT_PART
from mnemolog.domain.encodings.encoding import Encoding
from mnemolog.domain.encodings.http_bodies import HTTP_BODY
from mnemolog.domain.encodings.langgraph import OLD_CHECKPOINT, STATE_BYTES
from mnemolog.domain.encodings.streams import STREAMS

ENCODINGS: tuple[Encoding, ...] = (
    *STREAMS,
    CHECKPOINT_PART,
    BASE64,
    STEP_BYTES,
    HTTP_BODY,
    STATE_BYTES,
    OLD_CHECKPOINT,
)
