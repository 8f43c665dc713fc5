"""Fingerprints a step's inputs in the form that a recording holds them, whatever the policy has become since."""

from collections.abc import Iterable
from typing import Any

from mnemolog.domain.governance.control import Secrets
from mnemolog.domain.runs import typed
from mnemolog.domain.runs.steps import Kind
from mnemolog.domain.runs.withheld import with_originals
from mnemolog.domain.secrets import Screen
from mnemolog.engine.runs import values
from mnemolog.replay.runs.recording import Recording


class Fingerprints:
    def __init__(self, recordings: Iterable[Recording]) -> None:
        self._recorded = {step.fingerprint for recording in recordings for step in recording.steps.values()}

    def encode(self, name: str, inputs: Any, kind: Kind, secrets: Secrets) -> tuple[typed.Tree, bytes, str]:
        """Return the tree, the JSON and the fingerprint of a step's inputs."""
        what = f"The input of step {name!r}"
        tree = values.encoder(what, modules=False).tree(inputs)
        text, fingerprint = typed.text_of(tree, what), typed.fingerprint(tree)
        if fingerprint not in self._recorded and (clean := self._redacted(tree, kind, secrets, what)) is not None:
            tree, text, fingerprint = clean, typed.text_of(clean, what), typed.fingerprint(clean)
        if kind == "model" and self._recorded and fingerprint not in self._recorded:
            # The first release recorded credentials that an adapter now leaves out.
            fingerprint = self.recorded(name, with_originals(inputs)) or fingerprint
        return tree, text, fingerprint

    def recorded(self, name: str, inputs: Any) -> str | None:
        """Return the fingerprint under which a recording holds these inputs, whole or redacted, if one does."""
        if not self._recorded:
            return None
        tree = values.encoder(f"The input of step {name!r}", modules=False).tree(inputs)
        if (fingerprint := typed.fingerprint(tree)) not in self._recorded:
            fingerprint = typed.fingerprint(Screen("redact", passes_unreadable=True).value(tree, tagged=True))
        return fingerprint if fingerprint in self._recorded else None

    def _redacted(self, tree: typed.Tree, kind: Kind, secrets: Secrets, what: str) -> typed.Tree:
        """Return the inputs without their secrets, if they have any and were, or would be, recorded so. Else None."""
        if secrets == "allow" and not self._recorded:
            return None
        screen = Screen("redact", what, passes_unreadable=secrets == "allow")
        clean = screen.value(tree, tagged=True)
        if not screen.changed:
            return None
        if typed.fingerprint(clean) in self._recorded:
            return clean
        if secrets == "refuse" and kind not in ("read", "write"):  # A memory call applies the policy by itself.
            Screen("refuse", what).value(tree, tagged=True)
        return None if secrets == "allow" else clean
