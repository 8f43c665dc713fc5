"""The runs of a store that is open in this process."""

from collections.abc import Sequence
from typing import Any

from mnemolog.domain.ids import new_id
from mnemolog.domain.operations import Operation
from mnemolog.domain.runs.within import Within
from mnemolog.engine.handle import Handle
from mnemolog.engine.runs import local_lease, values
from mnemolog.engine.runs.port import Hold, Loaded, Plan, inside
from mnemolog.engine.step_inputs import bind_recorded_calls


class EmbeddedRuns:
    def __init__(self, handle: Handle) -> None:
        self._handle = handle

    def link(self, plan: Plan) -> Hold:
        holder = new_id()
        leave = self._handle.engine.presence.hold(holder)
        try:
            return local_lease.Link(self._handle, holder, left=leave).open(plan)
        except BaseException:
            leave()
            raise

    def load(self, name: str, operation: Operation) -> Loaded:
        loaded = local_lease.load(self._handle, name, operation)
        bind_recorded_calls(loaded.recording)
        return loaded

    def items(self, within: Within | None, references: Sequence[str]) -> list[Any]:
        with inside(within):
            return values.read_items(self._handle, references)
