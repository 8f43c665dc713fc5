"""A step's values. Messages, records and decisions in them are stored as references, and read back through the gate."""

from collections.abc import Callable, Iterator
from typing import Any

import msgspec

from mnemolog.domain.errors import Invalid
from mnemolog.domain.results import Artifact, Decision, Hit, Hits, Message, Proposal, Record, hit_of, moved_lines
from mnemolog.domain.runs import failures, typed
from mnemolog.domain.runs.typed import Encoder, Tree, tagged
from mnemolog.domain.runs.within import Within
from mnemolog.domain.values import check_text
from mnemolog.engine.runs.step_state import Answer
from mnemolog.engine.transport import Transport

ITEM = "item"
# For each type of item that one event holds whole, a function that gives the reference of that event.
REFERENCES: dict[type, Callable[[Any], str]] = {
    Message: lambda message: message.id,
    Record: lambda record: f"{record.id}.{record.version}",
    Proposal: lambda proposal: f"{proposal.id}.{proposal.version}",
    Artifact: lambda artifact: f"{artifact.id}.{artifact.version}",
    Decision: lambda decision: decision.id,
}


class Encoded:
    """A value that another process has already made a tree of."""

    def __init__(self, tree: Tree) -> None:
        self.tree = tree


def encoder(what: str, *, modules: bool = True, cited: list[str] | None = None) -> Encoder:
    """Make an encoder that stores items as references, and adds each such reference to `cited`."""

    def special(value: Any, encoder: Encoder) -> Tree:
        if reference_of := REFERENCES.get(type(value)):
            if cited is not None:
                cited.append(reference_of(value))
            return tagged(ITEM, reference_of(value))
        if type(value) is Encoded:
            return value.tree
        if type(value) is Hit:
            moved = [lines] if (lines := moved_lines(value)) else []
            return tagged("hit", encoder.tree([value.item, value.score, value.explanation, *moved]))
        if type(value) is Hits:
            return tagged("hits", encoder.tree([list(value), value.receipt, value.scope, value.warning]))
        return None

    return Encoder(what, special, modules=modules)


def raising(error: Exception, what: str) -> Answer:
    """Make the answer of a step that raised this exception."""
    return Answer(typed.text_of(failures.tree_of(error, encoder(what)), what), True)


def decoded(text: bytes, transport: Transport, within: Within | None) -> tuple[Tree, Callable[[Tree], Any]]:
    """Return a recorded tree, and a function that revives any part of it. Items come back as they were then."""
    tree = msgspec.json.decode(text)
    references = list(dict.fromkeys(_references(tree))) if cites_items(text) else []
    items = dict(zip(references, transport.run_store.items(within, references), strict=True)) if references else {}

    def special(tag: str, value: Any) -> Any:
        return items[value] if tag == ITEM else _special(tag, value)

    return tree, lambda part: typed.revive(part, special)


def cites_items(text: bytes) -> bool:
    return b'"$":"item"' in text


def _references(tree: Tree) -> Iterator[str]:
    if type(tree) is dict and tree.get("$") == ITEM:
        yield check_text(tree.get("v"), "A recorded reference")
    elif type(tree) in (dict, list):
        for child in tree.values() if type(tree) is dict else tree:
            yield from _references(child)


def _special(tag: str, value: Any) -> Any:
    if tag == "hit":
        return hit_of(*value)
    if tag == "hits":
        return Hits(*value)
    raise Invalid(f"The recording holds a value of the unknown kind {tag[:40]!r}. Upgrade Mnemolog.")
