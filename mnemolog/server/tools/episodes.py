"""Recording how a task went, and recalling its likes."""

from typing import Annotated, Literal

from msgspec import UNSET, UnsetType

from mnemolog.api.generated.memory import Memory
from mnemolog.server.tools.tool import NOTICE, RETRY_KEY, Quoted, Result, Tool, about, optional

Outcome = Literal["success", "failure", "partial", "unknown"]
_TASK_TYPE = about("A short label shared by tasks of one kind, such as 'bugfix'.")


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


class RecordEpisode(Tool):
    """Record how a task went, once it has succeeded or failed, so that later attempts can learn from it."""

    NAME, TITLE, EFFECT = "record_episode", "Record how a task went", "adds"

    task: Annotated[str, about("What was to be done.")]
    outcome: Annotated[Outcome, about("How it ended.")]
    task_type: Annotated[str, _TASK_TYPE] | UnsetType = UNSET
    errors: Annotated[list[str], about("The error messages met, word for word.")] | UnsetType = UNSET
    decisions: Annotated[list[str], about("The choices that mattered.")] | UnsetType = UNSET
    reasoning: Annotated[str, about("Why it went as it did.")] | UnsetType = UNSET
    idempotency_key: Annotated[str, RETRY_KEY] | UnsetType = UNSET

    def run(self, memory: Memory) -> Recorded:
        episode = memory.episodes.record(**self.given())
        return Recorded(episode.id, optional(episode.failure))


class RecallEpisodes(Tool):
    """Find earlier attempts at similar tasks, with their errors and the patterns learned from them.
    Use it before a task that may have been tried, or when you meet an error."""

    NAME, TITLE, EFFECT = "recall_episodes", "Recall earlier attempts", "reads"

    query: Annotated[str, about("The task or the error. Leave it out for the newest episodes.")] | UnsetType = UNSET
    k: Annotated[int, about("At most this many episodes.", ge=1, le=100)] = 5
    outcome: Annotated[Outcome, about("Only those that ended this way.")] | UnsetType = UNSET
    task_type: Annotated[str, _TASK_TYPE] | UnsetType = UNSET

    def run(self, memory: Memory) -> Experience:
        found = memory.episodes.recall(**self.given())
        attempts = [
            Attempt(e.id, e.task, e.outcome, score, list(e.errors), list(e.decisions), optional(e.reasoning))
            for e, score in zip(found.episodes, found.scores, strict=True)
        ]
        lessons = [Lesson(pattern.text, pattern.strategy, pattern.support) for pattern in found.patterns]
        return Experience(attempts, lessons, optional(found.receipt), optional(found.warning), notice=NOTICE)


TOOLS: tuple[type[Tool], ...] = (RecordEpisode, RecallEpisodes)
