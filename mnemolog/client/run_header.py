"""The headers by which a request joins the caller's run, and the run learns the labels of what the request touched."""

from collections.abc import Mapping

import msgspec

from mnemolog.domain.runs.worker_protocol import NO_RUN, NO_STEP, RUN_HEADER, SEEN_HEADER
from mnemolog.engine.runs import run_labels, step_calls
from mnemolog.engine.runs.call_context import CALL, Seen
from mnemolog.engine.runs.frames import InTenant


def run_headers() -> dict[str, str]:
    if (call := CALL.get()) is None:
        # The server checks whether the run is of this tenant: to ask it here would take a request of its own.
        driver = step_calls.current_driver()
        return {RUN_HEADER: f"{NO_STEP}:{driver.within.run}"} if driver else {}
    if call.within is None:
        return {RUN_HEADER: f"{NO_RUN}:{call.classification}"}
    return {RUN_HEADER: f"{call.within.run}:{call.within.holder}"}


def note_seen(caller: InTenant, headers: Mapping[str, str]) -> None:
    call, told = CALL.get(), headers.get(SEEN_HEADER)
    if told and (saw := call.saw if call else run_labels.watcher(caller)):
        for seen in msgspec.json.decode(told, type=list[Seen]):
            saw(seen)
