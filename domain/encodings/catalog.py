"""Every encoding that can be read. None needs its framework, so any process can read what any adapter stored."""

from mnemolog.domain.encodings.encoding import Encoding

ENCODINGS: tuple[Encoding, ...] = ()
