"""The tools that record how a task went, and recall earlier attempts at similar tasks."""

from typing import Any

from msgspec import UNSET, UnsetType

from mnemolog.api.generated.memory import Memory
from mnemolog.server.tools.tool import NOTICE, REQUIRED, Argument, Quoted, Result, optional, tool

_TASK_TYPE = "A short label shared by tasks of one kind, such as 'bugfix'."


class Recorded(Result):
    id: str
    failure: str | UnsetType = UNSET


class Attempt(Result):
    id: str
    task: str
    outcome: str
    score: float
    errors: list[str]
    decisions: list[str]
    reasoning: str | UnsetType = UNSET


class Lesson(Result):
    text: str
    strategy: str
    support: int


class Experience(Quoted):
    episodes: list[Attempt]
    patterns: list[Lesson]
    receipt: str | UnsetType = UNSET
    warning: str | UnsetType = UNSET


@tool(
    "Record how a task went",
    ["episodes.record"],
    task="What was to be done.",
    outcome=Argument("How it ended.", default=REQUIRED),
    task_type=_TASK_TYPE,
    errors="The error messages met, word for word.",
    decisions="The choices that mattered.",
    reasoning="Why it went as it did.",
)
def record_episode(memory: Memory, **given: Any) -> Recorded:
    """Record how a task went, once it has succeeded or failed, so that later attempts can learn from it."""
    episode = memory.episodes.record(**given)
    return Recorded(episode.id, optional(episode.failure))


@tool(
    "Recall earlier attempts",
    ["episodes.recall"],
    query="The task or the error. Leave it out for the newest episodes.",
    k=Argument("At most this many episodes.", least=1, most=100),
    outcome="Only those that ended this way.",
    task_type=_TASK_TYPE,
)
def recall_episodes(memory: Memory, **given: Any) -> Experience:
    """Find earlier attempts at similar tasks, with their errors and the patterns learned from them.
    Use it before a task that may have been tried, or when you meet an error."""
    found = memory.episodes.recall(**given)
    attempts = [
        Attempt(e.id, e.task, e.outcome, score, list(e.errors), list(e.decisions), optional(e.reasoning))
        for e, score in zip(found.episodes, found.scores, strict=True)
    ]
    lessons = [Lesson(pattern.text, pattern.strategy, pattern.support) for pattern in found.patterns]
    return Experience(attempts, lessons, optional(found.receipt), optional(found.warning), notice=NOTICE)


TOOLS = (record_episode, recall_episodes)
