"""Writing a run's steps, each value stored only as far as it is new."""

import threading
from collections.abc import Callable, Sequence
from contextlib import suppress
from typing import NamedTuple

import msgspec
from msgspec.structs import replace

from mnemolog.domain.errors import Erased
from mnemolog.domain.governance.control import Secrets
from mnemolog.domain.receipts import Stale
from mnemolog.domain.runs.pieces import Sharer, Split
from mnemolog.domain.runs.steps import CheckpointTaken, Entry, Inputs, Result, StepEvent, StepStarted
from mnemolog.domain.secrets import Screen, lenient
from mnemolog.replay.runs.recording import Recording

_RELEARNED_EVENTS = 8


class Draft(NamedTuple):
    """An entry whose value is still one whole text."""

    facts: StepEvent
    body: Inputs | Result | None = None
    text: bytes = b""
    sources: tuple[str, ...] = ()


class Journal:
    def __init__(
        self, append: Callable[[Sequence[Entry], bool], int], recording: Recording, secrets: Callable[[], Secrets]
    ) -> None:
        """`append` commits entries, durably or not, and gives the journal's new version."""
        self._append = append
        self._secrets = secrets
        self._tally = recording.tally
        self._lock = threading.Lock()
        self._sharer = Sharer()
        # A write's step goes when its item expires, so no other step may be stored as a reference to it.
        self._writes = {step.number for step in recording.steps.values() if step.facts.kind == "write"}
        lasting = [at for at, event in recording.events.items() if event.envelope.facts.step not in self._writes]
        # Without this, each resume would store the whole history once more.
        for version in lasting[-_RELEARNED_EVENTS:]:
            with suppress(Erased):
                self._sharer.learn(self._sharer.split(recording.text(recording.events[version])), version)

    def write(self, number: int, drafts: Sequence[Draft], *, durable: bool) -> int:
        """Commit one step's events together. Number 0 takes the next; gives the number."""
        with self._lock:
            number = number or self._tally.started + 1
            while True:
                # At each attempt, since `Stale` is also how a worker learns of a new policy.
                drafts = [screened(draft, lenient(self._secrets())) for draft in drafts]
                splits = [None if draft.body is None else self._sharer.split(draft.text) for draft in drafts]
                entries, tally = [], self._tally
                for draft, split in zip(drafts, splits, strict=True):
                    tally = tally.after(draft.facts)
                    counted = {"tally": tally} if isinstance(draft.facts, CheckpointTaken) else {}
                    entries.append(
                        Entry(replace(draft.facts, step=number, **counted), _body(draft, split), draft.sources)
                    )
                try:
                    last = self._append(entries, durable)
                    break
                except Stale:
                    self._sharer = Sharer()
            self._tally = tally
            if isinstance(first := drafts[0].facts, StepStarted) and first.kind == "write":
                self._writes.add(number)
            for version, split in enumerate(splits, last - len(splits) + 1):
                if split is not None and number not in self._writes:
                    self._sharer.learn(split, version)
            return number


def started(facts: StepStarted, name: str, fingerprint: str, text: bytes) -> Draft:
    return Draft(facts, Inputs(name, fingerprint, []), text)


def screened(draft: Draft, policy: Secrets, what: str = "") -> Draft:
    if policy == "allow" or (body := draft.body) is None:
        return draft
    screen = Screen(policy, what)
    tree = screen.value(msgspec.json.decode(draft.text), tagged=True)
    if isinstance(body, Result) and body.error is not None:
        body = replace(body, error=screen.text(body.error))
    return draft._replace(body=body, text=msgspec.json.encode(tree)) if screen.changed else draft


def _body(draft: Draft, split: Split | None) -> Inputs | Result | None:
    return None if draft.body is None or split is None else replace(draft.body, value=split.pieces)
