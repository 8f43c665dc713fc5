"""Where an event lies, and whether an erasure that is limited to one project may touch it."""

from functools import cache
from typing import Any, NamedTuple

from mnemolog.domain.events import Envelope
from mnemolog.domain.governance.grants import GrantIssued
from mnemolog.domain.governance.holds import HoldPlaced
from mnemolog.domain.labels import Labelled
from mnemolog.domain.links import LinkMade
from mnemolog.domain.names import NameBound
from mnemolog.domain.ports import Streams


class Owner(NamedTuple):
    """The ids of a partition's project and user. Each is empty where the partition is wider than that."""

    project: str = ""
    person: str = ""


class Boundary:
    def __init__(self, streams: Streams, project: str) -> None:
        """An empty `project` means that the erasure covers the whole tenant."""
        self._streams = streams
        self._project = project
        self.owner_of = cache(self._owner_of)

    def excludes(self, envelope: Envelope[Any]) -> bool:
        """Whether the event lies outside the project.

        Links, queries and idempotency keys never do, because they can't outlive what they refer to.
        """
        facts = envelope.facts
        if not self._project or isinstance(facts, LinkMade):
            return False
        if isinstance(facts, GrantIssued):
            return facts.project != self._project
        is_member = isinstance(facts, NameBound) and facts.kind == "member"
        is_placed = is_member or isinstance(facts, Labelled | HoldPlaced)
        return is_placed and self.owner_of(envelope.partition).project != self._project

    def is_in_another_project(self, envelope: Envelope[Any]) -> bool:
        """This is false for what the whole tenant shares, because the erasure's project reads that too."""
        return bool(self._project) and self.owner_of(envelope.partition).project not in ("", self._project)

    def _owner_of(self, partition: str) -> Owner:
        first = self._streams.event(partition, 1)
        if first is None:
            return Owner()
        envelope, facts = first.envelope, first.envelope.facts
        if not isinstance(facts, NameBound):  # a fork's private writes have the fork as their partition
            return self.owner_of(envelope.partition)
        if facts.kind in ("member", "agent"):
            return Owner(facts.parent, envelope.subjects[0] if envelope.subjects else "")
        return Owner(partition if facts.kind == "project" else "")
