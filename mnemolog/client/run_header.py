"""The headers by which a request joins the caller's run, and the run learns the labels of what the request touched."""

from collections.abc import Mapping

import msgspec

from mnemolog.client import worker
from mnemolog.engine.runs import run_labels, step_calls
from mnemolog.engine.runs.port import CALL, InTenant, Seen


def run_headers() -> dict[str, str]:
    if (call := CALL.get()) is None:
        # The server checks whether the run is of this tenant: to ask it here would take a request of its own.
        driver = step_calls.current_driver()
        return {worker.RUN_HEADER: f"{worker.NO_STEP}:{driver.within.run}"} if driver else {}
    if call.within is None:
        return {worker.RUN_HEADER: f"{worker.NO_RUN}:{call.classification}"}
    return {worker.RUN_HEADER: f"{call.within.run}:{call.within.holder}"}


def note_seen(caller: InTenant, headers: Mapping[str, str]) -> None:
    call, told = CALL.get(), headers.get(worker.SEEN_HEADER)
    if told and (saw := call.saw if call else run_labels.watcher(caller)):
        for seen in msgspec.json.decode(told, type=list[Seen]):
            saw(seen)
