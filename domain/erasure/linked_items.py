"""Sorting what the readers of erased text went on to write into copies, which go, and items to review."""

from collections.abc import Iterator
from functools import cache
from typing import Any

from mnemolog.domain.erasure.copies import SHORT_WORDS, Copies
from mnemolog.domain.erasure.quotations import Quotations, copies_of
from mnemolog.domain.erasure.reach import Reach
from mnemolog.domain.erasure.readers import Readers
from mnemolog.domain.events import Envelope, Event
from mnemolog.domain.governance.erasures import Doubt
from mnemolog.domain.governance.proposals import ProposalMade
from mnemolog.domain.labels import Labelled
from mnemolog.domain.ports import read_stream
from mnemolog.domain.runs.lifecycle import RunStarted
from mnemolog.domain.runs.steps import StepEvent


class LinkedItems:
    def __init__(self, reach: Reach, readers: Readers, quotations: Quotations) -> None:
        self._streams, self._is_taken = reach.log, reach.has
        self._readers = readers
        self._quotations = quotations
        # Erasing a run leaves what it wrote to review, even if that repeats the run's board or files.
        self._spares_outputs = reach.request.selector == "run"
        self._originals: list[tuple[str, int]] = []  # the erased events that `quotations` has yet to be given
        self._erased = 0
        self._judged: dict[int, tuple[int, Doubt | None]] = {}

    def note_erased(self, envelope: Envelope[Any], is_copy: bool) -> None:
        """Note an erased event. A copy is not searched for in turn, since its other text may be someone else's."""
        self._erased += 1
        if isinstance(envelope.facts, Labelled) and not is_copy:
            self._originals.append((envelope.stream, envelope.version))

    def judge(self) -> Iterator[tuple[Envelope[Any], Doubt | None]]:
        """Yield each item with its doubt, or with None if it must go. It is judged again when more has been erased."""
        outputs = [output for output in self._readers.outputs() if not self._is_taken(output.envelope)]
        linked = {output.envelope.position for output in outputs}

        @cache
        def other_sources(reader: str) -> Copies:
            read = (event for event in self._readers.read_by(reader) if not self._is_taken(event.envelope))
            return copies_of((event for event in read if event.envelope.position not in linked), SHORT_WORDS)

        while outputs and self._originals:
            if original := self._streams.event(*self._originals.pop()):
                self._quotations.add_original(original)
        is_all_copies = cache(self._is_all_copies)
        for envelope, reader, doubt in outputs:
            if self._judged.get(envelope.position) == (self._erased, doubt):
                continue
            self._judged[envelope.position] = (self._erased, doubt)
            is_spared = isinstance(envelope.facts, StepEvent) or (doubt == "run" and self._spares_outputs)
            event = None if is_spared else self._streams.event(envelope.stream, envelope.version)
            if event and self._quotations.is_copy(event) and self._quotations.is_copy(event, other_sources(reader)):
                yield envelope, None if _goes_by_itself(event) or is_all_copies(envelope.stream) else "read"
            elif doubt:
                yield envelope, doubt

    def _is_all_copies(self, stream: str) -> bool:
        """An item goes with all of its versions, so one that also has other people's words is left to review."""
        versions = (e for e in read_stream(self._streams, stream) if e.payload and not e.envelope.facts.ALONE)
        return all(map(self._quotations.is_copy, versions))


def _goes_by_itself(event: Event) -> bool:
    """Whether no other version goes with the event. A proposal's review and a run's later events are not versions."""
    return event.envelope.facts.ALONE or isinstance(event.envelope.facts, ProposalMade | RunStarted)
