"""Every event of a small store is damaged in every way, and put back, in the log's own file."""

from contextlib import closing
from hashlib import sha256

import apsw
import msgspec
import pytest

import mnemolog
from mnemolog.domain.events import Envelope
from mnemolog.infrastructure.log.recorder import checksum_of
from tests import log_files

FIELD = {name: index for index, name in enumerate(Envelope.__struct_fields__)}


class Sealed:
    def __init__(self, store, db):
        self.store, self.db, self.seal = store, db, store.seal()
        self.positions = range(1, self.seal.size + 1)
        self._saved = {table: db.execute(f"SELECT * FROM {table}").fetchall() for table in ("events", "bodies")}
        # MessagePack can spell one map in two ways, and an unchanged envelope must keep its own.
        self._spellings = {
            msgspec.msgpack.encode(msgspec.msgpack.decode(row[4])): row[4] for row in self._saved["events"]
        }

    def events(self):
        """The covered events, each as its decoded envelope and its row of `bodies`."""
        bodies = {row[0]: row[1:] for row in self._saved["bodies"]}
        return [[msgspec.msgpack.decode(row[4]), bodies.get(row[0])] for row in self._saved["events"][:-1]]

    def rewrite(self, events):
        """Store these as a well-formed log: positions, versions, body hashes and chains are all made to agree."""
        tables, heads = {"events": [], "bodies": []}, {}
        for position, (envelope, body) in enumerate(events, 1):
            version, previous = heads.get(stream := envelope[FIELD["stream"]], (0, b""))
            fields = {"position": position, "version": version + 1, "previous": previous}
            fields |= {"body_hash": sha256(body[0]).digest()} if body and body[0] else {}
            stored = msgspec.msgpack.encode([fields.get(name, envelope[index]) for name, index in FIELD.items()])
            stored = self._spellings.get(stored, stored)
            heads[stream] = (version + 1, sha256(stored).digest())
            tables["events"].append((position, stream, version + 1, envelope[0], stored, checksum_of(stored)))
            tables["bodies"] += [(position, *body)] if body else []
        self._fill(tables)

    def verdict(self):
        verdict = self.store.verify(against=self.seal)
        self._fill(self._saved)
        return verdict

    def _fill(self, tables):
        (self.store.path / "log.end").unlink(missing_ok=True)  # whoever can rewrite the log can delete this too
        with self.db:
            for table, rows in tables.items():
                self.db.execute(f"DELETE FROM {table}")
                self.db.executemany(f"INSERT INTO {table} VALUES ({', '.join('?' * len(rows[0]))})", rows)


@pytest.fixture(scope="module")
def sealed(tmp_path_factory):
    with mnemolog.open(tmp_path_factory.mktemp("sealed"), embedder=None) as store:
        fill(store)
        with closing(log_files.connect(store.path / "log.sqlite")) as db:
            db.config(apsw.SQLITE_DBCONFIG_ENABLE_TRIGGER, 0)
            db.pragma("synchronous", "off")
            made = Sealed(store, db)
            yield made
            assert made.verdict().ok


def fill(store):
    mem = store.memory(tenant="acme", user="ada")
    message = mem.session("s").append("user", "I like tea", idempotency_key="k")
    mem.forget(mem.remember("Likes tea", sources=[message.id]).id)
    mem.search("tea")
    store.seal()
    with mem.run("r") as run:
        run.step("add", lambda: 2)
        run.board.add_fact("Two")
        mem.artifacts.put("a.txt", "content")
    store.grant(tenant="acme", rights=["read"])
    store.erase(tenant="acme", items=[mem.remember("A secret").id])
    store.rotate_key()


def test_the_rewriting_itself_changes_nothing(sealed):
    sealed.rewrite(sealed.events())
    assert sealed.verdict().ok


@pytest.mark.parametrize(
    "sql",
    [
        "DELETE FROM events WHERE position = ?",
        "UPDATE events SET envelope = CAST(envelope || x'00' AS BLOB) WHERE position = ?",
        "DELETE FROM bodies WHERE position = ?",
        "UPDATE bodies SET body = NULL, purged_by = position + 1 WHERE position = ?",
        "REPLACE INTO bodies VALUES (?, x'00', NULL)",
    ],
)
def test_damage_to_any_event_or_body_is_named(sealed, sql):
    damaged = 0
    for position in sealed.positions:
        sealed.db.execute(sql, (position,))
        if sealed.db.changes():
            damaged += 1
            assert sealed.verdict().problems[0].position == position
    assert damaged > 10


def change(events, n):
    events[n][0][FIELD["actor"]] = "someone"


def reword(events, n):
    body, _ = events[n][1] or (None, None)
    events[n][1] = ((body or b"s" * 16 + b"{}") + b" ", None)


def remove(events, n):
    del events[n]


def swap(events, n):
    events[n - 1], events[n] = events[n], events[n - 1]


def insert(events, n):
    events.insert(n, events[n - 1])


def cut(events, n):
    del events[max(n, 2) :]


@pytest.mark.parametrize("edit", [change, reword, remove, swap, insert, cut])
def test_any_edit_is_caught_by_the_seal_though_the_log_is_rehashed(sealed, edit):
    for position in sealed.positions:
        edit(events := sealed.events(), position - 1)
        sealed.rewrite(events)
        verdict = sealed.verdict()
        assert not verdict.ok and not verdict.sealed, position


@pytest.mark.parametrize("damage", ["change", "remove", "insert"])
def test_damage_to_blobs_is_caught(sealed, damage):
    [blob] = [file for file in (sealed.store.path / "blobs").glob("*/*") if file.parent.name != "incoming"]
    stray, content = blob.with_name("ab" * 32), blob.read_bytes()
    if damage == "remove":
        blob.unlink()
    else:
        (blob if damage == "change" else stray).write_bytes(content.upper())
    verdict = sealed.verdict()
    blob.write_bytes(content)
    stray.unlink(missing_ok=True)
    assert [problem.position is None for problem in verdict.problems] == [damage == "insert"]


@pytest.mark.parametrize("rehash", [False, True])
def test_case_28_only_a_kept_seal_shows_a_dropped_or_rewritten_tail(store, mem, rehash):
    for text in ("one", "two", "three"):
        mem.session("s").append("user", text)
    with closing(log_files.connect(store.path / "log.sqlite")) as db:
        db.config(apsw.SQLITE_DBCONFIG_ENABLE_TRIGGER, 0)
        sealed = Sealed(store, db)
        events = sealed.events()
        for n in (-1, -2) if rehash else ():
            change(events, n)
        sealed.rewrite(events if rehash else events[:-2])
    alone = store.verify()
    assert alone.ok and "can't show" in alone.caveats[0]
    [problem] = store.verify(against=sealed.seal).problems
    assert ("not those that were sealed" if rehash else "cut off") in problem.text
