"""The labels of all that a run's code may be holding."""

import threading
from contextlib import suppress

from msgspec.structs import replace

from mnemolog.domain.errors import Invalid
from mnemolog.domain.labels import Classification, Purposes, narrowest, strictest
from mnemolog.domain.runs.steps import StepEvent


class Exposure:
    """It is shared by a run and the runs that are opened inside it, because values pass freely between them.

    Each of them labels its next step with it, and the log then labels that run's writes from its journal.
    """

    def __init__(self) -> None:
        self.classification: Classification = "public"
        self.purposes: Purposes = ()
        self.opened_with_purposes = False  # A worker knows the names of those purposes, but not their ids.
        self._lock = threading.Lock()

    def add(self, classification: Classification, purposes: Purposes) -> None:
        """Raises `Invalid` if no purpose would be left."""
        with self._lock:
            self.purposes = narrowest(self.purposes, purposes)
            self.classification = strictest(self.classification, classification)

    def add_recorded(self, facts: StepEvent) -> None:
        """A recording's purposes may clash with those of another that was made beside it. It must still be played."""
        self.add(facts.classification, ())
        with suppress(Invalid):
            self.add("public", facts.purposes)

    def label(self, facts: StepEvent) -> StepEvent:
        if self.classification == "public" and not self.purposes:
            return facts
        classification = strictest(facts.classification, self.classification)
        return replace(facts, classification=classification, purposes=narrowest(facts.purposes, self.purposes))
