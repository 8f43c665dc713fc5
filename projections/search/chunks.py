"""Cutting a text into pieces that an embedding model reads to their end."""

SCHEME = "chunks-1"  # part of a vector space's name
_CHUNK_BYTES = 700  # under 256 tokens, in English and in Chinese
_OVERLAP_BYTES = 100


def chunks(text: str) -> list[str]:
    """Return overlapping pieces that cover the text, cut at spaces where there are any."""
    data = text.strip().encode()
    pieces, start = [], 0
    while len(data) - start > _CHUNK_BYTES:
        end = _last_space(data, start + _CHUNK_BYTES)
        pieces.append(data[start:end])
        start = _last_space(data, end - _OVERLAP_BYTES // 2)
    pieces.append(data[start:])
    # A character cut in two is whole in the neighbouring piece.
    return [piece for raw in pieces if (piece := raw.decode(errors="ignore").strip())]


def _last_space(data: bytes, before: int) -> int:
    found = data.rfind(b" ", before - _OVERLAP_BYTES // 2, before)
    return before if found < 0 else found
