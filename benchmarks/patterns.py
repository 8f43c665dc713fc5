"""The patterns found in real runs, and what pruning frees."""

import json
import random
from collections.abc import Iterator
from contextlib import closing
from datetime import timedelta
from pathlib import Path
from typing import Any

import apsw

import mnemolog
from benchmarks.harness import Figure, Options, folder, seconds

_KNOWN_ERRORS = {"not available on date": 15, "payment amount does not add up": 14, "not enough seats": 8}
_ERRORS = ("Timeout after {} ms calling the ledger", "Order {} is locked", "Quota of {} requests is used up")


def record_runs(mem: mnemolog.Memory, path: Path) -> None:
    for run in json.loads(path.read_bytes()):
        results = [message for message in run["traj"] if message["role"] == "tool"]
        failed = [result["content"].startswith("Error") for result in results]
        steps: list[dict[str, Any]] = [
            {"name": result["name"], **({"error": result["content"]} if bad else {})}
            for result, bad in zip(results, failed, strict=True)
        ]
        mem.episodes.record(
            task=next(message["content"] for message in run["traj"] if message["role"] == "user"),
            outcome="success" if run["reward"] == 1 else "failure",
            errors=[step["error"] for step in steps if "error" in step],
            steps=steps,
        )


def patterns(options: Options) -> Iterator[Figure]:
    """The support of three errors in the tau-bench runs, with no model."""
    if options.data is None or not (runs := options.data / "tau-bench" / "airline.json").exists():
        return
    with folder() as work, mnemolog.open(work / "store", embedder=None) as store:
        record_runs(mem := store.memory(tenant="bench", user="ada"), runs)
        found = mem.patterns.learn()
    for words, count in _KNOWN_ERRORS.items():
        (pattern,) = (pattern for pattern in found if words in pattern.text)
        yield Figure(f"Support of '{words}'", pattern.support, f"{pattern.episode_count} episodes", count, count)
    steps = [f"{p.kind} {p.signature} {p.failure_rate:.0%}/{p.base_rate:.0%}" for p in found if p.kind != "error"]
    yield Figure("Patterns of steps in tau-bench", len(steps), ", ".join(steps))


def pruning(options: Options) -> Iterator[Figure]:
    """Pruning 10,000 repetitive episodes."""
    count = options.scaled(10_000)
    with folder() as work, mnemolog.open(work / "store", embedder=None) as store:
        _repeat(mem := store.memory(tenant="bench", user="ada"), count)
        learning = seconds(mem.patterns.learn)
        support, before = [(p.id, p.support, p.episodes) for p in mem.patterns.list()], _sizes(store)
        took = seconds(lambda: mem.patterns.prune(timedelta(microseconds=1)))
        after, digest = _sizes(store), store.digest()
        store.rebuild()
        if support != [(p.id, p.support, p.episodes) for p in mem.patterns.learn()]:
            raise RuntimeError("Pruning changed a pattern's support.")
        if not store.verify().ok or store.digest() != digest:
            raise RuntimeError("The pruned store does not verify, or rebuilds differently.")
    for name, was in before.items():
        detail, target = f"{was / 1e6:.2f} MB to {after[name] / 1e6:.2f} MB", 0.9 if "content" in name else None
        yield Figure(f"Pruning {count:,} episodes, share freed of {name}", 1 - after[name] / was, detail, target)
    yield Figure(f"Pruning {count:,} episodes, seconds", took, f"learning them took {learning:.2f} s")


def _repeat(mem: mnemolog.Memory, count: int) -> None:
    numbers = random.Random(0)
    for index in range(count):
        order = numbers.randrange(10**6)
        mem.episodes.record(
            task=f"Refund order {order}",
            task_type="refund",
            outcome="failure" if index % 4 else "success",
            errors=[_ERRORS[index % 4 - 1].format(order)] if index % 4 else [],
            reasoning=f"The customer asked for their money back for order {order}, so I looked it up. " * 10,
            steps=[{"name": "look_up"}, {"name": "refund"}],
        )


def _sizes(store: mnemolog.Store) -> dict[str, int]:
    store.sync()
    log = store.engine.log
    in_log = sum(len(event.payload or b"") for events in log.between(0, log.end().position) for event in events)
    in_views = store.engine.derived.items.query(lambda db: db.execute("SELECT sum(length(body)) FROM items").get)
    pages = sum(map(_used_bytes, store.path.glob("**/*.sqlite")))
    return {"log content": in_log, "view content": in_views, "used pages": pages}


def _used_bytes(path: Path) -> int:
    with closing(apsw.Connection(str(path), apsw.SQLITE_OPEN_READONLY)) as db:
        return int((db.pragma("page_count") - db.pragma("freelist_count")) * db.pragma("page_size"))
