"""Our own file of one run, as JSON Lines: a header, a line for each step, and a checksum.

A step's inputs and result are the file's values 2n-1 and 2n. Each is a list of pieces: JSON text, or
`[value, start, end]` for those bytes of an earlier value.
"""

from collections.abc import Iterable, Iterator
from hashlib import sha256
from typing import Any, TypeVar

import msgspec
from msgspec import Struct
from msgspec.structs import replace

from mnemolog.domain import limits
from mnemolog.domain.errors import Invalid
from mnemolog.domain.runs.pieces import Joiner, Pieces, Sharer
from mnemolog.domain.runs.run_data import RunData, StepData
from mnemolog.domain.runs.typed import Tree
from mnemolog.domain.values import encode
from mnemolog.formats.source import ROW_CHARACTERS

MARK = "mnemolog_run"
_VERSION = 1
EXPANDED_BYTES = 4 * 2**30  # what all of a file's values may come to, put together
_AGAIN = "Export the run again; to change its text, use a redactor."
_canonical = msgspec.json.Encoder(order="sorted").encode
T = TypeVar("T")


class _Step(Struct, frozen=True, forbid_unknown_fields=True):
    step: StepData
    inputs: Pieces
    result: Pieces


def lines(run: RunData, steps: Iterable[StepData]) -> Iterator[bytes]:
    checksum = sha256()
    for row in _rows(run, steps):
        line = encode(row, "A step's line", ROW_CHARACTERS)
        checksum.update(_canonical(msgspec.json.decode(line)))
        yield line + b"\n"
    yield msgspec.json.encode({"sha256": checksum.hexdigest()}) + b"\n"


def _rows(run: RunData, steps: Iterable[StepData]) -> Iterator[object]:
    sharer, sizes = Sharer(), _Sizes()

    def pieces(tree: Tree) -> Pieces:
        split = sharer.split(encode(tree, "A step's value", limits.STEP_BYTES))
        sharer.learn(split, sizes.add(split.pieces))  # so nothing is written that reading would refuse
        return split.pieces

    yield {MARK: _VERSION, "run": run}
    for step in steps:
        yield _Step(replace(step, inputs=None, result=None), pieces(step.inputs), pieces(step.result))


def read(header: dict[str, Any], rows: Iterator[Any]) -> tuple[RunData, Iterator[StepData]]:
    """The whole file is checked before any value is put together."""
    if header[MARK] != _VERSION:
        raise Invalid(f"this run file is of version {header[MARK]!r:.20}, and we read {_VERSION}. Upgrade Mnemolog.")
    run, checksum = _convert(header.get("run"), RunData), sha256(_checked(header))
    steps: list[_Step] = []
    sizes = _Sizes()
    for row in rows:
        if isinstance(row, dict) and "sha256" in row:
            if row["sha256"] != checksum.hexdigest():
                raise Invalid(f"the checksum doesn't match: the file has been edited or damaged. {_AGAIN}")
            for _ in rows:
                raise Invalid("more follows the run's checksum. Keep each run in its own file.")
            return run, _joined(steps)
        steps.append(_convert(row, _Step))
        checksum.update(_checked(row))
        sizes.add(steps[-1].inputs)
        sizes.add(steps[-1].result)
    raise Invalid(f"the file ends before its checksum, so it has been cut short. {_AGAIN}")


def _checked(row: object) -> bytes:
    """The checksum is of values and not of bytes, so line ends, indentation and the order of keys may change."""
    try:
        return _canonical(row)
    except (UnicodeError, RecursionError):
        raise Invalid(f"this line has been edited or damaged. {_AGAIN}") from None


def _convert(row: object, kind: type[T]) -> T:
    try:
        return msgspec.convert(row, kind)
    except (msgspec.ValidationError, UnicodeError) as error:
        raise Invalid(f"this line has been edited or damaged ({str(error)[:200]}). {_AGAIN}") from None


def _joined(steps: list[_Step]) -> Iterator[StepData]:
    values = [pieces for step in steps for pieces in (step.inputs, step.result)]
    joiner = Joiner(lambda number: values[number - 1])
    for number, row in enumerate(steps, 1):
        try:
            inputs, result = (msgspec.json.decode(joiner.text(value)) for value in (2 * number - 1, 2 * number))
        except (msgspec.DecodeError, UnicodeError, RecursionError):
            raise Invalid(f"the pieces of step {number} don't make JSON. {_AGAIN}") from None
        yield replace(row.step, inputs=inputs, result=result)


class _Sizes:
    """Works out each value's size without building it: forty lines that each double the last make a terabyte."""

    def __init__(self) -> None:
        self._sizes = [0]
        self._total = 0

    def add(self, pieces: Pieces) -> int:
        """Count the next value, and return its number."""
        size = sum(len(piece.encode()) if isinstance(piece, str) else self._range(*piece) for piece in pieces)
        self._total += size
        limits.enforce("a step's value, put together,", size, limits.STEP_BYTES, "bytes", "Split the step.")
        limits.enforce("the run, put together,", self._total, EXPANDED_BYTES, "bytes", "Record shorter runs.")
        self._sizes.append(size)
        return len(self._sizes) - 1

    def _range(self, value: int, start: int, end: int) -> int:
        if not (0 < value < len(self._sizes) and 0 <= start < end <= self._sizes[value]):
            raise Invalid(f"a piece refers to text that isn't there: the file has been edited or damaged. {_AGAIN}")
        return end - start
