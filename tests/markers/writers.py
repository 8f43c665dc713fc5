"""Markers, and the people who write them. A marker is a made-up word that is used for one argument of one call."""

import itertools
import re
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal

import mnemolog

TENANT = "acme"
PREFIX = "zqx"
# Only lower-case consonants, which neither the keyword index's stemmer nor the masking of errors changes.
MARKER = re.compile(f"{PREFIX}[bcdfghjkmnp]{{4}}k")
PERSON = f"{PREFIX}ppppk"  # the name of the person who is erased is a marker too
Kind = Literal["text", "name", "key", "query", "passing", "unstored"]


@dataclass(frozen=True)
class Way:
    """One way of writing. `write` takes a `Writer`. An adapter's returns a function that loads what it stored."""

    write: Callable
    takes: frozenset[str]
    """Which of `labels`, `scope`, `receipt` and `speaker` it passes on from its writer."""
    administrative: bool
    """It is an officer's act about the person. Nobody else repeats it, and what it stores has no labels."""

    @property
    def name(self):
        return self.write.__name__


class Table(list):
    def way(self, *takes, administrative=False):
        def add(write):
            self.append(Way(write, frozenset(takes), administrative))
            return write

        return add


@dataclass(frozen=True)
class Use:
    role: str
    way: Way
    argument: str
    kind: Kind

    def __str__(self):
        return f"{self.way.name}: {self.argument} ({self.role})"


class Ledger(dict[str, Use]):
    """Every marker that has been handed out, with what it was used for."""

    def __init__(self):
        self._unused = ("".join(letters) for letters in itertools.product("bcdfghjkmnp", repeat=4))

    def issue(self, use):
        marker = f"{PREFIX}{next(self._unused)}k"
        self[marker] = use
        return marker

    def where(self, test):
        return {marker for marker, use in self.items() if test(use)}

    def describe(self, markers):
        return sorted(str(self[marker]) for marker in markers)


@dataclass
class Writer:
    """Someone who is about to write in one way. Each of the methods gives a new marker, in the form of an argument."""

    store: mnemolog.Store
    ledger: Ledger
    folder: Path
    role: str
    way: Way
    address: dict
    labels: dict = field(default_factory=dict)
    scope: dict = field(default_factory=dict)
    receipt: str | None = None
    speaker: str | None = None
    quotation: str = ""

    def __post_init__(self):
        self.mem = self.store.memory(tenant=TENANT, **self.address)

    def text(self, argument):
        return f"{self.quotation} {self._marker(argument, 'text')}".strip()

    def data(self, argument):
        return {self._marker(f"{argument}'s key", "name"): [self._marker(f"{argument}'s value", "name")]}

    def name(self, argument):
        return self._marker(argument, "name")

    def key(self, call):
        return {"idempotency_key": self._marker(f"{call}'s idempotency_key", "key")}

    def query(self, argument, matching):
        """A query is stored only if it finds something, so it includes words that will match."""
        return f"{matching} {self._marker(argument, 'query')}"

    def passing(self, argument):
        """For an argument that is hashed or only consulted, and so is stored at most as the input of a run's step."""
        return self._marker(argument, "passing")

    def unstored(self, argument):
        """For an argument that must never reach the store at all."""
        return self._marker(argument, "unstored")

    def file(self, name, content):
        path = self.folder / self.role / self.way.name / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(content, encoding="utf-8")
        return path

    def _marker(self, argument, kind):
        return self.ledger.issue(Use(self.role, self.way, argument, kind))
