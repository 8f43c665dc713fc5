"""The operations that form memories with a language model."""

from typing import Any

from mnemolog.domain.results import Record
from mnemolog.domain.values import check_name
from mnemolog.engine.handle import Handle
from mnemolog.engine.table import operation
from mnemolog.operations.forming import rounds
from mnemolog.operations.forming.consolidation import Consolidation
from mnemolog.operations.forming.extraction import Extraction
from mnemolog.operations.forming.model_calls import Model
from mnemolog.operations.forming.rounds import Formed
from mnemolog.operations.forming.summaries import Summary
from mnemolog.replay.loop import Progress, quiet


def _inputs(session: object = None, *, review: object = False, **others: Any) -> dict[str, object]:
    """The model is no part of a step's identity, so a replay can be given one that must never be called."""
    return {"session": session, "review": review}


@operation("memory.extract", "write", identify=_inputs, served=False)
def extract(
    handle: Handle,
    /,
    session: str,
    *,
    model: Model,
    review: bool = False,
    progress: Progress = quiet,
    idempotency_key: str | None = None,
) -> Formed:
    """Turn the messages of a session that no extraction has read yet into records.

    Args:
        session: The session's name.
        model: The language model: a `ChatModel`, or a function from a list of messages to the answer's text.
        review: Make proposals for a person to approve, instead of changing records.
        progress: A function that is called before each round, with the task's name, the rounds done and one more.
        idempotency_key: A name for this call. Repeating the call with the same key writes nothing, and gives the first
            result.

    Returns:
        The records that changed, the proposals that wait for review, and how many facts changed nothing.

    Raises:
        Unavailable: The model failed, or twice gave an answer that can't be used. The rounds that were finished stay,
            and the next call goes on from there.
    """
    task = Extraction(handle, check_name(session, "session"), model, review)
    return rounds.run(handle, task, idempotency_key, progress)


@operation("memory.consolidate", "write", action="extract", identify=_inputs, served=False)
def consolidate(
    handle: Handle,
    /,
    *,
    model: Model,
    review: bool = False,
    progress: Progress = quiet,
    idempotency_key: str | None = None,
) -> Formed:
    """Retract the records of this handle's own scope that another record repeats or has made out of date.

    Args:
        model: The language model: a `ChatModel`, or a function from a list of messages to the answer's text.
        review: Make proposals for a person to approve, instead of changing records.
        progress: A function that is called before each round, with the task's name, the rounds done and one more.
        idempotency_key: A name for this call. Repeating the call with the same key writes nothing, and gives the first
            result.

    Returns:
        The records that were retracted, the proposals that wait for review, and how many records stayed.

    Raises:
        Unavailable: The model failed, or twice gave an answer that can't be used. The rounds that were finished stay,
            and the next call goes on from there.
    """
    task = Consolidation(handle, model, review)
    return rounds.run(handle, task, idempotency_key, progress)


@operation("memory.summarize", "write", identify=_inputs, served=False)
def summarize(
    handle: Handle, /, session: str, *, model: Model, progress: Progress = quiet, idempotency_key: str | None = None
) -> Record | None:
    """Bring a session's rolling summary up to date.

    Args:
        session: The session's name.
        model: The language model: a `ChatModel`, or a function from a list of messages to the answer's text.
        progress: A function that is called before each round, with the task's name, the rounds done and one more.
        idempotency_key: A name for this call. Repeating the call with the same key writes nothing, and gives the first
            result.

    Returns:
        The summary, or None if there is nothing to summarize.

    Raises:
        Unavailable: The model failed, or twice gave an answer that can't be used. The rounds that were finished stay,
            and the next call goes on from there.
    """
    task = Summary(handle, check_name(session, "session"), model)
    written = rounds.run(handle, task, idempotency_key, progress).records
    if written and written[-1].text is not None:
        return written[-1]
    return handle.read(task.current)[0]
