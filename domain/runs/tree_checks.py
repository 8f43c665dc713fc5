"""Checks on a step's value that arrives as a JSON tree, because this library may not have made it."""

from itertools import chain

import msgspec

from mnemolog.domain import limits
from mnemolog.domain.errors import Invalid, LimitExceeded
from mnemolog.domain.runs import typed
from mnemolog.domain.values import check_size

_TREE_DEPTH = 4 * limits.NESTING_DEPTH  # One level of a value can take several levels of its tree.


def checked_text(tree: typed.Tree, what: str) -> bytes:
    """Return the compact JSON of a tree, or raise if it could not be stored and read back unchanged."""
    check_size(tree, what, limits.STEP_BYTES)
    try:
        text = typed.text_of(tree, what)
        if text.count(b"[") + text.count(b"{") >= _TREE_DEPTH and _is_too_deep(tree):
            raise RecursionError
        if msgspec.json.decode(text) != tree or (b'"$":' in text and not _well_tagged(tree)):
            raise Invalid(f"{what} is not a JSON tree. Make one with tree_of().")
    except RecursionError:
        raise LimitExceeded(f"{what} is nested too deeply, or contains itself. Flatten it.") from None
    return text


def _is_too_deep(tree: typed.Tree) -> bool:
    level = [tree]
    for _ in range(_TREE_DEPTH):
        nested = (one.values() if isinstance(one, dict) else one for one in level if isinstance(one, dict | list))
        if not (level := list(chain.from_iterable(nested))):
            return False
    return True


def _well_tagged(tree: typed.Tree) -> bool:
    if isinstance(tree, dict):
        tagged = "$" not in tree or (isinstance(tree["$"], str) and "v" in tree)
        return tagged and all(map(_well_tagged, tree.values()))
    return not isinstance(tree, list) or all(map(_well_tagged, tree))


def is_exception(tree: typed.Tree) -> bool:
    """Whether a tree has the form that `failures.tree_of` gives an exception."""
    match tree:
        case {"types": [_, *_] as types, "text": str(), "attributes": dict() as attributes}:
            members = tree.get("members", [])
            listed = isinstance(attributes.get("args", []), list) and isinstance(members, list)
            return listed and all(map(_names_a_class, types)) and all(map(is_exception, members))
    return False


def _names_a_class(kind: typed.Tree) -> bool:
    return isinstance(kind, list) and list(map(type, kind)) == [str, str] and "\0" not in "".join(kind)
