from contextlib import closing

import apsw
import msgspec
import pytest

import mnemolog
from mnemolog.domain.batch import Origin
from mnemolog.domain.bodies import body_of
from mnemolog.domain.catalog import EVENT_TYPES
from mnemolog.domain.events import FORMAT_VERSION, Facts
from mnemolog.domain.ids import new_id
from mnemolog.infrastructure.log import sqlite
from tests import log_files


class TimedInMinutes(Facts, frozen=True):
    TYPE = "timed"
    BODY = str
    minutes: int

    def upcast(self, body):
        return TimedInSeconds(self.minutes * 60), body and [body]


class TimedInSeconds(Facts, frozen=True):
    TYPE = "timed"
    SCHEMA = 2
    BODY = list[str]
    seconds: int

    def upcast(self, body):
        return Timed(self.seconds * 1000), body and {"notes": body}


class Timed(Facts, frozen=True):
    TYPE = "timed"
    SCHEMA = 3
    BODY = dict[str, list[str]]
    milliseconds: int


def write(log, facts, payload=None):
    return log.write(lambda batch: batch.add(Origin(""), "", batch.start(new_id()), facts, payload))[0]


@pytest.fixture
def later_log(store, clock, monkeypatch):
    """The same log, opened by a release that has all three schemas."""
    monkeypatch.setattr(sqlite, "EVENT_TYPES", (*EVENT_TYPES, TimedInMinutes, TimedInSeconds, Timed))
    with closing(sqlite.SqliteLog(store.path / "log.sqlite", clock, create=False)) as opened:
        yield opened


def test_old_schemas_are_upcast_on_every_read_and_keep_their_hash(later_log):
    old = write(later_log, TimedInMinutes(2), b'"tea"')
    stream = old.envelope.stream
    for event in (later_log.event(stream, 1), *later_log.read(stream), *next(later_log.between(1, 2))):
        assert (event.envelope.facts, body_of(event), event.hash) == (Timed(120_000), {"notes": ["tea"]}, old.hash)
    assert later_log.head(stream).envelope.facts == Timed(120_000)


def test_an_event_is_upcast_without_its_erased_body(later_log, raw):
    old = write(later_log, TimedInMinutes(2), b'"tea"')
    raw.execute("UPDATE bodies SET body = NULL, purged_by = 3")
    event = later_log.event(old.envelope.stream, 1)
    assert (event.envelope.facts, event.payload) == (Timed(120_000), None)


def test_no_two_event_types_share_a_topic():
    assert len({facts.TOPIC for facts in EVENT_TYPES}) == len(EVENT_TYPES)


def test_an_unknown_event_type_stops_every_projector_loudly(store, mem, log):
    mem.remember("before")
    store.sync()
    reached = log.end().position
    write(log, Timed(1))
    mem.remember("after")
    for call in (mem.records, store.sync, store.rebuild, store.digest, lambda: store.audit.sql("select 1")):
        with pytest.raises(mnemolog.Corrupt, match=rf"Event {reached + 1} .*'timed/3'.*Upgrade"):
            call()
    assert store.status().views[0].position == reached
    assert store.verify().problems[0].position == reached + 1


@pytest.mark.parametrize("journal", ["wal", "delete"])
def test_a_newer_format_is_refused_and_left_as_it_was(path, monkeypatch, journal):
    mnemolog.open(path, embedder=None).close()
    with closing(log_files.connect(path / "log.sqlite")) as db:
        db.pragma("journal_mode", journal)
        db.pragma("user_version", FORMAT_VERSION + 1)
        db.execute("ALTER TABLE events RENAME TO entries")
    before = (path / "log.sqlite").read_bytes()
    with pytest.raises(mnemolog.Invalid, match=rf"format version {FORMAT_VERSION + 1}.*Upgrade"):
        mnemolog.open(path, embedder=None)
    assert (path / "log.sqlite").read_bytes() == before


def test_the_first_event_gives_the_format_when_the_header_has_lost_it(path, unguarded):
    first = msgspec.msgpack.decode(unguarded.execute("SELECT envelope FROM events").get)
    first[-1]["format"] += 1
    unguarded.execute("UPDATE events SET envelope = ?", (msgspec.msgpack.encode(first),))
    with pytest.raises(mnemolog.Invalid, match="Upgrade"):
        mnemolog.open(path, embedder=None)


def test_the_database_of_another_program_is_refused_and_left_as_it_was(tmp_path):
    file = tmp_path / "log.sqlite"
    with closing(apsw.Connection(str(file))) as db:
        db.execute("CREATE TABLE theirs (x)")
    before = file.read_bytes()
    with pytest.raises(mnemolog.Invalid, match="other program"):
        mnemolog.open(tmp_path, embedder=None)
    assert file.read_bytes() == before


def test_a_lost_log_is_not_hidden_by_a_fresh_one(path, store, mem):
    mem.remember("precious")
    store.sync()
    store.close()
    (path / "log.sqlite").unlink()
    with pytest.raises(mnemolog.Corrupt, match="Restore"):
        mnemolog.open(path, embedder=None)


def test_a_log_with_a_damaged_header_is_not_taken_for_another_programs(tmp_path):
    mnemolog.open(tmp_path, embedder=None).close()
    with closing(log_files.connect(tmp_path / "log.sqlite")) as db:
        db.pragma("application_id", 7)
    with mnemolog.open(tmp_path, embedder=None) as store:
        assert store.verify().ok
