import gc
import threading
import time
import uuid
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing, contextmanager
from datetime import timedelta

import pytest

import mnemolog
from mnemolog import Conflict, Erasure, Invalid, NotFound
from mnemolog.infrastructure.keys import Keys, public_of
from mnemolog.operations.storage.upkeep import Job
from tests.fakes import WordEmbedder
from tests.governance.traces import on_disk

psycopg = pytest.importorskip("psycopg")
SECRET = "qzanzibar"


class Cluster:
    def __init__(self, postgres, folder, stack):
        self.schema = f"s{uuid.uuid4().hex}"
        self.url, self._folder, self._stack = postgres.url(self.schema), folder, stack

    def open(self, name, url=None, **options):
        store = mnemolog.open(url or self.url, node=self._folder / name, **{"embedder": None, **options})
        return self._stack.enter_context(store)

    @contextmanager
    def connection(self):
        with psycopg.connect(self.url.partition("?")[0], autocommit=True) as db:
            db.execute(f"SET search_path = {self.schema}")
            yield db

    def sql(self, statement):
        with self.connection() as db:
            cursor = db.execute(statement)
            return cursor.fetchall() if cursor.description else None


@pytest.fixture
def cluster(postgres, tmp_path):
    with ExitStack() as stack:
        yield Cluster(postgres, tmp_path, stack)


@pytest.fixture
def follower(monkeypatch):
    from mnemolog.infrastructure.postgres import follower

    monkeypatch.setattr(follower, "RETRY_SECONDS", 0.05)
    return follower


@pytest.fixture
def patient(monkeypatch):
    monkeypatch.setattr("mnemolog.engine.node.CONFIRMATION_SECONDS", 30)


def ada(store, tenant="acme"):
    return store.memory(tenant=tenant, user="ada")


def holds(folder, text=SECRET):
    return bool(on_disk(folder, text))


def eventually(condition):
    deadline = time.monotonic() + 30
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.02)


def name_of(store):
    return next(node.name for node in store.nodes() if node.is_self)


def indexed(store):
    with store.engine.log.copy.database.connection():  # so that looking fetches nothing
        return store.engine.derived.items.position()


def followers():
    return {thread for thread in threading.enumerate() if thread.name == "mnemolog-follower"}


def new_key(folder):
    Keys(folder).public()
    return (folder / "signing.pem").read_bytes()


def test_a_notification_wakes_an_idle_node(cluster, follower, monkeypatch):
    monkeypatch.setattr(follower, "POLL_SECONDS", 600)
    before = followers()
    a, b = cluster.open("a"), cluster.open("b")
    for text in ("one", "two"):
        time.sleep(0.25)
        ada(a).remember(text)
        eventually(lambda: indexed(b) == a.engine.log.end().position)
    a.close(), b.close()
    assert followers() <= before


def test_polling_finds_a_commit_that_sent_no_notification(cluster, follower, monkeypatch):
    monkeypatch.setattr(follower, "POLL_SECONDS", 0.05)
    a, b = cluster.open("a"), cluster.open("b")
    a.engine.log._shared.channel = "nobody_listens"
    time.sleep(0.25)
    ada(a).remember("one")
    eventually(lambda: indexed(b) == a.engine.log.end().position)


def test_a_node_that_lost_its_connections_follows_again(cluster, follower, patient):
    a, b = cluster.open("a"), cluster.open("b")
    ada(b).remember(SECRET)
    cluster.sql("SELECT pg_terminate_backend(pid, 5000) FROM pg_stat_activity WHERE application_name = 'mnemolog'")
    eventually(lambda: [node.online for node in a.nodes()] == [True, True])
    assert a.erase(tenant="acme", user="ada").unconfirmed == () and not holds(b.path)


def test_a_store_that_is_dropped_leaves_no_thread(cluster, tmp_path):
    before = followers()
    mem = ada(mnemolog.open(cluster.url, node=tmp_path / "a", embedder=None))
    gc.collect()
    assert len(followers() - before) == 1
    del mem
    eventually(lambda: gc.collect() >= 0 and followers() <= before)


def test_an_erasure_clears_every_file_of_an_idle_node(cluster, patient):
    a, b = cluster.open("a"), cluster.open("b", embedder=WordEmbedder())
    ada(b).remember(f"lives in {SECRET}")
    ada(b).artifacts.put("notes.txt", b"qblob")
    assert ada(b).search(SECRET) and holds(b.path) and holds(b.path, "qblob")
    receipt = a.erase(tenant="acme", user="ada")
    assert receipt.unconfirmed == () and receipt.verify()
    assert not holds(b.path) and not holds(b.path, "qblob") and not holds(a.path)


def test_a_stopped_node_is_named_until_it_comes_back_and_purges(cluster, monkeypatch):
    a, b = cluster.open("a"), cluster.open("b")
    ada(a).remember(SECRET)
    assert ada(b).search(SECRET)
    name = name_of(b)
    b.close()
    receipt = a.erase(tenant="acme", user="ada", reason="request 17")
    assert receipt.unconfirmed == (name,) and holds(b.path)
    assert Erasure.from_json(receipt.to_json()).verify(a.public_key())
    report = a.audit.erased("request 17", tenant="acme")
    assert not report.summary["ok"] and report.objects()[0]["unconfirmed"] == [name]

    assert [e.unconfirmed for e in cluster.open("new").erasures()] == [(name,)]
    monkeypatch.setattr("mnemolog.engine.node.Node._step", lambda self: False)
    back = cluster.open("b")
    assert not holds(b.path) and name_of(back) == name
    [again] = a.erasures()
    assert (again.unconfirmed, again.signature, again.verify()) == ((), receipt.signature, True)
    assert a.audit.erased("request 17", tenant="acme").summary["ok"]


def test_a_node_does_not_confirm_while_a_reader_keeps_old_pages(cluster, monkeypatch):
    import apsw

    monkeypatch.setattr("mnemolog.engine.node._READER_SECONDS", 0.01)
    a, b = cluster.open("a"), cluster.open("b")
    ada(b).remember(SECRET)
    with closing(apsw.Connection(str(b.path / "derived" / "copy.sqlite"))) as reader:
        reader.execute("BEGIN; SELECT count(*) FROM bodies").fetchall()
        assert a.erase(tenant="acme", user="ada", wait=timedelta(seconds=0.6)).unconfirmed == (name_of(b),)
    eventually(lambda: a.erasures()[0].unconfirmed == ())
    assert not holds(b.path)


def test_only_a_stopped_node_can_be_forgotten(cluster):
    a, b = cluster.open("a"), cluster.open("b")
    ada(b).remember(SECRET)
    name = name_of(b)
    with pytest.raises(Conflict, match="running"):
        a.forget_node(name)
    with pytest.raises(NotFound):
        a.forget_node("nobody")
    b.close()
    a.erase(tenant="acme", user="ada")
    a.forget_node(name)
    assert a.erasures()[0].unconfirmed == () and [node.is_self for node in a.nodes()] == [True]
    cluster.open("b")
    assert len(a.nodes()) == 2 and not holds(b.path)


def test_a_new_node_computes_no_vector_and_tenants_share_none(cluster):
    first, second = WordEmbedder(), WordEmbedder()
    a = cluster.open("a", embedder=first)
    for text in ("green tea", "black coffee"):
        ada(a).remember(text)
    a.sync()
    b = cluster.open("b", embedder=second)
    b.sync()
    assert second.seen == []
    assert [(h.id, h.score) for h in ada(b).search("tea")] == [(h.id, h.score) for h in ada(a).search("tea")]
    ada(b, "other").remember("green tea")
    b.sync()
    assert second.seen == ["tea", "green tea"]
    a.erase(tenant="acme", user="ada")
    assert cluster.sql("SELECT count(*) FROM vectors") == [(1,)]
    b.rebuild("vectors")
    assert second.seen == ["tea", "green tea", "green tea"]


def test_vectors_of_another_size_are_not_mixed_in(cluster):
    a = cluster.open("a", embedder=WordEmbedder(dimensions=64))
    ada(a).remember("green tea")
    a.sync()
    ada(a).remember("black coffee")
    b = cluster.open("b", embedder=WordEmbedder(dimensions=128))
    b.sync()
    hits = ada(b).search("tea")
    assert hits[0].text == "green tea" and not hits.degraded
    assert cluster.sql("SELECT dimensions, count(*) FROM vectors GROUP BY 1 ORDER BY 1") == [(64, 1), (128, 2)]


def test_a_worker_that_an_erasure_overtakes_shares_nothing(cluster):
    a = cluster.open("a")

    class Overtaken(WordEmbedder):
        def embed(self, texts):
            if not self.seen:
                a.erase(tenant="acme", user="ada")
            return super().embed(texts)

    ada(a).remember(SECRET)
    cluster.open("b", embedder=(model := Overtaken())).sync()
    assert model.seen == [SECRET] and cluster.sql("SELECT count(*) FROM vectors") == [(0,)]


def test_a_vector_is_not_shared_while_its_purge_is_uncommitted(cluster):
    a = cluster.open("a", embedder=WordEmbedder())
    ada(a).remember(SECRET)
    with cluster.connection() as db, db.transaction(force_rollback=True):
        db.execute("UPDATE bodies SET body = NULL")
        a.sync()
    assert cluster.sql("SELECT count(*) FROM vectors") == [(0,)]


@pytest.mark.parametrize(("each_node", "outcome"), [(False, "skipped"), (True, "done")])
def test_nodes_take_turns_at_a_job_unless_it_is_their_own(cluster, each_node, outcome):
    a, b, meanwhile = cluster.open("a"), cluster.open("b"), []
    inner = Job("job", timedelta(hours=1), "thing", lambda store, progress: 1, each_node)
    outer = inner._replace(run=lambda store, progress: meanwhile.extend(b.maintain([inner]).jobs) or 1)
    assert a.maintain([outer]).jobs[0].outcome == "done"
    assert [result.outcome for result in (*meanwhile, *b.maintain([inner]).jobs)] == [outcome, "done"]


@pytest.mark.parametrize("first", [lambda a: a.seal(), lambda a: a.erase(tenant="other", user="ada")])
def test_a_node_without_the_logs_key_starts_nothing_that_it_must_sign(cluster, monkeypatch, first):
    a, b = cluster.open("a"), cluster.open("b")
    ada(a).remember("kept"), ada(a, "other").remember("gone")
    first(a)
    end = a.engine.log.end()
    for refused in (b.seal, lambda: b.erase(tenant="acme", user="ada")):
        with pytest.raises(Conflict, match="MNEMOLOG_SIGNING_KEY"):
            refused()
    assert a.engine.log.end() == end and not (b.path / "keys").exists() and b.public_key() == a.public_key()
    monkeypatch.setenv("MNEMOLOG_SIGNING_KEY", str(a.path / "keys" / "signing.pem"))
    keyed = cluster.open("b")
    assert keyed.erase(tenant="acme", user="ada").verify(a.public_key()) and a.verify(against=keyed.seal()).ok


def test_a_supplied_key_is_the_logs_until_it_is_rotated(cluster, tmp_path):
    old, new = new_key(tmp_path / "old"), new_key(tmp_path / "new")
    a, b = cluster.open("a", signing_key=old), cluster.open("b", signing_key=new)
    ada(a).remember("one")
    with pytest.raises(Conflict):
        b.seal()
    assert b.rotate_key(new) == public_of(new) and b.public_keys() == [public_of(old), public_of(new)]
    with pytest.raises(Conflict):
        a.erase(tenant="acme", user="ada")
    assert b.erase(tenant="acme", user="ada").key == public_of(new)


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_the_environment_gives_the_defaults(cluster, tmp_path, monkeypatch, encoding):
    pem = new_key(tmp_path / "made")
    (tmp_path / "key").write_text(pem.decode(), encoding, newline="\r\n")
    for variable, name in [("NODE", "node"), ("BLOBS", "files"), ("SIGNING_KEY", "key")]:
        monkeypatch.setenv(f"MNEMOLOG_{variable}", str(tmp_path / name))
    for place, path, text in [(cluster.url, "node", "qone"), (tmp_path / "folder", "folder", "qtwo")]:
        with mnemolog.open(place, embedder=None) as store:
            ada(store).artifacts.put("notes.txt", text.encode())
            assert (store.path, store.public_key()) == (tmp_path / path, public_of(pem))
            assert holds(tmp_path / "files", text)


def test_bad_options_are_refused_before_a_node_joins(cluster, tmp_path, monkeypatch):
    a = cluster.open("a")
    for options in ({"clock": 1}, {"reranker": 1}, {"signing_key": "no key"}, {"blobs": ""}):
        with pytest.raises(Invalid):
            cluster.open("b", **options)
    with pytest.raises(Invalid, match="node="):
        mnemolog.open(tmp_path / "folder", node=tmp_path / "b")
    monkeypatch.setenv("MNEMOLOG_SIGNING_KEY", str(tmp_path / "absent"))
    with pytest.raises(Invalid, match="MNEMOLOG_SIGNING_KEY"):
        cluster.open("b")
    assert len(a.nodes()) == 1 and not (tmp_path / "b").exists()


def test_nodes_that_start_together_all_join(cluster):
    with ThreadPoolExecutor(4) as pool:
        stores = list(pool.map(cluster.open, "abcc"))
    assert [node.online for node in stores[0].nodes()] == [True] * 3


def test_a_role_that_can_create_nothing_does_all_that_a_node_does(cluster, patient):
    cluster.open("owner")
    role = cluster.schema
    cluster.sql(f"""CREATE ROLE {role} LOGIN; GRANT USAGE ON SCHEMA {role} TO {role};
        GRANT SELECT, INSERT ON events, bodies, names, nodes, vectors, signer TO {role};
        GRANT UPDATE ON bodies, nodes, write_lock TO {role}; GRANT DELETE ON names, nodes, vectors TO {role}""")
    a = cluster.open("a", cluster.url.replace("postgres@", f"{role}@"), embedder=WordEmbedder())
    ada(a).remember(SECRET)
    assert a.maintain().ok and cluster.sql("SELECT count(*) FROM vectors") == [(1,)]
    assert a.erase(tenant="acme", user="ada").unconfirmed == ()
