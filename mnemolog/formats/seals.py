"""Reading seals, proofs and evidence bundles from files, however they were saved. None of it needs a store."""

import os
from collections.abc import Iterator
from pathlib import Path

import msgspec

from mnemolog.domain import limits
from mnemolog.domain.errors import Invalid
from mnemolog.formats.source import BAD_INPUT, BLANKS, Source, located
from mnemolog.infrastructure.private_files import file_at
from mnemolog.operations.seals import bundles
from mnemolog.operations.seals.bundles import Evidence, Line
from mnemolog.operations.seals.notes import NOTE_CHARACTERS, Seal
from mnemolog.operations.seals.proofs import Proof

_PROOF_CHARACTERS = 64 * 2**20  # an envelope may list every item of an erasure
_LINE_CHARACTERS = 4 * limits.STEP_BYTES + _PROOF_CHARACTERS  # the largest body, with every character escaped


def read_seal(path: Path) -> Seal:
    with located(path.name, BAD_INPUT):
        return Seal.from_text(_whole(path, NOTE_CHARACTERS))


def read_proof(path: Path) -> Proof:
    with located(path.name, BAD_INPUT):
        return Proof.from_json(_whole(path, _PROOF_CHARACTERS))


def verify_evidence(path: str | os.PathLike[str], key: str) -> Evidence:
    """Check an evidence bundle, with no store. The result is true if the bundle is genuine and whole.

    Args:
        path: The file that `evidence` wrote.
        key: The public key that signed the bundle, or an earlier key that handed over to that one.

    Raises:
        Invalid: The file is not an evidence bundle.
    """
    file = file_at(path, "A bundle", "evidence.jsonl")
    with located(file.name, BAD_INPUT):
        return bundles.check(_decoded(file), key)


def _decoded(path: Path) -> Iterator[Line]:
    decoder: msgspec.json.Decoder[Line] = msgspec.json.Decoder(Line)
    for number, line in enumerate(_lines(path), 1):
        try:
            if text := line.strip(BLANKS):
                yield decoder.decode(text)
        except (msgspec.DecodeError, UnicodeError, RecursionError) as error:
            raise Invalid(f"Line {number} is not part of an evidence bundle ({error}). Get a fresh copy.") from None


def _lines(path: Path) -> Iterator[str]:
    """Yield the file's lines. `Source.lines` would not do, since a step's body can be longer than it allows."""
    pieces: list[str] = []
    size = 0
    for chunk in Source(path).chunks():
        *ends, rest = chunk.split("\n")
        for end in ends:
            yield "".join([*pieces, end])
            pieces, size = [], 0
        pieces.append(rest)
        size += len(rest)
        limits.enforce("A line", size, _LINE_CHARACTERS, "characters or more", "This is not an evidence bundle.")
    yield "".join(pieces)


def _whole(path: Path, most: int) -> str:
    text = ""
    for chunk in Source(path).chunks():
        text += chunk
        limits.enforce("The file", len(text), most, "characters or more", "Check that it is the right one.")
    return text.strip(BLANKS)
