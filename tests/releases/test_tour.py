"""The first release recorded runs, and used idempotency keys, with every operation that it had. Both still work."""

import asyncio
import json
import tarfile
from contextlib import closing, contextmanager

import apsw
import pytest

import mnemolog
from mnemolog.domain.names import NameBound
from mnemolog.domain.receipts import AccessRefused, ItemsRead
from mnemolog.engine.table import OPERATIONS
from tests import backends
from tests.fakes import Clock
from tests.releases import make_tour, tour
from tests.releases.answers import differences

# These say what the repeat itself did, how the item stands now, or that a token is shown only once. So they are
# compared with what the first release answered to the same repeat.
ANSWER_A_REPEAT_OTHERWISE = {
    "contracts.trigger",
    "memory.grant",
    "memory.hold",
    "memory.import_messages",
    "refinements.apply",
    "refinements.propose",
    "runs.add_all",
}


@pytest.fixture(scope="module")
def kept():
    with tarfile.open(make_tour.ARCHIVE) as archive:
        return json.load(archive.extractfile("kept.json"))


@pytest.fixture(scope="module")
def old(tmp_path_factory):
    """The first release's store. Of the tests that share it, only one adds a step to a run."""
    folder = tmp_path_factory.mktemp("tour")
    with tarfile.open(make_tour.ARCHIVE) as archive:
        archive.extractall(folder, filter="data")
    with mnemolog.open(folder / "store", embedder=None, clock=Clock()) as store:
        yield store


@pytest.fixture(scope="module")
def stores(old, tmp_path_factory):
    with backends.shared_server(tmp_path_factory.mktemp("idle")) as serve, serve(old) as remote:
        yield {"local": old, "remote": remote}


class AsyncCaller(tour.Caller):
    def invoke(self, operation, args, kwargs):
        return asyncio.run(self.method(operation, prefix="a")(*args, **kwargs))


@contextmanager
def same_answers(mem, recorded, spelling, caller=tour.Caller):
    call = caller(mem, tour.SPELLINGS[spelling])
    yield lambda: tour.recorded_calls(call, recorded["known"])
    assert list(differences(recorded["answers"], call.answers)) == []


def test_the_first_releases_run_has_a_step_of_every_recorded_operation(kept):
    recorded = {(entry.step, entry.effect) for entry in OPERATIONS.values() if entry.effect in ("read", "write")}
    newer = {(name, OPERATIONS[name].effect) for name in tour.NEWER_STEPS}
    assert recorded - newer == {tuple(step) for step in kept["by_keyword"]["steps"]}


def test_it_holds_every_error_that_a_step_can_record(kept):
    never_recorded = {"Corrupt", "Diverged", "Paused", "Unavailable"}
    errors = {kind.__name__ for kind in mnemolog.Error.__subclasses__() if kind.__name__ in mnemolog.__all__}
    assert errors - never_recorded <= {answer["raised"] for answer in kept["by_keyword"]["answers"]}


@pytest.mark.parametrize(
    ("recorded", "spelling", "where", "caller"),
    [
        ("by_keyword", "with_tuples", "local", tour.Caller),
        ("by_keyword", "with_defaults", "remote", tour.Caller),
        ("with_defaults", "as_written", "local", AsyncCaller),
        ("with_defaults", "with_defaults", "local", tour.Caller),
        ("with_defaults", "by_keyword", "remote", AsyncCaller),
    ],
)
def test_its_runs_replay_however_the_calls_are_spelled(kept, stores, recorded, spelling, where, caller):
    mem = tour.memory_of(stores[where], recorded)
    with same_answers(mem, kept[recorded], spelling, caller) as make_the_calls, mem.replay("tour"):
        make_the_calls()


@pytest.mark.parametrize(("recorded", "where"), [("by_keyword", "remote"), ("with_defaults", "local")])
def test_a_fork_inherits_every_step_and_finds_no_difference(kept, stores, recorded, where):
    mem, last = tour.memory_of(stores[where], recorded), len(kept[recorded]["steps"])
    with same_answers(mem, kept[recorded], "as_written") as make_the_calls, mem.fork("tour", after=last) as fork:
        make_the_calls()
    assert fork.differences == []
    assert [[step.name, step.kind] for step in mem.runs.steps(fork.name)] == kept[recorded]["steps"]
    # The fork recorded its inputs in today's spelling.
    assert {step.change for step in mem.runs.diff("tour", fork.name).steps} == {"same"}
    assert mem.runs.drift("tour") == mem.runs.drift(fork.name) == []


def test_a_divergence_shows_the_value_that_differs_and_not_the_spelling(kept, old):
    mem = tour.memory_of(old, "with_defaults")
    with pytest.raises(mnemolog.Diverged) as raised, mem.replay("tour"):
        mem.session("chat").append("user", "My van is red", name="Ada", at=tour.JUNE, metadata={"channel": "web"})
    assert [line for line in str(raised.value).splitlines() if line.startswith("at ")] == ["at with.args[1]"]


def test_a_result_differs_from_the_first_releases_only_in_its_values(kept, old):
    """That release also recorded the file in which the result's class was."""
    mem = tour.memory_of(old, "by_keyword")
    with mem.run("one call"):
        mem.artifacts.get("report.md")
    (paired,) = (step for step in mem.runs.diff("tour", "one call").steps if step.b)
    assert (paired.name, paired.change, paired.diff) == ("artifacts.get", "same", "")


@pytest.mark.parametrize(("recorded", "where"), [("by_keyword", "local"), ("with_defaults", "remote")])
def test_its_runs_resume_and_repeat_no_call(kept, stores, recorded, where):
    mem = tour.memory_of(stores[where], recorded)
    with same_answers(mem, kept[recorded], "as_written") as make_the_calls, mem.run("tour"):
        make_the_calls()
    resumed, steps = mem.runs.get("tour"), mem.runs.steps("tour")
    assert (resumed.status, len(steps)) == ("completed", len(kept[recorded]["steps"]))


def test_todays_run_has_the_same_steps(kept, tmp_path):
    with mnemolog.open(tmp_path, embedder=None, clock=Clock()) as store:
        today = make_tour.record_a_run(store, "as_written")
    assert today["steps"] == kept["by_keyword"]["steps"]


def changes_in(store):
    """How many events the log has, apart from read receipts, refusals and the name of whoever is logged in."""
    with closing(apsw.Connection(str(store.path / "log.sqlite"), flags=apsw.SQLITE_OPEN_READONLY)) as db:
        counts = dict(db.execute("SELECT topic, count(*) FROM events GROUP BY topic"))
    no_changes = {facts.TOPIC for facts in (ItemsRead, AccessRefused, NameBound)}
    return {topic: count for topic, count in counts.items() if topic not in no_changes}


def test_each_keyed_write_gives_its_first_result_and_writes_nothing(kept, old):
    before, keyed = changes_in(old), kept["keyed"]
    answers = make_tour.keyed_calls(old, keyed["known"], tour.by_keyword)
    assert changes_in(old) == before

    unused = {name for name, entry in OPERATIONS.items() if "idempotency_key" in entry.parameters}
    # No class has these: they are the routes of `runs.add` and `add_all`, and `artifacts.put` for an imported run.
    unused -= {"worker.add", "worker.add_all", "tandem.attach"}
    writes, found = frozenset(unused), []
    for first, repeated, today in zip(keyed["answers"], keyed["repeated"], answers, strict=True):
        if (name := first["call"]) not in writes:
            continue
        expected = repeated if name in ANSWER_A_REPEAT_OTHERWISE else first
        # Some governing calls returned nothing then, and return a receipt now.
        returned_nothing = not first["raised"] and first["value"]["type"] == "NoneType"
        found += differences({"raised": None} if returned_nothing else expected, today, name)
        unused -= set() if first["raised"] else {name}
    assert not found, "\n".join(found)
    assert unused.isdisjoint(kept["actions"]), "The first release had these, and no key of theirs was tried."
