"""The shared log: what nodes see of each other, and what a stall, a lost connection or a restore does."""

import logging
import shutil
import socket
import threading
import traceback
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing, suppress
from select import select
from urllib.parse import quote

import psycopg
import pytest

import mnemolog
from mnemolog import Corrupt, Denied, Invalid, Unavailable
from mnemolog.infrastructure.postgres import differences
from mnemolog.infrastructure.postgres.recorder import PAGE_EVENTS, Recorder
from mnemolog.infrastructure.postgres.server import Server
from tests import log_files, services


@pytest.fixture
def url(postgres):
    return postgres.url()


@pytest.fixture
def node(url, tmp_path):
    with ExitStack() as stack:

        def opened(name, url=url, **settings):
            if settings:
                url += "&options=" + quote(" ".join(f"-c {key}={value}" for key, value in settings.items()))
            return stack.enter_context(mnemolog.open(url, node=tmp_path / name, embedder=None))

        yield opened


@pytest.fixture
def db(url):
    """The database's owner, whom no trigger stops."""
    with Server(url) as server, server.connect() as db:
        db.execute("SET session_replication_role = replica")
        yield db


def chat(store, user="ada"):
    return store.memory(user=user).session("s")


def said(store):
    return [message.content for message in chat(store).messages()]


def say(store, *texts, **options):
    return chat(store).extend([{"role": "user", "content": text} for text in texts], **options)


def test_the_next_read_on_another_node_sees_a_write_and_a_revocation(node):
    one, other = node("one"), node("other")
    token = one.grant(user="ada", rights=["read"])
    reader = other.authorize(token)
    for number in range(3):
        record = one.memory(user="ada").remember(f"fact {number}")
        assert reader.get(record.id).text == f"fact {number}"
    one.revoke(one.grants()[0].id)
    with pytest.raises(Denied):
        reader.get(record.id)


def test_an_export_has_what_another_node_just_wrote(node):
    one, other = node("one"), node("other")
    say(one, "hello")
    with closing(other.engine.log.raw_events()) as rows:
        assert sum(1 for _ in rows) == one.status().position


def test_many_nodes_create_one_log_at_once(node):
    start = threading.Barrier(6)

    def join(number):
        start.wait()
        store = node(f"node{number % 5}", default_transaction_isolation="serializable")  # two share a folder
        say(store, f"{number}")
        return store

    with ThreadPoolExecutor(6) as pool:
        stores = list(pool.map(join, range(6)))
    assert len({store.status().log_id for store in stores}) == 1
    assert sorted(said(stores[0])) == list("012345")
    assert stores[1].digest() == stores[2].digest()


def test_a_node_far_behind_follows_long_batches_and_a_name_that_was_erased_and_bound_again(node):
    one, other = node("one"), node("other")
    say(one, "before")
    assert said(other) == ["before"]
    say(one, *map(str, range(PAGE_EVENTS + 50)))
    one.erase(user="ada")
    say(one, "returned")
    say(other, "welcome")
    assert said(other) == said(node("new")) == ["returned", "welcome"]
    assert other.verify().ok


def test_nul_comes_back_whole_and_what_follows_it_is_found(node):
    one, other = node("one"), node("other")
    one.memory(user="a\0da").session("s\0").append("tool", "a\x00b c", metadata={"k\0": "\0"})
    mem = other.memory(user="a\0da")
    assert [(m.content, m.metadata) for m in mem.session("s\0").messages()] == [("a\x00b c", {"k\0": "\0"})]
    assert [hit.text for hit in mem.search("c")] == ["a\x00b c"]
    assert other.verify().ok


def test_a_schema_may_be_named_like_a_keyword_and_commits_always_wait_for_the_disk(node, postgres):
    store = node("one", postgres.url("user"), synchronous_commit="off")
    say(store, "hello")
    with store.engine.log.server.connection() as db:
        assert db.execute("SELECT current_schema, current_setting('synchronous_commit')").fetchone() == ("user", "on")


def test_a_writer_that_stalls_before_commit_holds_others_up_for_a_bounded_time(node, monkeypatch):
    stalled = node("stalled", idle_in_transaction_session_timeout="700ms")
    hasty, patient = node("hasty", lock_timeout="50ms"), node("patient")
    say(stalled, "first")
    reached, go_on, recorder = threading.Event(), threading.Event(), stalled.engine.log._shared

    def stall(db, changes):
        recorder.insert(db, changes[0])
        reached.set()
        go_on.wait(30)
        db.execute("COMMIT")

    monkeypatch.setattr(recorder, "commit", stall)
    with ThreadPoolExecutor(1) as pool:
        late = pool.submit(say, stalled, "stalled")
        assert reached.wait(30)
        with pytest.raises(Unavailable, match=r"locked\. Nothing was written"):
            say(hasty, "hasty")
        say(patient, "patient")
        go_on.set()
        with pytest.raises(Unavailable, match="Nothing was written"):
            late.result()
    monkeypatch.undo()
    assert said(stalled) == said(hasty) == ["first", "patient"]
    assert stalled.digest() == patient.digest()
    assert stalled.verify().ok


class Proxy:
    """Cuts the connection that next sends a marker: before the server hears it, or before its answer gets back."""

    def __init__(self, port):
        self.fault, self.stays_down, self.is_down, self.cuts = None, False, False, 0
        self._target, self._listener = port, socket.create_server(("127.0.0.1", 0))
        self.port = self._listener.getsockname()[1]
        threading.Thread(target=self._accept, daemon=True).start()

    def close(self):
        with suppress(OSError):
            self._listener.shutdown(socket.SHUT_RDWR)
        self._listener.close()

    def _accept(self):
        with suppress(OSError):
            while True:
                threading.Thread(target=self._relay, args=(self._listener.accept()[0],), daemon=True).start()

    def _relay(self, client):
        with suppress(OSError), client, socket.create_connection(("127.0.0.1", self._target)) as server:
            for end in (client, server):
                end.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            fault, answer = None, b""
            while not self.is_down:
                source = select([client, server], [], [])[0][0]
                if not (data := source.recv(65536)):
                    return
                if source is client and self.fault and b"marker" in data:
                    fault, self.fault = self.fault, None
                if source is server and fault:
                    answer += data
                    if b"COMMIT\0" not in answer:
                        continue
                if fault == "request" or (fault and source is server):
                    self.cuts, self.is_down = self.cuts + 1, self.stays_down
                    return
                (server if source is client else client).sendall(data)


@pytest.mark.parametrize(
    ("fault", "stays_down", "error", "written"),
    [
        ("answer", False, None, ["marker"]),
        ("answer", True, "may have been written", ["marker"]),
        ("request", False, "Nothing was written", []),
        ("request", True, "may have been written", []),
    ],
)
def test_a_connection_lost_at_commit_neither_doubles_nor_loses(node, url, postgres, fault, stays_down, error, written):
    with closing(Proxy(postgres.port)) as proxy:
        store, witness = node("one", url.replace(f":{postgres.port}/", f":{proxy.port}/")), node("witness")
        say(store, "first")
        proxy.fault, proxy.stays_down = fault, stays_down
        with pytest.raises(Unavailable, match=error) if error else ExitStack():
            say(store, "marker", idempotency_key="k")
        assert (proxy.cuts, said(witness)) == (1, ["first", *written])
        proxy.is_down = False
        say(store, "marker", idempotency_key="k")
        assert said(store) == said(witness) == ["first", "marker"]


def test_a_crash_of_the_database_under_writers_keeps_each_acknowledged_write_once(tmp_path):
    acknowledged, busy = [], threading.Event()

    def write(name):
        for number in range(100_000):
            try:
                say(store, f"{name} {number}", idempotency_key=f"{name} {number}")
            except Unavailable:
                return f"{name} {number}"
            acknowledged.append(f"{name} {number}")
            if number == 10:
                busy.set()
        return None

    with services.running_postgres() as own, mnemolog.open(own.url(), node=tmp_path, embedder=None) as store:
        with ThreadPoolExecutor(3) as pool:
            failures = pool.map(write, "abc")
            assert busy.wait(30)
            own.stop()
            failed = list(failures)
        try:
            with pytest.raises(Unavailable):
                said(store)
        finally:
            own.start()
        assert set(acknowledged) <= set(said(store))
        for text in failed:
            say(store, text, idempotency_key=text)
        assert sorted(said(store)) == sorted(acknowledged + failed)
        assert store.verify().ok


def test_idle_connections_that_the_server_dropped_are_replaced_unnoticed(node, db):
    store = node("one")

    def drop():
        with store.engine.log.server.connection() as idle:
            pid = idle.info.backend_pid
        db.execute("SELECT pg_terminate_backend(%s, 5000)", (pid,))

    drop()
    say(store, "hello")
    drop()
    assert said(store) == ["hello"]


@pytest.mark.parametrize(
    ("shape", "error"),
    [
        ("postgresql://nobody:hunter2@{live}/postgres", Unavailable),
        ("postgresql://postgres:hunter2@{live}/absent", Unavailable),
        ("postgresql://postgres@{dead}/postgres?password=hunter2", Unavailable),
        ("postgresql://postgres:x%40hunter2@{dead}/postgres", Unavailable),
        ("postgresql://postgres:x@hunter2@{dead}/postgres", Invalid),
        ("postgresql://127.0.0.1:x/hunter2@{dead}/postgres", Invalid),
        ("postgresql://127.0.0.1:hunter2?x@{dead}/postgres", Invalid),
        ("postgresql://127.0.0.1:hunter2/postgres", Invalid),
        ("postgresql://postgres:hunter2%zz@{dead}/postgres", Invalid),
        ("postgresql://postgres:hunter2%ff@{dead}/postgres", Invalid),
        ("postgresql://postgres:hunter2\ud83d@{dead}/postgres", Invalid),
        ("postgresql://postgres:hunter2@{dead}/post\0gres", Invalid),
        ("postgresql://postgres:hunter2@[::1/postgres", Invalid),
        ("postgresql://postgres@{dead}/postgres?password=x&hunter2=y", Invalid),
        ("postgresql://postgres:hunter2@{dead}/postgres?schema=", Invalid),
    ],
)
def test_no_error_holds_the_password(postgres, tmp_path, caplog, shape, error):
    caplog.set_level(logging.DEBUG)
    with socket.socket() as deaf:
        deaf.bind(("127.0.0.1", 0))
        url = shape.format(live=f"127.0.0.1:{postgres.port}", dead=f"127.0.0.1:{deaf.getsockname()[1]}")
        with pytest.raises(error) as caught:
            mnemolog.open(url, node=tmp_path / "node", embedder=None)
    shown, link = [caplog.text, *traceback.format_exception(caught.value)], caught.value
    while link:
        shown.append(repr(link))
        link = link.__context__
    assert "hunter2" not in "".join(shown)
    assert not (tmp_path / "node").exists()


def test_an_open_node_shows_and_stores_no_password(node, url, tmp_path, caplog):
    caplog.set_level(logging.DEBUG)
    store = node("one", url.replace("postgres@", "postgres:hunter2@"))
    say(store, "hello")
    assert "hunter2" not in repr([store, store.status(), store.memory(), store.engine, store.verify(), caplog.text])
    assert not [file for file in tmp_path.rglob("*") if file.is_file() and b"hunter2" in file.read_bytes()]


def change_copy(copy, sql):
    with closing(log_files.connect(copy)) as db:
        db.execute(f"DROP TRIGGER events_never_change; {sql}")


@pytest.mark.parametrize(
    "damage",
    [
        lambda copy: copy.unlink(),
        lambda copy: shutil.rmtree(copy.parent),
        lambda copy: copy.write_bytes(b"not a database" * 1000),
        lambda copy: copy.write_bytes(copy.read_bytes()[:5000]),
        lambda copy: change_copy(copy, "DROP TABLE bodies"),
        lambda copy: change_copy(copy, "UPDATE events SET envelope = x'c1' WHERE position > 1"),
    ],
)
def test_a_deleted_or_damaged_copy_heals_on_open(node, tmp_path, damage):
    with node("one") as store:
        say(store, "hello")
    damage(tmp_path / "one" / "derived" / "copy.sqlite")
    assert said(node("one")) == ["hello"]


def test_damage_deep_in_the_copy_is_reported_and_heals_on_the_next_open(node, tmp_path):
    with node("one") as store:
        say(store, "hello", "again")
        change_copy(tmp_path / "one" / "derived" / "copy.sqlite", "DELETE FROM names WHERE kind = 'session'")
        assert "this node's copy" in store.verify().problems[-1].text
    store = node("one")
    assert store.verify().ok
    assert said(store) == ["hello", "again"]


@pytest.mark.parametrize("written_since", [0, 5])
def test_a_database_restored_to_an_earlier_point_is_reported(node, db, url, tmp_path, written_since):
    store = node("one")
    say(store, "kept")
    point = store.status().position
    say(store, "lost")
    for table, column in [("events", "notification_id"), ("bodies", "position"), ("names", "position")]:
        db.execute(f"DELETE FROM {table} WHERE {column} > {point}")
    for _ in range(written_since):
        say(node("new"), "since")
    for call in (said, lambda store: say(store, "more"), lambda _: node("one")):
        with pytest.raises(Corrupt, match="no longer has it"):
            call(store)
    assert "no longer has it" in store.verify().problems[0].text
    store.close()
    if written_since:
        shutil.rmtree(tmp_path / "one" / "derived")
        for _ in range(2):  # fetching the other history must not make the node forget
            with pytest.raises(Corrupt, match="no longer has it"):
                node("one")
    assert mnemolog.accept_loss(url, node=tmp_path / "one").lost_position == point + 1
    assert node("one").verify().ok
    assert said(node("one")) == ["kept", *["since"] * written_since]


@pytest.mark.parametrize(
    ("sql", "fault"),
    [
        ("UPDATE events SET state = state || 'x' WHERE notification_id = {at}", "envelope in PostgreSQL is not"),
        ("UPDATE events SET originator_id = 'other' WHERE notification_id = {at}", "envelope in PostgreSQL is not"),
        ("UPDATE events SET originator_version = 99 WHERE notification_id = {at}", "envelope in PostgreSQL is not"),
        ("UPDATE events SET topic = 'other' WHERE notification_id = {at}", "envelope in PostgreSQL is not"),
        ("DELETE FROM events WHERE notification_id = {at}", "envelope has been removed"),
        ("INSERT INTO events VALUES ('x', 1, 'x', '', 0)", "holds an event before"),
        ("INSERT INTO events VALUES ('x', 1, 'x', '', 999)", "not event 999"),
        ("UPDATE bodies SET body = body || 'x' WHERE position = {at}", "body in PostgreSQL is not"),
        ("UPDATE bodies SET body = NULL, purged_by = 99 WHERE position = {at}", "body in PostgreSQL is not"),
        ("UPDATE bodies SET body = 'back' WHERE body IS NULL", "body in PostgreSQL is not"),
        ("DELETE FROM bodies WHERE position = {at}", "body has been removed"),
        ("INSERT INTO bodies VALUES (1, 'x')", "one body too many"),
        ("INSERT INTO bodies VALUES (999, 'x')", "holds a body before"),
        ("UPDATE names SET name = 'eve' WHERE kind = 'session'", "name in PostgreSQL is not"),
        ("DELETE FROM names WHERE kind = 'session'", "name has been removed"),
        ("INSERT INTO names VALUES ({at}, '', 'session', 'x')", "one name too many"),
        ("INSERT INTO names VALUES (-1, '', 'session', 'x')", "holds a name before"),
    ],
)
def test_verify_checks_the_rows_in_postgresql(node, db, monkeypatch, sql, fault):
    monkeypatch.setattr(differences, "_PAGE_EVENTS", 4)
    store = node("one")
    erased = say(store, "erased", "kept")[0]
    at = store.status().position
    store.erase(items=[erased.id])
    db.execute(sql.format(at=at))
    (problem,) = store.verify().problems
    assert fault in problem.text
    assert "{at}" not in sql or problem.position == at


def test_an_erasure_during_verify_is_no_problem(node):
    one, other = node("one"), node("other")
    say(one, "hello")
    pending = [lambda: other.erase(user="ada")]
    assert one.verify(progress=lambda *_: pending and pending.pop()()).problems == ()
    assert not pending


@pytest.mark.parametrize(
    "call",
    [
        lambda store: store.verify(),
        lambda store: store.status(),
        lambda store: store.audit.person("ada"),
        lambda store: store.erase(user="ada", dry_run=True),
        lambda store: store.memory(user="ada").import_messages([{"session": "s", "role": "user", "content": "x"}] * 40),
    ],
)
def test_long_reads_make_no_round_trip_for_each_lookup(node, monkeypatch, call):
    store, trips, rows_from = node("one"), [], Recorder.rows_from
    for number in range(40):
        store.memory(user="ada").remember(f"fact {number}", key=f"{number}")
    say(store, *["x"] * 40)
    monkeypatch.setattr(Recorder, "rows_from", lambda *given: trips.append(threading.get_ident()) or rows_from(*given))
    call(store)
    assert 0 < trips.count(threading.get_ident()) <= 6


def test_planning_an_erasure_makes_no_round_trip_for_each_item(node, monkeypatch):
    store, trips, rows_from, counts = node("one"), [], Recorder.rows_from, []
    monkeypatch.setattr(Recorder, "rows_from", lambda *given: trips.append(threading.get_ident()) or rows_from(*given))
    for user, items in [("first", 1), ("few", 1), ("many", 40)]:
        for number in range(items):
            store.memory(user=user).remember(f"fact {number}", key=f"{number}")
        trips.clear()
        store.erase(user=user)
        counts.append(trips.count(threading.get_ident()))
    assert counts[2] < counts[1] + 20


def test_events_in_postgresql_cannot_be_changed(node, db):
    node("one")
    db.execute("RESET session_replication_role")
    for sql in ("UPDATE events SET topic = ''", "DELETE FROM events", "TRUNCATE events"):
        with pytest.raises(psycopg.errors.RaiseException, match="immutable"):
            db.execute(sql)
