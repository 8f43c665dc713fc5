"""How labels pass between a run and the memory calls that its code makes, including calls that are not its steps."""

from collections.abc import Callable

from mnemolog.domain.labels import UNPROTECTED, Protection
from mnemolog.domain.operations import Operation
from mnemolog.domain.ports import Streams
from mnemolog.domain.runs import within
from mnemolog.engine.runs import frames
from mnemolog.engine.runs.port import CALL, InTenant, Seen

UNRECORDED_READS: tuple[Operation, ...] = ("export", "find", "report")  # they return content, and are never steps
_OF_THE_RUN_ITSELF: tuple[Operation, ...] = ("run", "step")


def for_write(handle: InTenant, operation: Operation) -> Callable[[Streams], Protection] | None:
    """A function that gives what a write inherits from the calling run, or None outside any run.

    Call this on the caller's thread, whose context says which run it is in, and the function under the write lock.
    """
    call, frame = CALL.get(), frames.FRAME.get()
    if call is not None:
        classification = call.classification
    elif frame is not None and not frame.driver.closed and operation not in _OF_THE_RUN_ITSELF:
        classification = frame.driver.exposure.classification
    else:
        return None
    if run := calling_run(handle):
        return lambda streams: within.labels_of(streams, run)
    # The run is another tenant's. Of its labels, only the classification means anything here.
    return lambda streams: UNPROTECTED if classification == "public" else Protection(classification)


def calling_run(handle: InTenant) -> str:
    """The id of the run that this thread is in. It is empty outside a run, and for a handle of another tenant."""
    call, frame = CALL.get(), frames.FRAME.get()
    if call is not None:
        return call.within.run if call.within else ""
    if frame is None or frame.driver.closed or not frame.driver.transport.shares_tenant_with(handle):
        return ""
    return frame.driver.within.run


def reading_run(handle: InTenant) -> str:
    """Like `calling_run`, but on a server it also knows the run of a client's call that is not a step."""
    call = CALL.get()
    return call.watching if call and call.watch else calling_run(handle)


def watcher(handle: InTenant) -> Callable[[Seen], None] | None:
    """A function that tells the calling run about a read that is not one of its steps, or None outside any run."""
    frame = frames.FRAME.get()
    if frame is None or frame.driver.closed:
        return None
    driver = frame.driver

    def saw(seen: Seen) -> None:
        ours = bool(seen.purposes) and driver.transport.shares_tenant_with(handle)
        driver.exposure.add(seen.classification, seen.purposes if ours else ())

    return saw
