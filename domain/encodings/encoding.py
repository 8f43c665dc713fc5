"""What a decoder has to provide."""

from collections.abc import Callable
from typing import Any, NamedTuple


class Decoded(NamedTuple):
    """The content of an encoded value, and the way to encode it again.

    `value` is plain JSON, which may hold further encoded values and archives. It has to include all the text of the
    original, because callers read it instead. `encode` takes a copy of `value` in which some strings have been
    replaced, and returns what to store instead of the original. It is None if the value can only be read. `revealed` is
    given when the original already shows most of `value`, and is the part that it doesn't show.
    """

    value: Any
    encode: Callable[[Any], Any] | None = None
    revealed: Any = None


class Parts(list[Any]):
    """Values that a decoder has put side by side. They are not chunks of one text, so they are never joined."""


class Final(str):
    """Text that is not decoded any further."""


class Encoding(NamedTuple):
    """One way in which text is hidden in a JSON value.

    `decode` is offered every value whose type is `kind`, so it has to reject other values quickly. It returns None
    for those, and for a damaged value. It never raises, and never runs code that the value names. The JSON of every
    value that it accepts matches one of the regular expressions in `marks`, so that a search can skip most bodies
    without parsing them.
    """

    kind: type
    marks: tuple[str, ...]
    decode: Callable[[Any], Decoded | None]
