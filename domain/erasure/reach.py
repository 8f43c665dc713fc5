"""How far an erasure has come. Every rule of the erasure reads this, and only the lineage walk adds events to it."""

from collections import defaultdict
from collections.abc import Callable
from typing import Any

from mnemolog.domain.erasure.boundary import Boundary
from mnemolog.domain.erasure.lineage import LineageLink, Relation
from mnemolog.domain.erasure.texts import TextReader
from mnemolog.domain.events import Envelope
from mnemolog.domain.governance.erasures import ErasureStarted
from mnemolog.domain.governance.holds import HoldCoverage
from mnemolog.domain.ids import split_reference
from mnemolog.domain.ports import Log

LinkIndex = Callable[[str, Relation, Relation], list[LineageLink]]
"""Given a stream and two relations, it returns the links to the stream whose relation lies between the two."""


class Reach:
    def __init__(self, log: Log, index: LinkIndex, request: ErasureStarted) -> None:
        self.log = log
        self.request = request
        self.boundary = Boundary(log, request.project)
        self.holds_on = HoldCoverage(log, request.holds).holds_on
        self.texts = TextReader()
        self.streams: set[str] = set()
        """The streams that have been reached whole."""
        self.versions: defaultdict[str, set[int]] = defaultdict(set)
        """For each other stream, the versions that have been reached one by one."""
        self.divisible = {split_reference(target)[0] for target in request.taken_alone}
        """The records whose versions may go one by one. Any other record goes whole."""
        self.new_links: defaultdict[str, list[LineageLink]] = defaultdict(list)
        """The links of the events that are too new for the index, by their target."""
        self._index = index

    def has(self, envelope: Envelope[Any]) -> bool:
        return envelope.stream in self.streams or envelope.version in self.versions.get(envelope.stream, ())

    def links(self, target: str, first: Relation, last: Relation | None = None) -> list[LineageLink]:
        """Return the links to a stream that have one relation or, with `last`, any in a range of them."""
        last = first if last is None else last
        new = (link for link in self.new_links.get(target, ()) if first <= link.relation <= last)
        return [*self._index(target, first, last), *new]
