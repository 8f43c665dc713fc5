"""Which run and step the calling code is inside. Tasks inherit this; threads do through `Run.bind` or a step."""

import sys
import threading
from collections.abc import Hashable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import NamedTuple, Protocol

from mnemolog.domain.runs.within import Within
from mnemolog.engine.runs.exposure import Exposure
from mnemolog.engine.runs.step_state import StepState


class InTenant(Protocol):
    """A transport or a handle."""

    @property
    def tenant_key(self) -> Hashable: ...


class EnteredRun(Protocol):
    """As much of a `Driver` as a handle needs, to give a run's labels to the reads and writes that its code makes."""

    within: Within
    exposure: Exposure
    closed: bool

    def shares_tenant_with(self, other: InTenant) -> bool: ...


class Frame(NamedTuple):
    run: EnteredRun
    step: StepState | None
    outer: "Frame | None"


FRAME: ContextVar[Frame | None] = ContextVar("mnemolog_frame", default=None)
PREVIOUS: ContextVar[tuple[EnteredRun, StepState] | None] = ContextVar("mnemolog_previous_step", default=None)


def open_run() -> EnteredRun | None:
    """Return the innermost run around the calling code, unless its `with` block has ended."""
    frame = FRAME.get()
    return frame.run if frame and not frame.run.closed else None


def frame_of(run: EnteredRun) -> Frame | None:
    frame = FRAME.get()
    while frame is not None and frame.run is not run:
        frame = frame.outer
    return frame


@contextmanager
def inside(run: EnteredRun, step: StepState) -> Iterator[None]:
    token, previous = FRAME.set(Frame(run, step, FRAME.get())), PREVIOUS.set(None)
    try:
        yield
    finally:
        PREVIOUS.reset(previous)
        FRAME.reset(token)


def lane() -> tuple[int, int]:
    """Identify the calling thread and task."""
    asyncio = sys.modules.get("asyncio")
    try:
        return threading.get_ident(), id(asyncio.current_task()) if asyncio else 0
    except RuntimeError:
        return threading.get_ident(), 0
