"""What is past its time is absent from every read, and is destroyed, with no call to retention."""

import logging
from contextlib import suppress
from datetime import timedelta
from types import SimpleNamespace

import pytest

import mnemolog
from mnemolog.cli import main
from mnemolog.engine.table import OPERATIONS
from mnemolog.operations.erasure import text_search
from mnemolog.operations.erasure.eraser import Eraser
from mnemolog.operations.retention import expiry, sweeps
from tests.governance.test_retention import DAY, gone, on_disk

HOUR = timedelta(hours=1)
MARKER = "quokka"


def write_every_kind(mem, clock):
    said = mem.session("s").append("user", f"{MARKER} message")
    mem.session("s").append("user", "a neighbour")
    record = mem.remember(f"{MARKER} record", key="k", triple=(MARKER, "is", "small"))
    mem.link(record.id, mem.remember("another record").id, MARKER)
    mem.pin("profile", f"{MARKER} block")
    mem.entries.put(["e"], MARKER, text=MARKER)
    mem.documents.put("d.md", f"{MARKER} document")
    mem.artifacts.put("a.txt", f"{MARKER} artifact")
    episode = mem.episodes.record(f"{MARKER} episode", "failure")
    mem.propose(f"{MARKER} proposal")
    with mem.run("r", tags=[MARKER]) as run:
        run.step("a", lambda: f"{MARKER} step")
    mem.runs.board("r").add_fact(f"{MARKER} note")
    receipt = mem.search(MARKER).receipt
    return SimpleNamespace(said=said.id, record=record.id, episode=episode.id, receipt=receipt, then=clock.now)


def replayed(mem):
    with mem.replay("r") as run:
        return run.step("a", lambda: "never")


READS = {
    "get": lambda mem, old: mem.get(key="k"),
    "history": lambda mem, old: mem.history(old.record),
    "known_at": lambda mem, old: mem.records(known_at=old.then),
    "valid_at": lambda mem, old: mem.get(old.record, valid_at=old.then),
    "count": lambda mem, old: MARKER * mem.count(),
    "search": lambda mem, old: [hit.text for hit in mem.search(MARKER, known_at=old.then)],
    "context": lambda mem, old: mem.context("small", session="s").messages,
    "messages": lambda mem, old: mem.session("s").messages(),
    "pop": lambda mem, old: [mem.session("s").pop(), mem.session("s").pop()],
    "sessions": lambda mem, old: MARKER * mem.sessions()[0].messages,
    "entries": lambda mem, old: mem.entries.list(),
    "links": lambda mem, old: mem.links(old.record),
    "documents": lambda mem, old: mem.documents.chunks("d.md"),
    "artifacts": lambda mem, old: mem.artifacts.read("a.txt"),
    "episodes": lambda mem, old: mem.episodes.get(old.episode),
    "proposals": lambda mem, old: mem.proposals(),
    "runs": lambda mem, old: [run.tags for run in mem.runs.list()],
    "replay": lambda mem, old: replayed(mem),
    "board": lambda mem, old: mem.runs.board("r").read(),
    "receipt": lambda mem, old: mem.receipt(old.receipt),
    "feed": lambda mem, old: [event.body for event in mem.feed(limit=1000).events],
    "find": lambda mem, old: mem.find(MARKER),
    "revise": lambda mem, old: mem.revise(old.record, metadata={"checked": True}),
    "promote": lambda mem, old: mem.promote(old.said),
}


def answer(read, *arguments):
    with suppress(mnemolog.NotFound, mnemolog.Erased):
        return repr(read(*arguments))
    return ""


@pytest.fixture
def without_rounds(monkeypatch):
    """So that a test can't pass merely because the round of every tenant came first."""
    monkeypatch.setattr(expiry.AutomaticExpiry, "take_turn", lambda *arguments: None)


@pytest.mark.parametrize("name", READS)
def test_the_first_read_after_the_ceiling_shows_nothing(store, mem, clock, without_rounds, name):
    store.set_policy(tenant="acme", ceiling=DAY)
    old = write_every_kind(mem, clock)
    clock.advance(days=1, microseconds=-1)
    if name not in ("pop", "revise", "promote"):
        assert MARKER in answer(READS[name], mem, old)
    mem.records()
    clock.advance(microseconds=1)
    assert MARKER not in answer(READS[name], mem, old)


@pytest.mark.embedded
@pytest.mark.parametrize("name", ["export", "audit SQL", "log export", "backup", "hosted view"])
def test_nor_does_any_way_out_of_the_whole_store(store, mem, clock, tmp_path, without_rounds, name):
    class Texts:
        name, version, schema = "texts", 1, "CREATE TABLE texts (body)"

        def apply(self, db, event):
            db.execute("INSERT INTO texts VALUES (?)", (repr(event.body),))

    view = store.register(Texts())
    store.set_policy(tenant="acme", ceiling=DAY)
    write_every_kind(mem, clock)

    def shown(folder):
        folder.mkdir()
        ways = {
            "export": lambda: store.memory(tenant="acme").reports.export(user="ada").rows,
            "audit SQL": lambda: store.audit.sql("SELECT * FROM runs").fetchall(),
            "log export": lambda: mnemolog.export_log(store, folder / "log.jsonl"),
            "backup": lambda: store.backup(folder / "backup"),
            "hosted view": lambda: view.query("SELECT * FROM texts"),
        }
        return MARKER in repr(ways[name]()) or on_disk(folder, MARKER)

    assert shown(tmp_path / "before")
    clock.advance(days=1)
    assert not shown(tmp_path / "after")


@pytest.mark.embedded
@pytest.mark.parametrize("term", ["rule", "contract", "trigger"])
def test_a_term_that_another_process_sets_applies_to_the_next_read(store, clock, path, without_rounds, term):
    names = {"tenant": "acme", "project": "support", "user": "ada", "agent": "helper"}
    mem = store.memory(**names)
    mem.contracts.set(kind="message", keep="forever", reset_on="done")
    mem.session("s").append("user", MARKER)
    record = mem.remember(MARKER)
    with mnemolog.open(path, embedder=None, clock=clock) as other:
        other.set_policy(tenant="acme", floor=2 * HOUR)
        clock.advance(hours=1, minutes=59)
        assert len(mem.search(MARKER)) == 2
        if term == "rule":
            other.set_policy(tenant="acme", retention=[{"kind": "record", "keep": 2 * HOUR}])
        elif term == "contract":
            other.memory(**names).contracts.set(kind="record", keep=2 * HOUR)
        else:
            assert other.memory(**names).contracts.trigger("done").waiting
    assert len(mem.search(MARKER)) == 2
    clock.advance(minutes=1)
    assert [hit.id == record.id for hit in mem.search(MARKER)] == [term == "trigger"]


@pytest.mark.embedded
def test_a_short_term_applies_to_what_another_process_wrote_after_the_last_look(
    store, mem, clock, path, without_rounds
):
    store.set_policy(tenant="acme", ceiling=timedelta(seconds=5))
    mem.remember("first")
    assert mem.count() == 1
    with mnemolog.open(path, embedder=None, clock=clock) as other:
        other.memory(tenant="acme", project="support", user="ada").remember("second")
    clock.advance(seconds=5)
    assert mem.count() == 0


@pytest.mark.parametrize("use", [lambda mem: mem.count(), lambda mem: mem.session("s").append("user", "hello")])
def test_any_use_of_the_store_destroys_what_is_due_in_every_tenant(store, mem, clock, path, use):
    store.set_policy(tenant="acme", ceiling=DAY)
    write_every_kind(mem, clock)
    store.memory(tenant="globex").remember(MARKER, ttl=HOUR)
    clock.advance(days=1)
    assert on_disk(path, MARKER)
    use(store.memory(tenant="stranger"))
    assert not on_disk(path, MARKER) and store.verify().ok
    assert all(receipt.selector == "retention" and receipt.verify() for receipt in store.erasures())


@pytest.mark.embedded
def test_closing_destroys_what_expired_since_the_last_round(path, clock):
    with mnemolog.open(path, embedder=None, clock=clock) as store:
        store.set_policy(ceiling=DAY)
        store.memory().remember(MARKER, ttl=timedelta(seconds=1))
        clock.advance(seconds=1)
        assert store.memory().records() == [] and on_disk(path, MARKER)
    assert not on_disk(path, MARKER)


@pytest.mark.embedded
def test_inspecting_and_governing_destroy_nothing(path, clock):
    with mnemolog.open(path, embedder=None, clock=clock) as store:
        store.set_policy(ceiling=DAY)
        mem = store.memory(user="ada")
        write_every_kind(mem, clock)
        record = mem.remember("short-lived", ttl=HOUR)
    clock.advance(days=2)
    with mnemolog.open(path, embedder=None, clock=clock) as store:
        position = store.status().position
        assert store.verify().ok and store.digest() and store.audit.sql("SELECT * FROM runs").fetchall()
        assert store.memory().reports.integrity().summary["ok"]
        assert record.id in gone(store.apply_retention(dry_run=True))
    with mnemolog.open(path, embedder=None, clock=clock) as store:
        assert store.status().position == position
        assert record.id in store.erase(user="ada", dry_run=True).items
        store.memory(user="ada").patterns.prune(HOUR, dry_run=True)
        assert store.memory().reports.completeness().summary["overdue"]
        store.set_policy(ceiling=None)
        assert store.memory(user="ada").get(key="k").text == f"{MARKER} record"


@pytest.mark.embedded
def test_a_command_destroys_what_is_due_and_status_does_not(path, clock):
    clock.now = clock.now.replace(year=2020)
    with mnemolog.open(path, embedder=None, clock=clock) as store:
        store.memory(user="ada").remember(MARKER, ttl=HOUR)
    for command, kept in [("status", True), ("retention --dry-run", True), ("records list", False)]:
        assert main([*command.split(), "--store", str(path), "--embedder", "none"]) == 0
        assert on_disk(path, MARKER) == kept


def test_a_hold_suspends_retention_until_it_is_released(store, mem, clock, path):
    store.set_policy(tenant="acme", ceiling=DAY)
    record = mem.remember(MARKER)
    hold = store.hold(tenant="acme", items=[record.id], reason="case 4")
    clock.advance(days=2)
    assert mem.records() == [record]
    store.release(hold.id)
    assert mem.records() == [] and not on_disk(path, MARKER)


@pytest.mark.embedded
def test_a_strangers_call_does_one_batch_of_a_backlog_and_its_owners_does_the_rest(store, mem, clock, monkeypatch):
    monkeypatch.setattr(sweeps, "_BATCH_EVENTS", 10)
    store.set_policy(tenant="acme", ceiling=DAY)
    mem.session("s").extend([{"role": "user", "content": "hi"}] * 35)
    clock.advance(days=1)
    store.memory(tenant="acme", project="support", user="ben").count()
    assert [receipt.counts for receipt in store.erasures()] == [{"message": 10}]
    assert mem.count() == 0 and len(gone(store.erasures())) == 35


@pytest.mark.embedded
def test_reads_look_at_no_index_while_nothing_is_due(store, mem, clock, monkeypatch):
    store.set_policy(tenant="acme", ceiling=DAY)
    plain, derived = store.memory(tenant="globex"), store.engine.derived
    for memory in (mem, plain):
        memory.remember("tea")
    clock.advance(minutes=1)
    mem.count()
    for view in (derived.ages, derived.lifetimes):
        monkeypatch.setattr(view, "query", lambda *arguments: pytest.fail("it looked"))
    clock.advance(seconds=30)
    for memory in (mem, plain):
        assert memory.revise(memory.search("tea")[0].id, "green tea").version == 2


@pytest.mark.embedded
def test_a_failed_sweep_refuses_only_the_reads_that_need_it(store, mem, clock, monkeypatch, caplog):
    def fail(*arguments):
        raise mnemolog.Unavailable("The disk is full.")

    store.set_policy(tenant="acme", ceiling=DAY)
    mem.remember(MARKER)
    clock.advance(days=1)
    with monkeypatch.context() as patch, caplog.at_level(logging.WARNING, "mnemolog"):
        patch.setattr(Eraser, "plan", fail)
        assert store.memory(tenant="acme", project="support", user="ben").records() == []
        assert store.status().sweep_error == "The disk is full." and "sweep_failed" in caplog.text
        with pytest.raises(mnemolog.Unavailable, match="past its time"):
            mem.records()
    clock.advance(minutes=1)
    assert mem.records() == [] and store.status().sweep_error is None


@pytest.mark.embedded
def test_a_long_reader_delays_the_clearing_of_files_and_nothing_else(store, mem, clock, path, monkeypatch):
    monkeypatch.setattr(expiry, "_READER_SECONDS", 0.1)
    store.set_policy(tenant="acme", ceiling=DAY)
    mem.remember(MARKER)
    clock.advance(days=1)
    snapshot = store.engine.log.raw_events()
    next(snapshot)
    assert mem.records() == [] and "long read" in store.status().sweep_error
    other = store.memory(tenant="globex")
    later = other.remember(MARKER, ttl=HOUR)
    clock.advance(hours=1)
    other.count()
    assert store.engine.log.event(later.id, 1).payload is None
    snapshot.close()
    monkeypatch.setattr(expiry, "_REST_PER_SECOND_OF_WORK", 0)
    clock.advance(minutes=1)
    for _ in range(2):  # a turn finishes one of the two erasures
        mem.records()
    assert not on_disk(path, MARKER) and store.status().sweep_error is None


@pytest.mark.embedded
@pytest.mark.parametrize(("term", "attempts", "found"), [("another", 1, 1), (MARKER, 2, 0)])
def test_a_sweep_restarts_a_read_only_if_it_takes_what_was_read(store, mem, clock, monkeypatch, term, attempts, found):
    store.set_policy(tenant="acme", retention=[{"kind": "message", "keep": DAY}])
    mem.session("s").append("user", MARKER)
    mem.remember("another")
    matches, calls = text_search.matches, []

    def overtaken(*arguments):
        calls.append(list(matches(*arguments)))
        clock.advance(days=1)
        store.apply_retention()
        return calls[-1]

    monkeypatch.setattr(text_search, "matches", overtaken)
    assert (len(mem.find(term)), len(calls)) == (found, attempts)


def test_only_these_actions_depart_from_the_default_sweep():
    """An action that sweeps too little serves overdue content. One that sweeps too much destroys it before a hold."""
    grants, holds = "authorize grant revoke reinstate grants", "hold holds governance_receipts"
    terms, erasing = "policy set_policy contract contracts reset", "erase erasures keep retention"
    expected = {
        **dict.fromkeys(f"{grants} {holds} {terms} {erasing}".split(), "none"),
        **dict.fromkeys(("find", "report", "evidence"), "tenant"),
        **dict.fromkeys(("history", "feed"), "expired"),
        **dict.fromkeys(("append", "step"), "background"),
        "release": "next_call",
    }
    declared = {(entry.action.name, entry.action.sweep) for entry in OPERATIONS.values()}
    assert declared == {(name, expected.get(name, "overdue")) for name, _ in declared}
    assert declared >= set(expected.items())
