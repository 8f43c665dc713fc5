"""Forming memories as a job of upkeep."""

import re
from collections.abc import Iterator
from datetime import timedelta
from typing import TYPE_CHECKING, Any

from msgspec.structs import replace

from mnemolog.api.generated.memory import Memory
from mnemolog.api.upkeep import Job
from mnemolog.domain.access import Refusal
from mnemolog.domain.errors import Conflict, Erased, Error, Invalid, LimitExceeded, NotFound, Unavailable
from mnemolog.engine.handle import Handle
from mnemolog.engine.local_transport import LocalTransport, local_handle
from mnemolog.infrastructure.chat_model import BadAnswer
from mnemolog.operations.forming import rounds
from mnemolog.operations.forming.commands import check_flag
from mnemolog.operations.forming.consolidation import Consolidation
from mnemolog.operations.forming.extraction import Extraction
from mnemolog.operations.forming.model_calls import Model, name_of
from mnemolog.operations.forming.summaries import Summary
from mnemolog.replay.loop import Progress

if TYPE_CHECKING:
    from mnemolog.api.generated.store import Store

# These concern one session. Anything else, such as an endpoint that is down, would fail the next one too.
_LOCAL = (BadAnswer, Conflict, Erased, Invalid, LimitExceeded, NotFound)


def forming_job(
    memory: Memory,
    *,
    model: Model,
    review: bool = False,
    summarize: bool = False,
    consolidate: bool = False,
    name: str = "forming",
) -> Job:
    """Make a job for `store.maintain` and `store.scheduler` that extracts facts from each of a handle's sessions.

    It runs every 10 minutes unless the scheduler is told otherwise.

    Args:
        memory: A handle from `store.memory(...)`. With `all_users` the job reads every user's sessions, and writes to
            that user's own memory.
        model: The language model: a `ChatModel`, or a function from a list of messages to the answer's text.
        review: Make proposals for a person to approve, instead of changing records.
        summarize: Also bring each session's summary up to date.
        consolidate: Also consolidate the records of each scope.
        name: The job's name. Jobs of one name take turns, so give each project's job its own.
    """
    if not isinstance(memory, Memory) or not isinstance(
        memory.transport, LocalTransport
    ):  # a job runs where the store is, so not through connect()
        raise Invalid("forming_job() takes a handle from store.memory(...), which says whose sessions to read.")
    if not isinstance(name, str) or not re.fullmatch("[a-z0-9_-]{1,64}", name):
        raise Invalid("A job's name has up to 64 small letters, digits, hyphens and underscores.")
    name_of(model)
    for what, flag in {"review": review, "summarize": summarize, "consolidate": consolidate}.items():
        check_flag(flag, what)

    def tasks() -> Iterator[tuple[Handle, rounds.Task[Any], str]]:
        for handle, sessions in _owners(memory):
            for session, stream in sessions:
                yield handle, Extraction(handle, session, model, review), f"session {stream}"
                if summarize:
                    yield handle, Summary(handle, session, model), f"session {stream}"
            if consolidate:
                yield handle, Consolidation(handle, model, review), "consolidation"

    def run(store: "Store", progress: Progress) -> int:
        return _run_all(tasks(), progress)

    return Job(name, timedelta(minutes=10), "formed result", run)


def _owners(memory: Memory) -> Iterator[tuple[Handle, list[tuple[str, str]]]]:
    address = memory.transport.address
    sessions: dict[str | None, list[tuple[str, str]]] = {address.user: []}
    for session in memory.sessions():
        if session.user == address.user or (address.all_users and session.user):
            sessions.setdefault(session.user, []).append((session.name, session.id))
    for user, own in sessions.items():
        yield (
            Handle(local_handle(memory.transport).engine, replace(address, user=user, all_users=False, on_behalf=True)),
            own,
        )


def _run_all(tasks: Iterator[tuple[Handle, rounds.Task[Any], str]], progress: Progress) -> int:
    count, failures = 0, list[tuple[str, Error]]()
    for handle, task, what in tasks:
        try:
            # Nothing is handed on from this look, so an idle session costs the log no receipt.
            if task.next(handle.under(task.operation).admitted()).answer is not None:
                formed = rounds.run(handle, task, None, progress)
                count += len(formed.records) + len(formed.proposals)
        except Refusal as refusal:
            failures.append((what, refusal.error))
        except _LOCAL as error:
            failures.append((what, error))
    if failures:
        what, first = failures[0]
        raise Unavailable(f"{len(failures)} failed, and the rest was done. The first was {what}: {first}")
    return count
