"""Learning and pruning as jobs of upkeep. Neither runs unless its owner puts it in the list."""

import re
from datetime import timedelta
from typing import TYPE_CHECKING

from mnemolog.api.generated.memory import Memory
from mnemolog.api.upkeep import Job
from mnemolog.domain.errors import Invalid
from mnemolog.domain.times import duration_micros
from mnemolog.engine.handle import Handle
from mnemolog.engine.local_transport import LocalTransport, local_handle
from mnemolog.operations.forming.model_calls import Model, name_of
from mnemolog.operations.patterns.commands import RECALLED_WITHIN
from mnemolog.operations.patterns.learner import learn_for_all
from mnemolog.replay.loop import Progress

if TYPE_CHECKING:
    from mnemolog.api.generated.store import Store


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

    def run(store: "Store", progress: Progress) -> int:
        return memory.patterns.prune(older_than, recalled_within=recalled_within).pruned

    return Job(name, timedelta(days=1), "pruned episode", run)


def _checked(memory: object, name: object) -> Handle:
    if not isinstance(memory, Memory) or not isinstance(
        memory.transport, LocalTransport
    ):  # a job runs where the store is, so not through connect()
        raise Invalid("This job takes a handle from store.memory(...), which says whose episodes to read.")
    if not isinstance(name, str) or not re.fullmatch("[a-z0-9_-]{1,64}", name):
        raise Invalid("A job's name has up to 64 small letters, digits, hyphens and underscores.")
    return local_handle(memory.transport)
