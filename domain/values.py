"""Checks on what callers hand in. Whatever passes is stored, and comes back, exactly as it was given."""

from collections.abc import Collection, Iterable
from math import isfinite
from typing import Any

import msgspec

from mnemolog.domain import limits
from mnemolog.domain.errors import Invalid, LimitExceeded

_PLAIN = frozenset({str, bool, type(None)})
_INTEGER_BITS = 8192  # well inside what Python will convert to and from digits
_SMALL_BITS = 64
_CONTAINERS = (dict, list, tuple, set, frozenset)
_STRINGS = (str, bytes, bytearray)
_MEASURED_DEPTH = 4 * limits.NESTING_DEPTH  # whatever is deeper is refused for that
_SIZEABLE_BYTES = 256
_encode = msgspec.json.Encoder().encode


def check_text(text: object, what: str) -> str:
    if not isinstance(text, str):
        raise Invalid(f"{what} must be a string, not {type(text).__name__}.")
    if not text.isascii():
        try:
            text.encode()
        except UnicodeEncodeError:
            raise _not_unicode(what) from None
    return str.__str__(text) if type(text) is not str else text


def check_name(name: object, what: str) -> str:
    if name is None or name == "":
        raise Invalid(f"{what} is {name!r}. Give a name, or leave the argument out if you mean none.")
    text = check_text(name, what)
    limits.enforce(what, len(text), limits.NAME_CHARACTERS, "characters", "Use a shorter name.")
    return text


def check_names(names: object, what: str) -> tuple[str, ...]:
    """A list of names, each once, in the order given."""
    if isinstance(names, str | bytes | dict) or not isinstance(names, Collection):
        raise Invalid(f"{what} must be a list of strings, not {type(names).__name__}.")
    limits.enforce(what, len(names), limits.REFERENCES, "entries", "Split the item.")
    return tuple(dict.fromkeys(check_name(name, f"An entry of {what}") for name in names))


def check_choice(value: object, what: str, choices: Iterable[str]) -> Any:
    for choice in choices:
        if value == choice:
            return choice
    raise Invalid(f"{what} must be one of {', '.join(choices)}; got {repr(value)[:60]}.")


def check_count(value: object, what: str, least: int = 0) -> int:
    if isinstance(value, bool) or not isinstance(value, int) or not least <= value < 2**63:
        raise Invalid(f"{what} must be a whole number, {least} or more.")
    return value


def check_flag(value: object, what: str) -> bool:
    if not isinstance(value, bool):
        raise Invalid(f"{what} must be True or False, not {type(value).__name__}.")
    return value


def check_size(value: object, what: str, limit_bytes: int) -> None:
    """Refuse what can't fit, without writing it out: forty lists that each hold the last twice make a terabyte."""
    if (size := _least_bytes(value, 0, {})) > limit_bytes:
        limits.enforce(what, min(size, 2**63), limit_bytes, "bytes or more", "Split it, or keep it in a file.")


def _least_bytes(value: Any, depth: int, known: dict[int, int]) -> int:
    """A lower bound on the size of a value's JSON. A large part is measured once, however often it occurs."""
    if not isinstance(value, _CONTAINERS) or depth > _MEASURED_DEPTH:
        return len(value) if isinstance(value, _STRINGS) else value.bit_length() // 4 if type(value) is int else 0
    if (size := known.get(id(value))) is None:
        size = 0
        for child in (*value, *value.values()) if isinstance(value, dict) else value:
            size += 1 + (len(child) if type(child) is str else _least_bytes(child, depth + 1, known))
        if size > _SIZEABLE_BYTES:
            known[id(value)] = size
    return size


def check_json(value: object, what: str, limit_bytes: int = limits.STEP_BYTES) -> None:
    """Refuse what JSON would alter: NaN, tuples, bytes, times, keys that aren't strings."""
    if type(value) is not dict or not _is_small_and_flat(value, limit_bytes):
        check_size(value, what, limit_bytes)
        _check_tree(value, what, 0)


def _is_small_and_flat(fields: dict[Any, Any], room: int) -> bool:
    """Most messages and metadata are small and flat, and then one pass checks both their size and their types."""
    for key, child in fields.items():
        if type(key) is not str:
            return False
        if type(child) is str:
            room -= len(child)
        elif type(child) is not int or child.bit_length() > _SMALL_BITS:
            return False
        room -= len(key) + _SMALL_BITS
    return room >= 0


def _check_tree(value: object, what: str, depth: int) -> None:
    if isinstance(value, dict):
        for key in value:
            if not isinstance(key, str):
                raise Invalid(f"{what} has a key of type {type(key).__name__}. Keys must be strings.")
        children: Iterable[object] = value.values()
    elif isinstance(value, list):
        children = value
    else:
        return _check_scalar(value, what)
    if depth >= limits.NESTING_DEPTH:
        raise LimitExceeded(f"{what} is nested more than {limits.NESTING_DEPTH} deep, or contains itself. Flatten it.")
    for child in children:
        if type(child) not in _PLAIN:
            _check_tree(child, what, depth + 1)
    return None


def _check_scalar(value: object, what: str) -> None:
    if isinstance(value, float):
        if not isfinite(value):
            raise Invalid(f"{what} holds {value}, which JSON can't keep. Use None or a string.")
    elif isinstance(value, int):
        limits.enforce(f"A number in {what}", value.bit_length(), _INTEGER_BITS, "bits", "Store it as a string.")
    elif value is not None and not isinstance(value, str):
        raise Invalid(
            f"{what} holds a {type(value).__name__}, which would not come back as it went in. "
            "Use strings, numbers, booleans, None, lists and dicts."
        )


def check_metadata(metadata: object) -> dict[str, Any]:
    if metadata is None:
        return {}
    if not isinstance(metadata, dict):
        raise Invalid(f"metadata must be a dict, not {type(metadata).__name__}.")
    check_json(metadata, "metadata", limits.METADATA_BYTES)
    encode(metadata, "metadata", limits.METADATA_BYTES)
    return metadata


def encode(body: object, what: str, limit_bytes: int = limits.MESSAGE_BYTES) -> bytes:
    """The JSON that will be stored for a body whose values have been checked."""
    try:
        payload = _encode(body)
    except UnicodeEncodeError:
        raise _not_unicode(what) from None
    except (TypeError, ValueError) as error:
        raise Invalid(f"{what} can't be stored as JSON: {error}. Convert it to a plain value.") from None
    if len(payload) > limit_bytes:
        limits.enforce(what, len(payload), limit_bytes, "bytes", "Split it, or keep it in a file.")
    return payload


def _not_unicode(what: str) -> Invalid:
    return Invalid(
        f"{what} holds a lone surrogate, which is not Unicode text; it was probably cut in the middle of an emoji. "
        "Repair it first, for example with text.encode(errors='replace').decode()."
    )
