"""The names of sessions that an erasure leaves empty. A name is a caller's text, and may say as much as a message."""

from itertools import islice
from typing import Any

from mnemolog.domain.erasure.lineage import Relation, started_as
from mnemolog.domain.erasure.reach import Reach
from mnemolog.domain.events import Envelope
from mnemolog.domain.imports import ImportStarted
from mnemolog.domain.ports import read_stream
from mnemolog.domain.runs.lifecycle import RunStarted
from mnemolog.domain.sessions import MessageAppended, SessionStarted


class SessionNames:
    """A session's name goes with the last item in it, if an erased person or someone who had read memory chose it.

    That last item may be erased only after a review, by an erasure that knows nothing of the first. So who chose the
    name is worked out from the session alone.
    """

    def __init__(self, reach: Reach) -> None:
        self._streams, self._links, self._is_taken = reach.log, reach.links, reach.has
        self._touched: set[str] = set()
        self._chosen: set[str] = set()

    def note_own(self, session: str) -> None:
        """Note that the person who is being erased started a session."""
        self._chosen.add(session)

    def note_erased(self, envelope: Envelope[Any]) -> None:
        facts = envelope.facts
        session = envelope.stream if isinstance(facts, MessageAppended) else getattr(facts, "session", "")
        is_child_run = isinstance(facts, RunStarted) and facts.parent
        if session:
            (self._chosen if is_child_run else self._touched).add(session)

    def emptied(self) -> list[Envelope[SessionStarted]]:
        """Return the first events of the sessions whose names should go, other than those that are erased whole."""
        firsts = (self._streams.event(session, 1) for session in sorted(self._touched | self._chosen))
        named = (first.envelope for first in firsts if first and first.payload is not None)
        return [
            session
            for session in named
            if not self._is_taken(session)
            and (session.stream in self._chosen or self._may_repeat_erased_text(session))
            and self._is_empty(session.stream)
        ]

    def _may_repeat_erased_text(self, session: Envelope[SessionStarted]) -> bool:
        run = (started_as(self._streams, session.cause, ImportStarted) or session).cause
        opening = self._streams.event(session.stream, 2)
        cites_a_read = getattr(opening.envelope.facts, "receipt", "") if opening else ""
        starter = self._streams.event(session.actor, 1) if session.actor else None
        is_starter_erased = starter is not None and (starter.payload is None or self._is_taken(starter.envelope))
        return bool(run or cites_a_read or is_starter_erased)

    def _is_empty(self, session: str) -> bool:
        parts = {link.stream for link in self._links(session, Relation.RUN, Relation.ABOUT)}
        messages = islice(read_stream(self._streams, session), 1, None)
        contents = (messages, *(read_stream(self._streams, part) for part in parts))
        return all(event.payload is None or self._is_taken(event.envelope) for events in contents for event in events)
