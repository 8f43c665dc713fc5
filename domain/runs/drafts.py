"""An entry of a journal, before its value is split into pieces."""

from typing import NamedTuple

import msgspec
from msgspec.structs import replace

from mnemolog.domain.governance.control import Secrets
from mnemolog.domain.runs.steps import Inputs, Result, StepEvent
from mnemolog.domain.secrets import Screen


class EntryDraft(NamedTuple):
    """`text` is the whole JSON of its value, and the body's own `value` is still empty."""

    facts: StepEvent
    body: Inputs | Result | None = None
    text: bytes = b""
    sources: tuple[str, ...] = ()

    def screened(self, policy: Secrets, what: str = "") -> "EntryDraft":
        """Apply the policy on secrets to the value and the error. A draft that holds none is returned as it is."""
        if policy == "allow" or (body := self.body) is None:
            return self
        screen = Screen(policy, what)
        tree = screen.value(msgspec.json.decode(self.text), tagged=True)
        if isinstance(body, Result) and body.error is not None:
            body = replace(body, error=screen.text(body.error))
        return self._replace(body=body, text=msgspec.json.encode(tree)) if screen.changed else self
