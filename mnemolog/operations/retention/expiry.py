"""The one place that decides when overdue content is destroyed. It needs no scheduler, and starts no thread.

Two things happen in the threads of the store's own callers.

- A call that could meet something past a rule or a contract first destroys it, in the partitions that the call can
  reach. So no query has to know about retention, and a sweep that fails refuses the call.
- About once a minute, calls take turns at a round of every tenant, which destroys the rest. It includes what is past
  its `ttl`, which the gate hides in the meantime.

Each operation says how it takes part in these with its `sweep`, which `mnemolog.domain.actions.Sweep` explains.
"""

import os
import threading
import time
from collections.abc import Iterator
from contextlib import suppress
from contextvars import Context
from functools import partial

from mnemolog.domain.access import Access
from mnemolog.domain.actions import Action, Sweep
from mnemolog.domain.errors import Conflict, Error, Unavailable
from mnemolog.domain.governance import control, retention_moves
from mnemolog.domain.governance.control import Rules
from mnemolog.domain.learning import contracts
from mnemolog.engine.engine import Engine
from mnemolog.infrastructure import logs
from mnemolog.operations.erasure.eraser import Eraser
from mnemolog.operations.retention.sweeps import Agenda, Sweeper, Work
from mnemolog.projections.ages import lifetimes
from mnemolog.replay.views import View

_INCLUDING_EXPIRED = ("expired", "tenant")

_QUIET_ROUND_MICROS = 10**6
_BUSY_ROUND_MICROS = 60 * 10**6
_TENANTS_BETWEEN_PAUSES = 20
_REST_PER_SECOND_OF_WORK = 9
_READER_SECONDS = 1.0
_CLOSING_SECONDS = 2.0
_MOST_REMEMBERED = 50_000


class _TenantState:
    """What this process knows of one tenant, for as long as nothing but retention moves its control stream."""

    def __init__(self, control_version: int, is_governed: bool) -> None:
        self.control_version = control_version
        self.is_governed = is_governed
        self.agendas: dict[str | None, Agenda] = {}  # by partition; None is the whole tenant
        # These only spare threads from doing the same work. A forked child must not wait for its parent's.
        self.locks: dict[tuple[int, str | None], threading.Lock] = {}

    def is_clear(self, partition: str | None, now: int) -> bool:
        agenda = self.agendas.get(partition)
        return not self.is_governed or (agenda is not None and agenda.is_clear_at(now))


class _Paused(Exception):
    """Raised through a view's progress report, to stop it between two of its transactions."""


class AutomaticExpiry:
    def __init__(self, engine: Engine) -> None:
        """`engine` is the store's engine before it is given this object, so that no sweep starts another."""
        self._log, self._derived = engine.log, engine.derived
        self._keys = engine.keys
        self._eraser = Eraser(engine)
        self._sweeper = Sweeper(engine, self._finish)
        self._states: dict[str, _TenantState] = {}
        self._unfinished: set[str] = set()
        self._round: Work | None = None
        self._turn = threading.Lock()
        self._next_round_at = 0  # by the store's clock
        self._rest_until = 0.0  # by the monotonic clock
        self._was_used = False
        self.error: str | None = None

    def must_sweep(self, action: Action, access: Access) -> bool:
        if (sweep := action.sweep) in ("background", "none", "next_call") or not access.place.tenant:
            return False
        state = self._state_of(access.place.tenant, access.control_version, access.rules)
        return sweep in _INCLUDING_EXPIRED or not (
            state.is_clear(None, access.clock) or all(state.is_clear(p, access.clock) for p in _reach(sweep, access))
        )

    def sweep_for(self, action: Action, access: Access) -> None:
        if not self._log.is_held():  # under the lock, this is part of a command that was checked when it began
            self._complete(self._within_reach(action.sweep, access))

    def sweep_all(self) -> None:
        with self._log.current():
            self._complete(self._every_tenant(self._log.clock()))

    def take_turn(self, action: Action, now: int) -> None:
        if action.sweep in ("none", "next_call"):
            if action.sweep == "next_call":  # what lost its protection goes then, or when the store is closed
                self._was_used, self._next_round_at = True, 0
            return
        self._was_used = True
        # A round that is further off than any is planned means that the clock has been set back.
        is_time = not 0 < self._next_round_at - now <= 2 * _BUSY_ROUND_MICROS
        is_due = is_time if self._round is None else time.monotonic() >= self._rest_until
        if is_due and not self._log.is_held() and self._turn.acquire(blocking=False):
            try:
                started = time.monotonic()
                self._advance()
                self._rest_until = (ended := time.monotonic()) + _REST_PER_SECOND_OF_WORK * (ended - started)
            finally:
                self._turn.release()

    def close(self) -> None:
        if self._was_used and self._turn.acquire(timeout=_CLOSING_SECONDS):
            try:
                self._was_used, self._round = False, None
                deadline = time.monotonic() + _CLOSING_SECONDS
                while self._advance() and time.monotonic() < deadline:
                    continue
            finally:
                self._turn.release()

    def _advance(self) -> bool:
        """Take the round to its next pause, starting one if none is under way. Return False if it has ended."""
        work = self._round = self._round or self._whole_round()
        try:
            with self._log.current():
                if _step(work):
                    return True
        except Exception as error:  # noqa: BLE001 - logged and shown by status; the caller's own call is not at fault
            self._note(error)
        self._round = None
        return False

    def _whole_round(self) -> Work:
        now = self._log.clock()
        self._next_round_at = now + _BUSY_ROUND_MICROS  # first, so that a round that fails isn't repeated at once
        for erasure in list(self._unfinished):
            if not self._finish(erasure, is_retry=True):
                break
            if self._unfinished:
                yield
        yield from _caught_up(self._derived.lifetimes)
        tenants = self._tenants(now)
        if not tenants:
            self._next_round_at = now + _QUIET_ROUND_MICROS
        failures = []
        for count, tenant in enumerate(tenants, 1):
            try:
                yield from self._whole_tenant(tenant, now)
            except Error as error:  # one tenant's damage must not keep the others' content past its time
                failures.append(error)
            if count % _TENANTS_BETWEEN_PAUSES == 0:
                yield
        if failures:
            raise failures[0]
        if not self._unfinished:
            self.error = None

    def _every_tenant(self, now: int) -> Work:
        for tenant in self._tenants(now):
            yield from self._whole_tenant(tenant, now)

    def _tenants(self, now: int) -> list[str]:
        return self._derived.lifetimes.query(partial(lifetimes.tenants_to_sweep, now=now))

    def _whole_tenant(self, tenant: str, now: int) -> Work:
        version = self._log.version(tenant)
        state = self._state_of(tenant, version, control.rules_of(self._log, tenant))
        if self._has_expired(tenant, None, now):
            yield from _caught_up(self._derived.lineage)
            yield from self._sweeper.expired(tenant, None)
        if not state.is_clear(None, now):
            yield from _caught_up(self._derived.ages)
            yield from _caught_up(self._derived.lineage)
            state.agendas[None] = yield from self._sweeper.overdue(tenant, None, state.agendas.get(None))

    def _within_reach(self, sweep: Sweep, access: Access) -> Work:
        tenant, now, reach = access.place.tenant, access.clock, _reach(sweep, access)
        state = self._state_of(tenant, access.control_version, access.rules)
        for partition in () if state.is_clear(None, now) else reach:
            if not state.is_clear(partition, now):
                with state.locks.setdefault((os.getpid(), partition), threading.Lock()):
                    if not state.is_clear(partition, now):
                        known = state.agendas.get(partition)
                        state.agendas[partition] = yield from self._sweeper.overdue(tenant, partition, known)
        if sweep in _INCLUDING_EXPIRED:
            for partition in reach:
                if self._has_expired(tenant, partition, now):
                    yield from self._sweeper.expired(tenant, partition)

    def _has_expired(self, tenant: str, partition: str | None, now: int) -> bool:
        query = partial(lifetimes.any_expired, tenant=tenant, partition=partition, now=now)
        return self._derived.lifetimes.query(query)

    def _state_of(self, tenant: str, control_version: int, rules: Rules) -> _TenantState:
        """Return what is known of a tenant. `rules` must be no older than `control_version`."""
        state = self._states.get(tenant)
        if state is not None and state.control_version != control_version:
            if retention_moves.purges_since(self._log, tenant, min(state.control_version, control_version)) is None:
                state = None
            else:
                state.control_version = control_version
        if state is None or len(state.agendas) > _MOST_REMEMBERED:
            if len(self._states) > _MOST_REMEMBERED:
                self._states.clear()
            is_governed = rules.limits_age or bool(contracts.in_force(self._log, tenant))
            state = self._states[tenant] = _TenantState(control_version, is_governed)
        return state

    def _complete(self, work: Work) -> None:
        try:
            while _step(work):
                continue
        except Error as error:
            self._note(error)
            if not isinstance(error, Unavailable):
                raise
            raise Unavailable(
                f"Content that is past its time could not be destroyed, so this call was not made. {error}"
            ) from error

    def _finish(self, erasure: str, is_retry: bool = False) -> bool:
        """Complete an erasure whose bodies have been purged, and return whether that worked.

        Nothing can read the content any more, so a long reader or a missing key must not fail the caller's call.
        """
        # Once a reader has outlasted one wait, only the round waits for it again.
        is_blocked = bool(self._unfinished) and not is_retry
        try:
            self._eraser.finish(erasure, 0 if is_blocked else _READER_SECONDS)
        except Error as error:
            self._unfinished.add(erasure)
            self._note(error)
            return False
        self._unfinished.discard(erasure)
        if is_blocked:  # the reader has gone, so the others can be finished too
            self._next_round_at = 0
        return True

    def _note(self, error: Exception) -> None:
        # A key's error names no content, and says how to mend it. Any other message may quote a caller's text.
        cause = {}
        try:
            if isinstance(error, Conflict):
                self._keys.require()
        except Error as refusal:
            cause["cause"] = f"This process can't sign the receipts of expiry. {refusal}"
        logs.warning("sweep_failed", error=type(error).__name__, **cause)
        self.error = str(error) if isinstance(error, Error) else f"{type(error).__name__}: {error}"


def _reach(sweep: Sweep, access: Access) -> tuple[str | None, ...]:
    return (None,) if sweep == "tenant" or access.address.all_users else access.partitions


def _step(work: Work) -> bool:
    """Run to the next pause, and return False at the end. The sweep is no part of the caller's run or fork."""
    return Context().run(next, work, False) is None


def _caught_up(view: View) -> Iterator[None]:
    """Bring a view up to date, pausing between its transactions."""

    def pause(task: str, done: int, total: int) -> None:
        if task == "Indexing" and done < total:
            raise _Paused

    while True:
        with suppress(_Paused):
            view.query(lambda db: None, pause)
            return
        yield
