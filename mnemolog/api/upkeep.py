"""The scheduler, which does a store's jobs of upkeep in the background."""

import threading
from collections.abc import Callable, Sequence
from functools import partial

from mnemolog.api.facade import Closable
from mnemolog.domain.errors import Invalid
from mnemolog.engine.handle import Handle
from mnemolog.infrastructure.scheduler import Timers
from mnemolog.operations.storage.upkeep import Job, JobResult, JobStopped, Upkeep, attempt


class SchedulerBase(Closable):
    """Runs each job at once, and then at its interval. Get one from `store.scheduler()`."""

    def __init__(self, handle: Handle, jobs: Sequence[Job], on_result: Callable[[JobResult], object] | None) -> None:
        if on_result is not None and not callable(on_result):
            raise Invalid("on_result must be a function that takes a job's result.")
        self._handle = handle
        self._on_result = on_result
        self._latest: dict[str, JobResult] = {}
        self._closed = threading.Event()
        self._closing = threading.Lock()
        self._timers = Timers([(job.name, job.every, partial(self._run, job)) for job in jobs])
        self._timers.start()

    @property
    def latest(self) -> Upkeep:
        """The last result of each job that has run. A skipped turn doesn't replace a failure."""
        return Upkeep(tuple(self._latest.copy().values()))

    def close(self) -> None:
        """Start no more jobs, and wait for those under way. Embedding stops at the end of its round."""
        self._closed.set()
        with self._closing:
            self._timers.stop()

    def _run(self, job: Job) -> None:
        result = attempt(self._handle, job, self._stop_if_closed)
        if result.outcome != "skipped" or job.name not in self._latest:
            self._latest[job.name] = result
        if self._on_result:
            self._on_result(result)

    def _stop_if_closed(self, task: str, done: int, total: int) -> None:
        if self._closed.is_set():
            raise JobStopped
