"""Calling functions at intervals on background threads, and taking turns at them with other processes."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from datetime import UTC, datetime, timedelta
from pathlib import Path

from mnemolog.infrastructure import locks, private_files


class Timers:
    """Makes each call at once, and then at its interval. The turns that it misses while busy or asleep become one."""

    def __init__(self, calls: Sequence[tuple[str, timedelta, Callable[[], None]]]) -> None:
        from apscheduler.executors.pool import ThreadPoolExecutor
        from apscheduler.schedulers.background import BackgroundScheduler

        # A thread for each, so that a long backlog of embedding never delays retention.
        self._scheduler = BackgroundScheduler(
            timezone=UTC,
            executors={"default": ThreadPoolExecutor(max(len(calls), 1))},
            job_defaults={"coalesce": True, "max_instances": 1, "misfire_grace_time": None},
        )
        for name, every, call in calls:
            self._scheduler.add_job(
                call, "interval", name=name, seconds=every.total_seconds(), next_run_time=datetime.now(UTC)
            )

    def start(self) -> None:
        self._scheduler.start()

    def stop(self) -> None:
        """Wait for the calls under way."""
        if self._scheduler.running:
            self._scheduler.shutdown()


@contextmanager
def turn_at(folder: Path, job: str) -> Iterator[bool]:
    """Take a job's turn, or give False if another thread or process has it. A process that dies loses it."""
    private_files.make_folder(folder)
    with locks.holding(folder / f"job-{job}") as is_ours:
        yield is_ours
