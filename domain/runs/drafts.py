"""An entry of a journal, before its value is split into pieces."""

from typing import NamedTuple

import msgspec
from msgspec.structs import replace

from mnemolog.domain.governance.control import Secrets
from mnemolog.domain.runs.pieces import Split
from mnemolog.domain.runs.steps import CheckpointTaken, Entry, Inputs, Result, StepEvent, Tally
from mnemolog.domain.secrets import Screen


class EntryDraft(NamedTuple):
    """`text` is the whole JSON of its value, and the body's own `value` is still empty."""

    facts: StepEvent
    body: Inputs | Result | None = None
    text: bytes = b""
    sources: tuple[str, ...] = ()

    def entry(self, step: int, split: Split | None, tally: Tally) -> Entry:
        """Make the entry, given the pieces of its value and the journal's count up to and including it."""
        counted = {"tally": tally} if isinstance(self.facts, CheckpointTaken) else {}
        body = replace(self.body, value=split.pieces) if self.body and split else None
        return Entry(replace(self.facts, step=step, **counted), body, self.sources)

    def screened(self, policy: Secrets, what: str = "") -> "EntryDraft":
        """Apply the policy on secrets to the value and the error. A draft that holds none is returned as it is."""
        if policy == "allow" or (body := self.body) is None:
            return self
        screen = Screen(policy, what)
        tree = screen.value(msgspec.json.decode(self.text), tagged=True)
        if isinstance(body, Result) and body.error is not None:
            body = replace(body, error=screen.text(body.error))
        return self._replace(body=body, text=msgspec.json.encode(tree)) if screen.changed else self
