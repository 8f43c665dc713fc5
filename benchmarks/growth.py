"""What a store's size costs: each job that reads all of it, and the calls that should not notice it."""

import shutil
import statistics
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path

import mnemolog
from benchmarks import corpus
from benchmarks.harness import Figure, Options, folder, peak_megabytes, seconds, size_bytes
from mnemolog.formats.messages import import_file

_CALLS = 300
_SESSION_MESSAGES = 25
# Each runs in a process of its own, which leaves its start-up out of the time.
_JOB = """
import pathlib, sys, time
import pyarrow.parquet, mnemolog
from mnemolog.formats.messages import import_file
from mnemolog.formats.log_transfer import export_log
work = pathlib.Path(sys.argv[1])
with mnemolog.open(work / "store", embedder=None) as store:
    start = time.perf_counter()
    {}
    (work / "seconds").write_text(str(time.perf_counter() - start))
"""
_JOBS = {
    "import": "import_file(store.memory(), work / 'messages.jsonl'); store.sync()",
    "rebuild": "store.rebuild()",
    "digest": "store.digest()",
    "seal": "store.seal()",
    "verify": "store.verify().ok or sys.exit('The store does not verify.')",
    "backup": "store.backup(work / 'out' / 'backup')",
    "export": "export_log(store, work / 'out' / 'log.jsonl')",
}


def _job(work: Path, code: str) -> tuple[float, float]:
    """Seconds, and peak megabytes."""
    (work / "out").mkdir()
    peak = peak_megabytes(_JOB.format(code), work)
    shutil.rmtree(work / "out")
    return float((work / "seconds").read_text()), peak


def _calls(store: mnemolog.Store) -> dict[str, Callable[[int], object]]:
    mem = store.memory(user="user-0")
    return {
        "append": lambda number: mem.session("new").append("user", f"message {number}"),
        "remember": lambda number: mem.remember(f"fact {number}", key=f"key-{number}"),
        "read a session": lambda number: mem.session("session-0").messages(),
    }


def _cost_ratio(name: str, small: float, large: float, detail: str) -> Figure:
    return Figure(f"Cost an item at 10 times the size: {name}", large / small, detail, at_most=2)


def growth(options: Options) -> Iterator[Figure]:
    """The cost of an item at 1,000,000 messages against 100,000; bytes an event; peak memory."""
    few, many = options.scaled(100_000), options.scaled(1_000_000)
    with folder() as small, folder() as large:
        corpus.write_file(small / "messages.jsonl", few, options.data)
        corpus.write_file(large / "messages.jsonl", many, options.data)
        for name, code in _JOBS.items():
            (short, low), (long, high) = _job(small, code), _job(large, code)
            yield _cost_ratio(name, short / few, long / many, f"{many / long:,.0f}/s against {few / short:,.0f}/s")
            yield Figure(f"Peak MB: {name}", high, f"{low:.0f} at a tenth the size", at_most=500)
        sizes = size_bytes(large / "store", "log.*"), size_bytes(large / "store" / "derived")
        with mnemolog.open(small / "store", embedder=None) as a, mnemolog.open(large / "store", embedder=None) as b:
            for place, size in zip(("log", "views"), sizes, strict=True):
                yield Figure(f"Bytes an event, in the {place}", size / b.status().position)
            for (name, first), second in zip(_calls(a).items(), _calls(b).values(), strict=True):
                pairs = [(seconds(partial(first, n)), seconds(partial(second, n))) for n in range(_CALLS)]
                short, long = map(statistics.median, zip(*pairs, strict=True))
                yield _cost_ratio(name, short, long, f"{long * 1e3:.2f} ms against {short * 1e3:.2f} ms")


def _filled(work: Path, count: int, data: Path | None) -> Path:
    with mnemolog.open(work / "store", embedder=None) as store:
        import_file(store.memory(), corpus.write_file(work / "messages.jsonl", count, data))
        store.sync()
    return work / "store"


def _open_and_read(path: Path) -> None:
    with mnemolog.open(path, embedder=None) as store:
        if len(store.memory(user="user-0").session("session-0").messages()) != _SESSION_MESSAGES:
            raise RuntimeError("The session was not read whole.")


def opening(options: Options) -> Iterator[Figure]:
    """Opening a store of 1,000,000 messages and reading a session, against a store that holds only that session."""
    with folder() as small, folder() as large:
        empty = _filled(small, _SESSION_MESSAGES, options.data)
        full = _filled(large, max(_SESSION_MESSAGES, options.scaled(1_000_000)), options.data)
        rounds = range(40 * options.rounds)
        pairs = [(seconds(partial(_open_and_read, empty)), seconds(partial(_open_and_read, full))) for _ in rounds]
    short, long = map(statistics.median, zip(*pairs, strict=True))
    detail = f"{long * 1e3:.1f} ms against {short * 1e3:.1f} ms"
    yield Figure("Open and read a session: large store / empty", long / short, detail, at_most=1.2)
