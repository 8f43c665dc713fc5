"""Forming, learning and pruning as jobs of upkeep. None of them runs unless the caller puts it in the list of jobs."""

import re
from datetime import timedelta

from mnemolog.api.generated.memory import Memory
from mnemolog.domain.errors import Invalid
from mnemolog.domain.times import duration_micros
from mnemolog.domain.values import check_flag
from mnemolog.engine.handle import Handle
from mnemolog.engine.local_transport import LocalTransport
from mnemolog.operations.forming.all_sessions import Formation
from mnemolog.operations.forming.model_calls import Model, name_of
from mnemolog.operations.patterns.commands import RECALLED_WITHIN
from mnemolog.operations.patterns.learner import learn_for_all
from mnemolog.operations.storage.upkeep import Job
from mnemolog.replay.loop import Progress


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
    handle = _checked(memory, name)
    name_of(model)
    flags = {"review": review, "summarize": summarize, "consolidate": consolidate}
    work = Formation(handle, model, **{what: check_flag(flag, what) for what, flag in flags.items()})
    return Job(name, timedelta(minutes=10), "formed result", lambda _, progress: work.run(memory.sessions(), progress))


def learning_job(memory: Memory, *, model: Model | None = None, name: str = "learning") -> Job:
    """Make a job for `store.maintain` and `store.scheduler` that learns patterns, by default every hour.

    Args:
        memory: A handle from `store.memory(...)`. With `all_users` the job learns for each user, and then across them
            unless the policy wants approval for that.
        model: A language model that rewords each pattern once.
        name: The job's name. Jobs of one name take turns, so give each project's job its own.
    """
    handle = _checked(memory, name)
    if model is not None:
        name_of(model)
    return Job(name, timedelta(hours=1), "updated pattern", lambda _, progress: learn_for_all(handle, model, progress))


def pruning_job(
    memory: Memory, *, older_than: timedelta, recalled_within: timedelta = RECALLED_WITHIN, name: str = "pruning"
) -> Job:
    """Make a job for `store.maintain` and `store.scheduler` that prunes episodes, by default every day.

    Args:
        memory: A handle from `store.memory(...)`. With `all_users` the job prunes for every user.
        older_than: How long ago an episode must have been recorded.
        recalled_within: Spare the episodes that were recalled, listed or fetched within this period.
        name: The job's name. Jobs of one name take turns, so give each project's job its own.
    """
    _checked(memory, name)
    duration_micros(older_than, "older_than")
    duration_micros(recalled_within, "recalled_within")

    def run(store: Handle, progress: Progress) -> int:
        return memory.patterns.prune(older_than, recalled_within=recalled_within).pruned

    return Job(name, timedelta(days=1), "pruned episode", run)


def _checked(memory: object, name: object) -> Handle:
    """A job runs where the store is, so it can't use a handle from `connect()`."""
    if not isinstance(memory, Memory) or not isinstance(memory.transport, LocalTransport):
        raise Invalid("This job takes a handle from store.memory(...), which says whose memory it works on.")
    if not isinstance(name, str) or not re.fullmatch("[a-z0-9_-]{1,64}", name):
        raise Invalid("A job's name has up to 64 small letters, digits, hyphens and underscores.")
    return memory.transport.handle
