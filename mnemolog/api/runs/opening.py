"""The methods of `Memory` that record, replay and fork a run."""

from collections.abc import Collection, Mapping, Sequence
from contextlib import suppress
from datetime import timedelta
from typing import Any

from msgspec.structs import replace

from mnemolog.api.arguments import OMITTED, Omitted, optional_name
from mnemolog.api.runs import calling, frames
from mnemolog.api.runs.driver import Driver
from mnemolog.api.runs.port import Plan, Port
from mnemolog.api.runs.run import Run
from mnemolog.api.runs.step import Options, Prices, check_amount
from mnemolog.domain import limits
from mnemolog.domain.errors import Invalid, NotFound
from mnemolog.domain.ids import new_id
from mnemolog.domain.labels import CLASSIFICATIONS, Classification
from mnemolog.domain.runs.lifecycle import FINISHED, RunBody
from mnemolog.domain.runs.within import Within
from mnemolog.domain.times import duration_micros
from mnemolog.domain.values import check_choice, check_metadata, check_name, check_names, check_text
from mnemolog.replay.runs.fork import Fork, cut_of, point_of
from mnemolog.replay.runs.recording import Recording

_LEASE = timedelta(minutes=10)


class RunMethods:
    @property
    def _port(self) -> Port:
        port: Port = self._handle  # type: ignore[attr-defined]  # each class that mixes this in has its own kind
        return port

    def run(
        self,
        name: str | Omitted = OMITTED,
        *,
        objective: str | None = None,
        tags: Sequence[str] = (),
        session: str | Omitted = OMITTED,
        parent: str | Omitted = OMITTED,
        classification: Classification = "internal",
        purposes: Sequence[str] = (),
        subjects: Sequence[str] = (),
        metadata: dict[str, Any] | None = None,
        prices: Prices | None = None,
        lease: timedelta = _LEASE,
    ) -> Run:
        """Record a run, or resume it if it was interrupted. `Conflict` if it has finished, or another worker has it.

        `prices` is `{model: {"input": ..., "output": ...}}`, for a million tokens. A worker that is alive but has
        recorded nothing for `lease` can be replaced.

        What the run writes inherits its `classification`, `purposes` and `subjects`, and the classification and
        purposes of all that it has read or written by then.
        """
        plan = Plan(
            run_body(optional_name(name, "A run's name") or _new_name(), objective, tags, metadata),
            duration_micros(lease, "lease"),
            check_choice(classification, "classification", CLASSIFICATIONS),
            check_names(subjects, "subjects"),
            optional_name(session, "session"),
            optional_name(parent, "parent"),
            purposes=check_names(purposes, "purposes"),
        )
        table = _prices(prices)
        return Run(plan.body.name, lambda: _linked(_record(self._port, plan, table)))

    def replay(self, name: str) -> Run:
        """Drive the same code from the recording. Nothing is called or written; a difference raises `Diverged`."""
        checked = check_name(name, "A run's name")
        return Run(checked, lambda: _replay(self._port, checked))

    def fork(
        self,
        run: str,
        name: str | Omitted = OMITTED,
        *,
        at: int | str | None = None,
        after: int | str | None = None,
        live: Collection[str] = (),
        write_memory: bool = False,
        tags: Sequence[str] = (),
        prices: Prices | None = None,
        lease: timedelta = _LEASE,
    ) -> Run:
        """A new run that inherits `run`'s results up to a step (its number or name) or a checkpoint.

        Past that point, only the steps named in `live` are run; the others answer from the recording or diverge.
        Its memory writes are seen by it alone, unless `write_memory` is true.
        """
        original, handle = check_name(run, "A run's name"), self._port
        own = optional_name(name, "A fork's name") or f"{original[:900]}-fork-{new_id()[:8]}"
        plan = Plan(run_body(own, None, tags, None), duration_micros(lease, "lease"), private=not write_memory)
        running, table = frozenset(check_names(live, "live")), _prices(prices)

        def open() -> Driver:
            loaded = handle.run_store.load(original, "fork")
            cut = cut_of(loaded.recording, at, after)
            fork = Fork(loaded.recording, cut, running, point_of(loaded.recording, at, after))
            return _drive(handle, replace(plan, parent=loaded.id, cut=cut), fork, table)

        return Run(own, open)

    # Nothing is read or written until a run is entered, and `async with` does that without blocking.
    arun = run
    areplay = replay
    afork = fork


def run_body(name: object, objective: object, tags: object, metadata: object) -> RunBody:
    text = None if objective is None else check_text(objective, "objective")
    limits.enforce("The objective", len(text or ""), limits.RECORD_BYTES, "characters", "Shorten it.")
    return RunBody(check_name(name, "A run's name"), text, check_names(tags, "tags"), check_metadata(metadata))


def _new_name() -> str:
    """A child's name is recorded, so that its parent finds the same child when it is resumed or replayed."""
    outer, name = calling.current_driver(), f"run-{new_id()[:12]}"
    return str(calling.call(outer, "run.name", Options("value"), None, lambda: name)) if outer else name


def _linked(driver: Driver) -> Driver:
    driver.outer = frames.FRAME.get() if calling.current_driver() else None
    return driver


def _record(handle: Port, plan: Plan, prices: Prices) -> Driver:
    """A run inside another is its child. When the outer one is played again, a finished child is replayed."""
    outer = calling.current_driver()
    if outer is not None and outer.link is None:
        return _replay(handle, plan.body.name)
    if outer is not None and handle.shares_tenant_with(outer.handle):
        if outer.link is not None and (outer.link.resumed or outer.fork):
            with suppress(NotFound):
                loaded = handle.run_store.load(plan.body.name, "replay")
                family = (outer.within.run, outer.link.started.parent if outer.fork else None)
                if loaded.status in FINISHED and loaded.parent in family:
                    return Driver(handle, Within(loaded.id, ""), loaded.recording, None, None, {})
        if plan.parent is None and handle.can_see(outer.within.run):
            plan = replace(plan, parent=outer.within.run)
    if outer is not None and outer.within.private:
        if plan.parent != outer.within.run:
            raise Invalid("A run inside a fork must be the fork's child, and use a handle of the same user.")
        plan = replace(plan, private=True)
    fork = outer.fork.for_child(plan.body.name) if outer and outer.fork else None
    return _drive(handle, plan, fork, prices)


def _replay(handle: Port, name: str) -> Driver:
    loaded = handle.run_store.load(name, "replay")
    return Driver(handle, Within(loaded.id, ""), loaded.recording, None, None, {})


def _drive(handle: Port, plan: Plan, fork: Fork | None, prices: Prices) -> Driver:
    link = handle.run_store.link(plan)
    try:
        empty = Recording(plan.body.name, link.started.journal, ())
        recording = handle.run_store.load(link.id, "resume").recording if link.resumed else empty
        driver = Driver(handle, Within(link.id, link.holder, plan.private), recording, link, fork, prices)
        driver.exposure.add(plan.classification, ())
        driver.exposure.opened_with_purposes |= bool(plan.purposes)
        return driver
    except BaseException:
        link.leave("interrupted", None)
        raise


def _prices(prices: object) -> Prices:
    if prices is None:
        return {}
    if not isinstance(prices, Mapping) or not all(isinstance(price, Mapping) for price in prices.values()):
        raise Invalid('prices must look like {"model": {"input": 2.5, "output": 10}}, for a million tokens.')
    return {
        model: {side: check_amount(price.get(side), f"The {side} price of {model!r}") for side in ("input", "output")}
        for model, price in prices.items()
    }
