"""Restating the LangGraph threads that the first release wrote, each when it is first read, searched or erased from."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from functools import partial
from itertools import chain
from typing import Any, NamedTuple

from mnemolog.domain.batch import Batch, Origin
from mnemolog.domain.catalog import topics_other_than
from mnemolog.domain.checkpoints import conversion, items, words
from mnemolog.domain.errors import StartAgain
from mnemolog.domain.event_log import EventLog
from mnemolog.domain.events import Envelope, Event
from mnemolog.domain.governance import control
from mnemolog.domain.ports import read_stream
from mnemolog.domain.sessions import SessionStarted

_NOT_SESSIONS = topics_other_than([SessionStarted])


class Survey(NamedTuple):
    duplicates: set[int]
    """The positions of old checkpoints whose whole content is in their thread's parts too."""
    unreadable: list[str]
    """The sessions that hold values which only the application's own serializer can read."""


def restate(log: EventLog, sessions: Iterable[str]) -> None:
    """Convert these sessions' old checkpoints, and raise `StartAgain` if there were any."""
    converted = [_convert(log, list(read_stream(log, session))) for session in sessions]
    if any(converted):
        raise StartAgain


def restate_shared(log: EventLog, tenant: str) -> None:
    """Convert the threads that belong to no one user, because only their parts say who spoke in them."""
    projects = log.named(tenant, "project").values()
    agents = (agent for project in projects for agent in log.named(project, "agent").values())
    with suppress(StartAgain):
        restate(log, threads_in(log, [tenant, *projects, *agents]))


def threads_in(log: EventLog, partitions: Iterable[str]) -> Iterator[str]:
    """The ids of the sessions that hold threads."""
    for partition in partitions:
        sessions = log.named(partition, "session")
        yield from (session for name, session in sessions.items() if name.startswith(items.SESSION_PREFIX))


def speeches(log: EventLog, partitions: Iterable[str]) -> Iterator[Event]:
    """The parts that hold a named user's message. They have no words in the keyword index to be found by."""
    for session in threads_in(log, partitions):
        yield from (event for event in read_stream(log, session) if words.speaker_in(event.payload))


def survey(log: EventLog, is_visible: Callable[[Envelope[Any]], bool]) -> Survey:
    """As `restate`, for every thread that a search can see."""
    found, converted = Survey(set(), []), False
    for first in chain.from_iterable(log.between(0, log.end().position, _NOT_SESSIONS)):
        if is_visible(first.envelope) and conversion.is_thread(log, first.envelope.stream):
            session = list(read_stream(log, first.envelope.stream))
            converted |= _convert(log, session)
            restated = list(filter(conversion.is_restated, session))
            if restated and all(event.payload for event in restated):
                found.duplicates.update(e.envelope.position for e in session if conversion.is_old_checkpoint(e))
            if any(words.is_unreadable(event.payload) and is_visible(event.envelope) for event in restated):
                found.unreadable.append(first.envelope.stream)
    if converted:
        raise StartAgain
    return found


def _convert(log: EventLog, session: list[Event]) -> bool:
    """The work is done before the write lock is taken, and is dropped if the session has changed since it was read."""
    if messages := conversion.restated(session):
        log.write(partial(_append, session, messages))
    return bool(messages)


def _append(session: list[Event], messages: list[conversion.Restated], batch: Batch) -> None:
    last = session[-1].envelope
    if list(read_stream(batch.streams, last.stream)) == session:
        conversion.append(batch, session, messages)
        # The new messages may be overdue already, which each process's plan for retention must learn.
        control.move(batch, Origin(last.tenant))
