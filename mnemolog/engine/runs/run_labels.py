"""How labels pass between a run and the memory calls that its code makes, including calls that are not its steps."""

from collections.abc import Callable

from mnemolog.domain.labels import UNPROTECTED, Protection
from mnemolog.domain.ports import Streams
from mnemolog.domain.runs import within
from mnemolog.domain.runs.actions import RUN, STEP
from mnemolog.engine.runs import frames
from mnemolog.engine.runs.call_context import CALL, Seen
from mnemolog.engine.runs.frames import InTenant

_OF_THE_RUN_ITSELF = (RUN.name, STEP.name)


def for_write(handle: InTenant, action: str) -> Callable[[Streams], Protection] | None:
    """Return a function that gives what a write inherits from the calling run, or None outside any run.

    Call this on the caller's thread, whose context says which run it is in, and the function under the write lock.
    """
    if call := CALL.get():
        classification = call.classification
    elif action not in _OF_THE_RUN_ITSELF and (entered := frames.open_run()):
        classification = entered.exposure.classification
    else:
        return None
    if run := calling_run(handle):
        return lambda streams: within.labels_of(streams, run)
    # The run is another tenant's. Of its labels, only the classification means anything here.
    return lambda streams: UNPROTECTED if classification == "public" else Protection(classification)


def calling_run(handle: InTenant) -> str:
    """The id of the run that this thread is in. It is empty outside a run, and for a handle of another tenant."""
    if call := CALL.get():
        return call.within.run if call.within else ""
    run = frames.open_run()
    return run.within.run if run and run.shares_tenant_with(handle) else ""


def reading_run(handle: InTenant) -> str:
    """Like `calling_run`, but on a server it also knows the run of a client's call that is not a step."""
    call = CALL.get()
    return call.watching if call and call.watch else calling_run(handle)


def watcher(handle: InTenant) -> Callable[[Seen], None] | None:
    """Return a function that tells the calling run about a read that is not a step, or None outside any run."""
    if (run := frames.open_run()) is None:
        return None

    def saw(seen: Seen) -> None:
        ours = bool(seen.purposes) and run.shares_tenant_with(handle)
        run.exposure.add(seen.classification, seen.purposes if ours else ())

    return saw
