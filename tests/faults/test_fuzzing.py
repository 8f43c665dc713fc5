"""Damaged input is accepted, or refused with one of our errors. A refusal writes nothing, and the store stays sound."""

import signal
import traceback
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass
from datetime import UTC, date, datetime, timedelta
from decimal import Decimal
from pathlib import Path
from random import Random
from uuid import UUID

import pytest

import mnemolog
from tests.fakes import Clock
from tests.faults import fuzzed_files, fuzzed_values, garbling

TARGETS = fuzzed_files.TARGETS | fuzzed_values.TARGETS
MAKE_A_STORE = ("log-files", "backups")  # so each attempt costs ten of the others
RECORD_A_RUN = ("step-values", "provider-streams")  # which keeps its start and its failure, though a value is refused
RECEIPTS = ("items.read/", "access.refused/")
HANG_SECONDS = 30


class Hung(BaseException):
    pass


class Declined(Exception):
    pass


@dataclass
class Seat:
    row: int
    booked: date


class Bench:
    """A store with a little of everything, and a folder for files. Nothing is damaged in attempt 0."""

    def __init__(self, store, folder, cleanup):
        self.store, self.folder, self.cleanup, self.attempts = store, folder, cleanup, 0
        self.memory = store.memory(tenant="acme", user="ada")
        self.typed = [b"\0", datetime(2026, 1, 1, tzinfo=UTC), timedelta(1), UUID(int=1), Decimal("1.5"), Path("a")]
        self.typed += [(1, 2), {3}, {4: "five"}, float("inf"), Seat(6, date(2026, 1, 2)), {"plain": [7, "eight"]}]
        self._fill()
        self.settled = self.end()

    def _fill(self):
        memory, history = self.memory, ["a line that is long enough to be shared between steps " * 3]
        self.store.memory(tenant="acme", user="ben").remember("Ben likes coffee")
        memory.session("s").extend([{"role": "user", "content": "I moved"}, {"role": "assistant", "content": "Tea?"}])
        memory.remember("Ada likes tea", metadata={"n": 1, "topic": "tea", "tags": ["a"]})
        memory.episodes.record(task="Make tea", outcome="success")
        with memory.run("r", objective="Book") as run:
            run.step("ask", lambda _: self.typed, history)
            run.step("again", lambda _: history, [*history, "more"])
            with suppress(Declined):
                run.step("pay", _decline)
        with memory.run("planned") as run:
            run.step("plan", lambda: 1)
            run.board.add_task("pay", {"eur": 90})
            memory.artifacts.put("notes.txt", b"Tea notes")

    def stranger(self):
        """A memory that no earlier attempt has written to, so that nothing is refused as a repeat."""
        return self.store.memory(tenant="acme", project=f"attempt {self.attempts}", agent="helper")

    def change(self, mutate, random, sample):
        return mutate(random, sample) if self.attempts else sample

    def damaged(self, random, data):
        return self.change(garbling.of_file, random, data)

    def file(self, name, data):
        (path := self.folder / name).parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(data)
        return path

    def read_back(self, memory, name):
        """A run has been accepted, and is rightly there even if one of its values can't be made again."""
        self.settled = self.end()
        steps = list(memory.runs.dump(name).steps)
        memory.runs.steps(name, values=True)
        strays = []  # kept, since a replay that ends early raises Diverged in place of anything else
        try:
            with memory.replay(name) as run:
                for step in steps:
                    try:
                        run.begin(step.name, step.inputs, kind=step.kind).result()
                    except Exception as error:
                        if isinstance(error, mnemolog.Error):
                            raise
                        if not (step.raised and _was_recorded(error)):
                            strays.append(error)
        finally:
            if strays:
                raise strays[0]

    def end(self):
        return self.store.engine.log.end().position

    def written(self):
        events = (event for some in self.store.engine.log.between(self.settled, self.end()) for event in some)
        return [event.envelope.topic for event in events if not event.envelope.topic.startswith(RECEIPTS)]


def _was_recorded(error):
    """A recorded exception is raised by the step itself, and not by anything that reads it."""
    return traceback.extract_tb(error.__traceback__)[-1].filename.endswith("step_results.py")


def _decline():
    raise Declined("No funds", 402)


@contextmanager
def unless_it_hangs():
    def hung(*_):
        raise Hung

    before = signal.signal(signal.SIGALRM, hung)
    signal.alarm(HANG_SECONDS)
    try:
        yield
    finally:
        signal.alarm(0)
        signal.signal(signal.SIGALRM, before)


def is_accepted(bench, name, attempt, random):
    bench.settled = bench.end()
    try:
        with unless_it_hangs():
            attempt(random)
    except mnemolog.Error as error:
        assert str(error).strip()
        assert name in RECORD_A_RUN or not bench.written(), f"refused after writing {bench.written()}: {error}"
        return False
    return True


@pytest.fixture
def bench(tmp_path):
    with mnemolog.open(tmp_path / "store", embedder=None, clock=Clock()) as store, ExitStack() as cleanup:
        yield Bench(store, tmp_path, cleanup)


@pytest.mark.parametrize("name", TARGETS)
def test_damaged_input_is_accepted_or_refused_clearly(name, bench, sized, seed, tally):
    attempt, count = TARGETS[name](bench), sized(20, 1000) // (10 if name in MAKE_A_STORE else 1)
    attempt(Random(seed))  # the sample itself is valid
    held = bench.memory.records(), bench.memory.session("s").messages()
    faults, accepted = {}, 0
    for bench.attempts in range(1, count + 1):
        try:
            accepted += is_accepted(bench, name, attempt, Random(f"{seed} {name} {bench.attempts}"))
        except (Exception, Hung) as error:  # noqa: BLE001 - each kind of fault is reported below, once
            frames = [frame for frame in traceback.extract_tb(error.__traceback__) if ".venv" not in frame.filename]
            story = f"{''.join(traceback.format_list(frames[-3:]))}{type(error).__name__}: {str(error)[:300]!a}"
            faults.setdefault((type(error), frames[-1][:2]), f"--seed {seed}, attempt {bench.attempts}:\n{story}")
    if faults:
        pytest.fail("\n\n".join(faults.values()), pytrace=False)
    bench.store.sync()
    assert bench.store.verify().problems == (), f"--seed {seed}"
    assert bench.memory.session("s").messages()[: len(held[1])] == held[1], f"--seed {seed}"
    assert held[0][0] in bench.memory.records(), f"--seed {seed}"
    tally("damaged inputs accepted", accepted)
    tally("damaged inputs refused", count - accepted)
