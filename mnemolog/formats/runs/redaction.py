"""Passes a run's text through a caller's function, and leaves alone the structure that a replay needs."""

import base64
import re
from collections.abc import Callable
from functools import lru_cache
from itertools import groupby
from typing import Any

from msgspec.structs import replace

from mnemolog.domain.encodings.archives import WHY_UNREADABLE, Allowance
from mnemolog.domain.encodings.chunks import Slot, possible_texts, spread
from mnemolog.domain.encodings.decoder import decode, encoded_again
from mnemolog.domain.encodings.encoding import Decoded
from mnemolog.domain.errors import Invalid
from mnemolog.domain.runs.classes import is_own_module
from mnemolog.domain.runs.run_data import RunData, StepData
from mnemolog.domain.runs.typed import Tree
from mnemolog.domain.values import check_text

Redact = Callable[[str], str]
_NOT_TEXT = frozenset({"item", "datetime", "date", "time", "timedelta", "uuid", "decimal", "float"})
_OUR_KEYS = frozenset({"args", "kwargs", "of", "with", "state", "details"})  # how a call's inputs are wrapped
_OUR_KINDS = ("read", "write", "value")  # steps that Mnemolog names itself
_SURROGATE = re.compile("[\ud800-\udfff]").search
_CACHED_STRINGS = 2**16  # a history repeats its strings at every step


class Redactor:
    def __init__(self, redact: Redact) -> None:
        if not callable(redact):
            raise Invalid(f"redact must be a function from string to string, not {type(redact).__name__}.")
        self._redact = redact
        self._allowance = Allowance()
        self._text = lru_cache(_CACHED_STRINGS)(self._checked)
        self._string = lru_cache(_CACHED_STRINGS, typed=True)(self._read_through)

    def run(self, run: RunData) -> RunData:
        self._allowance = Allowance()
        return replace(
            run,
            name=self._name(run.name),
            objective=self._plain(run.objective),
            error=self._plain(run.error),
            metadata=self._plain(run.metadata),
            tags=tuple(filter(None, map(self._text, run.tags))),
            subjects=tuple(filter(None, map(self._text, run.subjects))),
        )

    def step(self, step: StepData) -> StepData:
        self._allowance = Allowance()
        inputs = self._tree(step.inputs)
        self._allowance = Allowance()  # the result is a body of its own
        return replace(
            step,
            name=step.name if step.kind in _OUR_KINDS else self._name(step.name),
            inputs=inputs,
            result=self._exception(step.result) if step.raised else self._tree(step.result),
            error=self._plain(step.error),
            model=self._plain(step.model) or None,
        )

    def _name(self, name: str) -> str:
        return self._text(name) or "redacted"

    def _exception(self, tree: Tree) -> Tree:
        return {**tree, "text": self._text(tree["text"]), "attributes": self._fields(tree["attributes"])}

    def _checked(self, text: str) -> str:
        redacted = self._redact(str(text))
        # Decoded bytes that aren't UTF-8 go in as surrogates, and may come back.
        is_bytes = isinstance(redacted, str) and _SURROGATE(text)
        return redacted if is_bytes else check_text(redacted, "What the redactor returns")

    def _decode(self, value: Any) -> Decoded | None:
        decoded = decode(value, self._allowance)
        if self._allowance.is_unreadable:
            raise Invalid(f"The run holds {WHY_UNREADABLE}, so the redactor can't be shown all of its text.")
        return decoded

    def _read_through(self, text: str) -> str:
        """Redact the decoded text, or if that changes nothing, the stored form: a key may happen to be valid base64."""
        if (decoded := self._decode(text)) and (edited := self._plain(decoded.value)) != decoded.value:
            return str(encoded_again(text, decoded, edited))
        return self._text(text)

    def _plain(self, value: Any) -> Any:
        if isinstance(value, str):
            return self._string(value)
        if decoded := self._decode(value):
            return encoded_again(value, decoded, self._plain(decoded.value))
        if isinstance(value, list):
            return [self._plain(item) for item in value]
        return self._mapping(value, self._plain) if isinstance(value, dict) else value

    def _tree(self, tree: Tree) -> Tree:
        if isinstance(tree, str):
            return self._string(tree)
        if decoded := self._decode(tree):
            walk = self._tree if isinstance(tree, list) else self._plain
            return encoded_again(tree, decoded, walk(decoded.value))
        if isinstance(tree, list):
            items = [self._tree(item) for item in tree]
            return self._across_items(tree, items) if type(tree) is list else items
        if isinstance(tree, dict):
            return {**tree, "v": self._tagged(tree)} if "$" in tree else self._mapping(tree, self._tree)
        return tree

    def _across_items(self, before: list[Tree], items: list[Tree]) -> list[Tree]:
        """A list may be chunks of one text, so the redactor also sees its redacted items joined."""
        originals = possible_texts(before)
        for old, new in zip(originals, possible_texts(items), strict=False):
            pairs = zip(old, new, strict=False)
            for joinable, group in groupby(pairs, self._may_be_chunk):
                slots = [slot for _, slot in group]
                pieces = [slot.text for slot in slots]
                if joinable and len(slots) > 1 and (whole := self._checked("".join(pieces))) != "".join(pieces):
                    for slot, piece in zip(slots, spread(pieces, whole), strict=True):
                        slot.put(piece)
        return items

    def _may_be_chunk(self, slots: tuple[Slot, Slot]) -> bool:
        """An item is no chunk if the redactor replaced all of it, or would change it a second time."""
        old, new = slots[0].text, slots[1].text
        if old == new:
            return True
        return (old[:1] == new[:1] or old[-1:] == new[-1:]) and self._text(new) == new

    def _tagged(self, tree: Tree) -> Tree:
        tag, value = tree["$"], tree["v"]
        if tag in _NOT_TEXT:
            return value
        if tag == "bytes":
            return self._bytes(value)
        if tag in ("set", "frozenset"):  # as the encoder would write the redacted set
            items = {repr(item): item for item in map(self._tree, value)}
            return [items[key] for key in sorted(items)]
        if tag == "object" and "$" not in value:
            # Later steps' inputs refer to an inlined item by its id, which is random.
            kept = {"id": value["id"]} if is_own_module(tree.get("module")) and "id" in value else {}
            return self._fields(value) | kept
        if tag == "dict":
            pairs = [[self._tree(key), self._tree(item)] for key, item in value]
            _require_distinct(len({repr(key) for key, _ in pairs}), len(value))
            return pairs
        return self._tree(value)

    def _fields(self, fields: dict[str, Tree]) -> Tree:
        return {name: self._tree(value) for name, value in fields.items()}

    def _mapping(self, mapping: dict[str, Any], walk: Callable[[Any], Any]) -> dict[str, Any]:
        redacted = {key if key in _OUR_KEYS else self._text(key): walk(value) for key, value in mapping.items()}
        _require_distinct(len(redacted), len(mapping))
        return redacted

    def _bytes(self, encoded: str) -> str:
        """A picture or a PDF may hold text too. Bytes that aren't UTF-8 pass through as surrogates."""
        text = self._redact(base64.b64decode(encoded).decode(errors="surrogateescape"))
        if not isinstance(text, str):
            raise Invalid(f"What the redactor returns must be a string, not {type(text).__name__}.")
        return base64.b64encode(text.encode(errors="surrogateescape")).decode()


def _require_distinct(after: int, before: int) -> None:
    if after < before:
        raise Invalid(
            "The redactor made two keys of one dict the same, which would lose a value. "
            "Give different texts different replacements, such as a number for each."
        )
