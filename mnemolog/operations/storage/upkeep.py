"""The jobs that keep a store in order. Each is safe to repeat, and to run beside anything else."""

from collections.abc import Callable, Mapping, Sequence
from datetime import timedelta
from typing import Literal, NamedTuple

from msgspec import Struct

from mnemolog.domain.errors import Error, Invalid
from mnemolog.domain.governance import seals
from mnemolog.domain.governance.erasures import open_erasures
from mnemolog.domain.times import duration_micros
from mnemolog.domain.values import check_choice
from mnemolog.engine import pipeline
from mnemolog.engine.handle import Handle
from mnemolog.engine.local_transport import LocalTransport
from mnemolog.engine.table import operation
from mnemolog.infrastructure import logs
from mnemolog.infrastructure.scheduler import turn_at
from mnemolog.operations.artifacts import blobs
from mnemolog.operations.erasure.eraser import Eraser
from mnemolog.operations.erasure.erasure_receipts import Erasure
from mnemolog.operations.erasure.resumption import resume_all
from mnemolog.operations.retention.enforcement import apply_retention
from mnemolog.operations.seals.log_seals import seal_log
from mnemolog.operations.storage import unfinished_copies
from mnemolog.operations.storage.views import sync
from mnemolog.replay.loop import Progress, quiet

_LONGEST_INTERVAL = timedelta(days=3650)


class Job(NamedTuple):
    """A piece of upkeep, for `store.maintain` and `store.scheduler`."""

    name: str
    every: timedelta
    unit: str
    """What the job counts, in the singular, such as "deleted file"."""
    run: Callable[[Handle, Progress], int]
    """Takes the store's handle, does the work, and returns how many units it dealt with."""
    each_node: bool = False
    """True if it works on a node's own files, so that nodes don't take turns at it."""


class JobResult(Struct, frozen=True):
    """How one turn of a job went."""

    job: str
    outcome: Literal["done", "skipped", "failed"]
    """A job is skipped if someone else was doing it, or if its scheduler was closed while it ran."""
    count: int
    unit: str
    error: str | None = None


class Upkeep(Struct, frozen=True):
    """The result of each job. It is true if none failed."""

    jobs: tuple[JobResult, ...]

    @property
    def ok(self) -> bool:
        return all(result.outcome != "failed" for result in self.jobs)

    def __bool__(self) -> bool:
        return self.ok


class JobStopped(BaseException):
    """A progress function raises this to end a long job early."""


@operation("store.maintain", "inspect")
def maintain(handle: Handle, /, jobs: Sequence[str | Job] | None = None, *, progress: Progress = quiet) -> Upkeep:
    """Do each job of upkeep once. A job that fails doesn't stop the others, so check `.ok` of the result.

    Args:
        jobs: The jobs to do. Each is "erasures", "retention", "embedding", "audit", "tidy" or "seal", or a job such as
            `mnemolog.forming_job` returns. By default those six are done.
        progress: A function that is called with the task, how much of it is done, and how much there is.
    """
    return Upkeep(tuple(attempt(handle, job, progress) for job in choose_jobs(jobs)))


@operation("store.finish_erasures", "inspect")
def finish_erasures(handle: Handle, /) -> list[Erasure]:
    """Complete the erasures that were left open, and return their receipts.

    A crash or a long read can leave an erasure open. So can a legal hold that ended without resuming it.
    """
    engine = handle.engine
    return [Eraser(engine).finish(erasure) for erasure in open_erasures(engine.log)] + resume_all(engine)


@operation("store.tidy", "inspect")
def tidy(handle: Handle, /, *, other_copies: bool = False) -> int:
    """Delete the blobs that no artifact names, and the backups and exports that a crash left unfinished.

    Args:
        other_copies: Also delete the blobs that other copies of this log keep in the same place. A restored, imported
            or copied store keeps its blobs apart from the original's, so use this once this store has replaced them.

    Returns:
        How many blobs, backups and exports were deleted.
    """
    engine = handle.engine
    deleted = blobs.sweep(engine) + unfinished_copies.drop_abandoned(engine)
    return deleted + (blobs.drop_other_copies(engine) if other_copies else 0)


def _retain(handle: Handle, progress: Progress) -> int:
    # It goes through the pipeline, which refuses to destroy anything from inside a replay or a fork.
    return sum(len(erasure.items) for erasure in pipeline.run(LocalTransport(handle), apply_retention.bind()))


def _embed(handle: Handle, progress: Progress) -> int:
    derived = handle.derived
    derived.catch_up(progress)
    missing = derived.embedding.missing() if derived.embedding else 0
    sync(handle, progress=progress)
    return missing


def _compact(handle: Handle, progress: Progress) -> int:
    return handle.derived.audit.compact(progress)


def _seal(handle: Handle, progress: Progress) -> int:
    before = seals.latest(handle.log, seals.LogSealed)
    seal_log(handle)
    return int(seals.latest(handle.log, seals.LogSealed) != before)


# One pass does them in this order, so that nothing is embedded only to be purged, and the seal covers all the rest.
JOBS = [
    Job("erasures", timedelta(minutes=1), "finished erasure", lambda handle, _: len(finish_erasures(handle))),
    Job("retention", timedelta(hours=1), "purged item", _retain),
    Job("embedding", timedelta(minutes=1), "embedded item", _embed, each_node=True),
    Job("audit", timedelta(hours=1), "merged segment", _compact, each_node=True),
    Job("tidy", timedelta(days=1), "deleted file", lambda handle, _: tidy(handle), each_node=True),
    Job("seal", timedelta(hours=1), "new seal", _seal),
]


def choose_jobs(jobs: Sequence[str | Job] | None, every: Mapping[str, timedelta] | None = None) -> list[Job]:
    """Check a caller's list of jobs and intervals. The caller's own jobs come first, so that the seal covers them."""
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
        if interval > _LONGEST_INTERVAL:
            raise Invalid(f"The interval of {name} is over {_LONGEST_INTERVAL.days} days. Leave the job out instead.")
    return [job._replace(every=intervals.get(job.name, job.every)) for job in (*added, *JOBS) if job.name in wanted]


def attempt(handle: Handle, job: Job, progress: Progress) -> JobResult:
    """Do a job unless another thread, process or node is at it, and report how that went."""
    node = None if job.each_node else handle.engine.node
    try:
        with node.turn_at(job.name) if node else turn_at(handle.engine.folder / "leases", job.name) as is_ours:
            count = job.run(handle, progress) if is_ours else 0
    except JobStopped:
        return JobResult(job.name, "skipped", 0, job.unit)
    except Exception as error:  # noqa: BLE001 - logged and reported, and the other jobs must still run
        logs.warning("job_failed", job=job.name, error=type(error).__name__)
        text = str(error) if isinstance(error, Error) else f"{type(error).__name__}: {error}"
        return JobResult(job.name, "failed", 0, job.unit, text)
    logs.info("job_done" if is_ours else "job_skipped", job=job.name, count=count)
    return JobResult(job.name, "done" if is_ours else "skipped", count, job.unit)
