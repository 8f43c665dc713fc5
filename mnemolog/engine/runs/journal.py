"""Writes a run's steps, storing each value only as far as it is new."""

import threading
from collections.abc import Sequence
from contextlib import suppress
from functools import reduce

from mnemolog.domain.errors import Erased
from mnemolog.domain.runs.drafts import EntryDraft
from mnemolog.domain.runs.pieces import Sharer
from mnemolog.domain.runs.steps import ResendEntries, StepStarted, Tally
from mnemolog.domain.secrets import lenient
from mnemolog.engine.runs.run_store import LeasedRun
from mnemolog.replay.runs.recording import Recording

_RELEARNED_EVENTS = 8


class Journal:
    def __init__(self, run: LeasedRun, recording: Recording) -> None:
        self._run = run
        # Checkpoints hold this count to check the projector against, so it must not come from the projector.
        self._tally = reduce(Tally.after, (event.envelope.facts for event in recording.events.values()), Tally())
        self._lock = threading.Lock()
        self._sharer = Sharer()
        # A write's step goes when its item expires, so no other step may be stored as a reference to it.
        self._writes = {step.number for step in recording.steps.values() if step.row.kind == "write"}
        lasting = [at for at, event in recording.events.items() if event.envelope.facts.step not in self._writes]
        # Without this, each resume would store the whole history once more.
        for version in lasting[-_RELEARNED_EVENTS:]:
            with suppress(Erased):
                self._sharer.learn(self._sharer.split(recording.text(recording.events[version])), version)

    def write(self, number: int, drafts: Sequence[EntryDraft], *, durable: bool) -> int:
        """Commit one step's events together, and return its number. A new step passes 0, and gets the next."""
        with self._lock:
            number = number or self._tally.started + 1
            while True:
                # This is done at each attempt, since `ResendEntries` may have brought a new policy.
                drafts = [draft.screened(lenient(self._run.terms.secrets)) for draft in drafts]
                splits = [None if draft.body is None else self._sharer.split(draft.text) for draft in drafts]
                entries, tally = [], self._tally
                for draft, split in zip(drafts, splits, strict=True):
                    tally = tally.after(draft.facts)
                    entries.append(draft.entry(number, split, tally))
                try:
                    last = self._run.append(entries, durable)
                    break
                except ResendEntries as resend:
                    self._sharer, self._run.terms = Sharer(), resend.terms
            self._tally = tally
            if isinstance(first := drafts[0].facts, StepStarted) and first.kind == "write":
                self._writes.add(number)
            for version, split in enumerate(splits, last - len(splits) + 1):
                if split is not None and number not in self._writes:
                    self._sharer.learn(split, version)
            return number
