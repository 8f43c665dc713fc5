"""The jobs that keep a store in order. Each is safe to repeat, and to run beside anything else."""

import threading
from collections.abc import Callable, Mapping, Sequence
from datetime import timedelta
from functools import partial
from typing import TYPE_CHECKING, Literal, NamedTuple, Self

from msgspec import Struct

from mnemolog.domain.errors import Error, Invalid
from mnemolog.domain.governance import seals
from mnemolog.domain.times import duration_micros
from mnemolog.domain.values import check_choice
from mnemolog.engine.twins import twin
from mnemolog.infrastructure import logs
from mnemolog.infrastructure.scheduler import Timers, turn_at
from mnemolog.replay.loop import Progress

if TYPE_CHECKING:
    from mnemolog.api.generated.store import Store

_LONGEST = timedelta(days=3650)


class Job(NamedTuple):
    name: str
    every: timedelta
    unit: str
    run: Callable[["Store", Progress], int]
    """Gives how many of its unit it dealt with."""
    each_node: bool = False
    """It works on a node's own files, so nodes don't take turns at it."""


class JobResult(Struct, frozen=True):
    job: str
    outcome: Literal["done", "skipped", "failed"]
    """Skipped if someone else was doing it, or its scheduler was closed under it."""
    count: int
    unit: str
    error: str | None = None


class Upkeep(Struct, frozen=True):
    jobs: tuple[JobResult, ...]

    @property
    def ok(self) -> bool:
        return all(result.outcome != "failed" for result in self.jobs)

    def __bool__(self) -> bool:
        return self.ok


def _retain(store: "Store", progress: Progress) -> int:
    return sum(len(erasure.items) for erasure in store.apply_retention())


def _embed(store: "Store", progress: Progress) -> int:
    derived = store.engine.derived
    derived.catch_up(progress)
    missing = derived.embedding.missing() if derived.embedding else 0
    store.sync(progress=progress)
    return missing


def _compact(store: "Store", progress: Progress) -> int:
    return store.engine.derived.audit.compact(progress)


def _seal(store: "Store", progress: Progress) -> int:
    before = seals.latest(store.engine.log, seals.LogSealed)
    store.seal()
    return int(seals.latest(store.engine.log, seals.LogSealed) != before)


# In the order of one pass: nothing is embedded only to be purged, and the seal covers what the others wrote.
JOBS = [
    Job("erasures", timedelta(minutes=1), "finished erasure", lambda store, _: len(store.finish_erasures())),
    Job("retention", timedelta(hours=1), "purged item", _retain),
    Job("embedding", timedelta(minutes=1), "embedded item", _embed, each_node=True),
    Job("audit", timedelta(hours=1), "merged segment", _compact, each_node=True),
    Job("tidy", timedelta(days=1), "deleted file", lambda store, _: store.tidy(), each_node=True),
    Job("seal", timedelta(hours=1), "new seal", _seal),
]


def chosen(jobs: Sequence[str | Job] | None, every: Mapping[str, timedelta] | None = None) -> list[Job]:
    """A `Job` among the names is one that runs only when asked for. Those come first, so the seal covers them."""
    usual = tuple(job.name for job in JOBS)
    if jobs is not None and (not isinstance(jobs, list | tuple | set) or isinstance(jobs, Job) or not jobs):
        raise Invalid(f"jobs must be a list of some of {', '.join(usual)}, or of jobs. Leave it out for all.")
    if not isinstance(every, Mapping | None):
        raise Invalid("every must map jobs to intervals, such as {'seal': timedelta(minutes=5)}.")
    added = [job for job in jobs or () if isinstance(job, Job)]
    known, intervals = (*usual, *(job.name for job in added)), every or {}
    if len(set(known)) < len(known):
        raise Invalid("Two jobs have the same name. Give each its own name=.")
    wanted = [job.name if isinstance(job, Job) else check_choice(job, "A job", usual) for job in jobs or usual]
    for name, interval in intervals.items():
        duration_micros(interval, f"The interval of {check_choice(name, 'A job', known)}")
        if interval > _LONGEST:
            raise Invalid(f"The interval of {name} is over {_LONGEST.days} days. Leave the job out instead.")
    return [job._replace(every=intervals.get(job.name, job.every)) for job in (*added, *JOBS) if job.name in wanted]


class _Stopped(BaseException):
    """Raised through a job's progress reports, to end a long one early."""


def attempt(store: "Store", job: Job, progress: Progress) -> JobResult:
    node = None if job.each_node else store.engine.node
    try:
        with node.turn_at(job.name) if node else turn_at(store.path / "leases", job.name) as is_ours:
            count = job.run(store, progress) if is_ours else 0
    except _Stopped:
        return JobResult(job.name, "skipped", 0, job.unit)
    except Exception as error:  # noqa: BLE001 - logged and reported, and the other jobs must still run
        logs.warning("job_failed", job=job.name, error=type(error).__name__)
        text = str(error) if isinstance(error, Error) else f"{type(error).__name__}: {error}"
        return JobResult(job.name, "failed", 0, job.unit, text)
    logs.info("job_done" if is_ours else "job_skipped", job=job.name, count=count)
    return JobResult(job.name, "done" if is_ours else "skipped", count, job.unit)


class Scheduler:
    """Runs each job at once, and then at its interval. Get one from `store.scheduler()`."""

    def __init__(self, store: "Store", jobs: Sequence[Job], on_result: Callable[[JobResult], object] | None) -> None:
        if on_result is not None and not callable(on_result):
            raise Invalid("on_result must be a function that takes a job's result.")
        self._store = store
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

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *exception: object) -> None:
        await self.aclose()

    aclose = twin(close)

    def _run(self, job: Job) -> None:
        result = attempt(self._store, job, self._stop_if_closed)
        if result.outcome != "skipped" or job.name not in self._latest:
            self._latest[job.name] = result
        if self._on_result:
            self._on_result(result)

    def _stop_if_closed(self, task: str, done: int, total: int) -> None:
        if self._closed.is_set():
            raise _Stopped
