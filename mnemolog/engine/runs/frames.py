"""Which run and step the calling code is inside. Tasks inherit this; threads do through `Run.bind` or a step."""

import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import TYPE_CHECKING, NamedTuple

if TYPE_CHECKING:
    from mnemolog.engine.runs.driver import Driver
    from mnemolog.engine.runs.step import Step


class Frame(NamedTuple):
    driver: "Driver"
    step: "Step | None"
    outer: "Frame | None"


FRAME: ContextVar[Frame | None] = ContextVar("mnemolog_frame", default=None)
PREVIOUS: ContextVar["Step | None"] = ContextVar("mnemolog_previous_step", default=None)


def frame_of(driver: "Driver") -> Frame | None:
    frame = FRAME.get()
    while frame is not None and frame.driver is not driver:
        frame = frame.outer
    return frame


@contextmanager
def inside(driver: "Driver", step: "Step | None") -> Iterator[None]:
    token, previous = FRAME.set(Frame(driver, step, FRAME.get())), PREVIOUS.set(None)
    try:
        yield
    finally:
        PREVIOUS.reset(previous)
        FRAME.reset(token)


def lane() -> tuple[int, int]:
    """The calling thread and task."""
    asyncio = sys.modules.get("asyncio")
    try:
        return threading.get_ident(), id(asyncio.current_task()) if asyncio else 0
    except RuntimeError:
        return threading.get_ident(), 0
