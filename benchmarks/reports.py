"""Each report against a rebuild, on one tenant that holds the whole log."""

import random
import statistics
from collections.abc import Iterator
from datetime import UTC, datetime, timedelta
from functools import partial
from pathlib import Path
from typing import Any

from msgspec.structs import replace

import mnemolog
from benchmarks import corpus
from benchmarks.harness import Figure, Options, folder, seconds
from mnemolog.domain import records
from mnemolog.domain.actions import Action
from mnemolog.domain.batch import Batch
from mnemolog.domain.events import Envelope
from mnemolog.domain.ids import split_reference
from mnemolog.domain.labels import strictest
from mnemolog.domain.receipts import record_read
from mnemolog.domain.record_events import Change, RecordWritten

_TENANT = "bench"
_START = datetime(2025, 1, 1, tzinfo=UTC)
_TURNS, _SESSIONS, _RECORDS, _REVISED, _READS, _RUNS, _STEPS = 25, 28, 50, 10, 120, 4, 8
_LEVELS = ["internal"] * 7 + ["personal"] * 2 + ["restricted"]


class _Clock:
    def __init__(self) -> None:
        self.now = _START

    def __call__(self) -> datetime:
        return self.now


def _user(store: mnemolog.Store, name: str, texts: Iterator[str], rng: random.Random) -> None:
    """About 1,000 events. Most are made by the domain's own commands in a few commits, which is far quicker."""
    mem = store.memory(tenant=_TENANT, user=name)
    facts = [
        Change(next(texts), f"k{key}", classification=rng.choice(_LEVELS), subjects=(name,)) for key in range(_RECORDS)
    ]

    def write(changes: list[Change]) -> list[Envelope[Any]]:
        events, _ = mem.transport.handle.under(Action("remember")).write(
            lambda b, a: [records.commit(b, a, records.plan_remember(b, a, one)) for one in changes]
        )
        return [event.envelope for event in events if isinstance(event.envelope.facts, RecordWritten)]

    turns = [("user", "assistant")[turn % 2] for turn in range(_TURNS)]
    chats = [
        mem.session(f"s{n}").extend([{"role": r, "content": next(texts)} for r in turns]) for n in range(_SESSIONS)
    ]
    written = write(facts)
    token = store.grant(tenant=_TENANT, user=name, clearance="restricted", issuer="admin")
    _read(store.authorize(token, purpose="support"), written, [chat[0].id for chat in chats], rng)
    for _ in range(_RUNS):
        with mem.run() as run:
            mem.get(rng.choice(written).stream)
            for _ in range(_STEPS):
                run.step("model", str.upper, next(texts))
    write([replace(fact, text=next(texts)) for fact in rng.sample(facts, _REVISED)])


def _read(reader: mnemolog.Memory, written: list[Envelope[Any]], firsts: list[str], rng: random.Random) -> None:
    """The receipts of searches that found three records, and of reading a whole session."""
    access = reader.transport.handle.access()

    def record(batch: Batch) -> None:
        for read in range(_READS):
            if read % 4:
                hits = rng.sample(written, 3)
                level = strictest(*(hit.facts.classification for hit in hits))
                record_read(batch, access, "search", tuple((hit.stream, 1, 1) for hit in hits), level, f"query {read}")
            else:
                session, first = split_reference(rng.choice(firsts))
                record_read(batch, access, "messages", ((session, first, first + _TURNS - 1),), "internal")

    reader.transport.handle.log.write(record, durable=False)


def _answer(mem: mnemolog.Memory) -> str:
    hits = mem.search(mem.records()[0].text or "")
    return mem.session("s0").append("assistant", "As you said.", receipt=hits.receipt).id


def _fill(path: Path, events: int, data: Path | None, clock: _Clock) -> dict[str, dict[str, Any]]:
    """Gives each report's arguments. Only `person`, `export`, `erased` and `seen` are narrowed."""
    texts, rng, users = corpus.texts(2 * events + 5000, data), random.Random(0), 0
    with mnemolog.open(path, embedder=None, clock=clock) as store:
        while users < 3 or store.engine.log.end().position < events:
            _user(store, f"user-{users}", texts, rng)
            users, clock.now = users + 1, clock.now + timedelta(hours=1)
        answer = _answer(store.memory(tenant=_TENANT, user="user-2"))
        store.set_policy(tenant=_TENANT, ceiling=(clock.now - _START) * 0.99, actor="admin")
        store.hold(tenant=_TENANT, user="user-1", session="s1", reason="case 1", actor="counsel")
        store.erase(tenant=_TENANT, user="user-1", reason="request 1")
        store.seal()
        store.sync()
    return {
        "person": {"user": "user-0"}, "export": {"user": "user-0"}, "erased": {"reference": "request 1"}, "holds": {},
        "seen": {"answer": answer}, "beliefs": {}, "restricted": {}, "completeness": {}, "approvals": {},
    }  # fmt: skip


def _report(path: Path, clock: _Clock, name: str, arguments: dict[str, Any]) -> tuple[float, int]:
    """In a freshly opened store, so with no cached names or checked segments. Earlier receipts are already indexed."""
    made = []
    with mnemolog.open(path, embedder=None, clock=clock) as store:
        took = seconds(lambda: made.append(store.audit.report(name, tenant=_TENANT, **arguments)))
        store.sync()
    if not made[0].rows:
        raise RuntimeError(f"The {name} report found nothing.")
    return took, len(made[0].rows)


def reports(options: Options) -> Iterator[Figure]:
    """Each report but `integrity`, against one rebuild, on a million events: messages, records, reads and runs."""
    clock = _Clock()
    with folder() as path:
        calls = _fill(path, options.scaled(1_000_000), options.data, clock)
        with mnemolog.open(path, embedder=None, clock=clock) as store:
            rebuild, events = seconds(store.rebuild), store.status().position
        for name, arguments in calls.items():
            measure = partial(_report, path, clock, name, arguments)
            times, rows = zip(*(measure() for _ in range(options.rounds)), strict=True)
            took = statistics.median(times)
            detail = f"{took:.2f} s (first {times[0]:.2f}) against {rebuild:.1f} s; {rows[0]:,} rows, {events:,} events"
            yield Figure(f"Report {name} / rebuild", took / rebuild, detail, at_most=0.1)
            if name == "completeness":  # its first call builds the view of ages, and the median would hide that
                yield Figure(f"Report {name}, the first / rebuild", times[0] / rebuild, at_most=0.1)
