"""Erasing again from a LangGraph thread that the backup holds only in the first release's format.

A later erasure names messages that the thread gained when it was restated. The restored store restates it anew, and may
give those ids to other values, so such an id is never followed. What it stood for is worked out from the content.
"""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from contextlib import suppress

from msgspec.structs import replace

from mnemolog.domain.checkpoints import conversion
from mnemolog.domain.erasure.adapters.langgraph_threads import parts_without_plain_message
from mnemolog.domain.errors import StartAgain
from mnemolog.domain.events import Event
from mnemolog.domain.governance.erasures import ErasureStarted, events_at
from mnemolog.domain.ids import parse_reference, reference
from mnemolog.domain.ports import read_stream
from mnemolog.engine.engine import Engine
from mnemolog.operations.erasure.eraser import Eraser
from mnemolog.operations.erasure.erasure_receipts import Erasure
from mnemolog.operations.restore.survivors import Survivor
from mnemolog.operations.sessions import old_threads


class RestatedThreads:
    def __init__(self, engine: Engine, due: Iterable[Erasure], survivors: Sequence[Survivor]) -> None:
        """Restate each old thread of which an erasure names a message that the backup lacks."""
        self._engine, self._log, self._survivors = engine, engine.log, survivors
        self.emptied: set[str] = set()
        """The sessions that lost all their state, because nothing could tell which value was erased."""
        log = self._log
        named = {parse_reference(item) for receipt in due for item in (*receipt.targets, *receipt.items)}
        grown = {stream for stream, version in named if 0 < log.version(stream) < (version or 0)}
        self._lengths = {
            stream: log.version(stream)
            for stream in grown
            if conversion.is_thread(log, stream) and conversion.needs_restating(list(read_stream(log, stream)))
        }
        with suppress(StartAgain):
            old_threads.restate(log, self._lengths)

    def translated(self, receipt: Erasure, facts: ErasureStarted) -> tuple[ErasureStarted, list[str]]:
        """Return the erasure with targets that mean the same in the restored store, and the items it must reach."""
        facts = replace(facts, targets=tuple(target for target in facts.targets if not self._is_later(target)))
        later: defaultdict[str, set[str]] = defaultdict(set)
        for item in filter(self._is_later, receipt.items):
            later[parse_reference(item)[0]].add(item)
        named = {parse_reference(target)[0] for target in receipt.targets if self._is_later(target)}
        reached = self._reached(facts) if later else set()
        found: list[str] = []
        duplicates: set[str] = set()
        for stream, items in later.items():
            session = list(read_stream(self._log, stream))
            if (kept := self._kept_by_survivor(receipt, stream)) is not None:
                found += self._missing_from(kept, session)
            elif stream in named and not items <= reached:
                versions = parts_without_plain_message(session)
                found += (reference(stream, version) for version in versions if version > self._lengths[stream])
                self.emptied.add(stream)
            else:
                continue
            # These went only because they repeat the parts. As targets, they would take every part with them.
            duplicates.update(event.envelope.reference for event in session if conversion.is_old_checkpoint(event))
        items_to_reach = [item for item in receipt.items if not self._is_later(item) and item not in duplicates]
        return replace(facts, targets=(*facts.targets, *found)), items_to_reach

    def _is_later(self, item: str) -> bool:
        stream, version = parse_reference(item)
        return stream in self._lengths and (version or 0) > self._lengths[stream]

    def _reached(self, facts: ErasureStarted) -> set[str]:
        positions = Eraser(self._engine).plan(facts).take()
        return {event.envelope.reference for event in events_at(self._log, positions)}

    def _kept_by_survivor(self, receipt: Erasure, stream: str) -> set[bytes] | None:
        """Return the digests of the thread's parts in a store that has finished this erasure, if there is one."""
        for survivor in self._survivors:
            has_finished = any(done.id == receipt.id and done.signature for done, _ in survivor.erasures)
            if has_finished and survivor.gap is None and stream in survivor.restated:
                return survivor.restated[stream]
        return None

    def _missing_from(self, kept: set[bytes], session: list[Event]) -> list[str]:
        restated = session[self._lengths[session[0].envelope.stream] :]
        return [e.envelope.reference for e in restated if (digest := conversion.digest_of(e)) and digest not in kept]
