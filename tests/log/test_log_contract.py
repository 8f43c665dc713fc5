"""What every `EventLog` promises. Each test runs on a SQLite file and on PostgreSQL."""

import itertools
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing

import pytest

import mnemolog
from mnemolog.domain.batch import Origin
from mnemolog.domain.events import START, Name
from mnemolog.domain.ids import new_id
from mnemolog.domain.sessions import SessionCleared
from mnemolog.engine.wiring import open_log, system_clock


def add(log, count=1, stream=None):
    def decide(batch):
        target = stream or batch.start(new_id())
        for _ in range(count):
            batch.add(Origin(""), "", target, SessionCleared())

    return log.write(decide)


def everything(log):
    return [event for events in log.between(0, log.end().position) for event in events]


def raw(log, after=0):
    with closing(log.raw_events(after)) as pairs:
        return [row for row, _ in pairs]


def sessions(log):
    return [text for _, _, text, _ in log.names_of_kinds(("session",))]


# Each way to read, as a function of a log, a session's name and the last event that another process has just written.
READS = {
    "head": lambda log, name, last: log.head(last.envelope.stream).hash == last.hash,
    "version": lambda log, name, last: log.version(last.envelope.stream) == last.envelope.version,
    "event": lambda log, name, last: log.event(last.envelope.stream, last.envelope.version) == last,
    "read": lambda log, name, last: log.read(last.envelope.stream)[-1:] == [last],
    "lookup": lambda log, name, last: log.lookup(name) == last.envelope.stream,
    "named": lambda log, name, last: log.named(name.parent, name.kind).get(name.text) == last.envelope.stream,
    "names_of_kinds": lambda log, name, last: name.text in sessions(log),
    "end": lambda log, name, last: log.end() == (last.envelope.position, last.hash),
    "mark": lambda log, name, last: log.mark(last.envelope.position) == (last.envelope.position, last.hash),
    "now": lambda log, name, last: log.now() == last.envelope.recorded_at,
    "raw_events": lambda log, name, last: raw(log)[-1].envelope == last.stored,
}


class Contract:
    """A back end supplies `place`, `open_store` and `open_copy`."""

    @pytest.fixture
    def closing_later(self):
        with ExitStack() as stack:
            yield lambda opened: stack.enter_context(closing(opened))

    @pytest.fixture
    def join(self, place, tmp_path, closing_later):
        """Opens the one log again, as another process would."""
        numbers = itertools.count()
        return lambda **options: closing_later(self.open_store(place, tmp_path / f"node{next(numbers)}", **options))

    @pytest.fixture
    def log(self, join):
        return join().engine.log

    def test_a_new_log_holds_only_the_event_that_names_it(self, log):
        (first,) = everything(log)
        assert (first.envelope.stream, log.mark(0), log.mark(1), log.mark(2)) == (log.id, START, log.end(), None)

    def test_a_stream_is_read_in_order_from_any_version(self, log):
        events = add(log, 3)
        stream = events[0].envelope.stream
        assert (log.read(stream), log.read(stream, after=1, limit=1)) == (events, events[1:2])
        assert (log.version(stream), log.head(stream), log.event(stream, 2)) == (3, events[2], events[1])

    def test_what_does_not_exist_reads_as_empty(self, log):
        stream, name = new_id(), Name(new_id(), "session", "s")
        assert (log.read(stream), log.version(stream), log.head(stream), log.event(stream, 1)) == ([], 0, None, None)
        assert (log.lookup(name), log.named(name.parent, name.kind)) == ("", {})

    def test_every_position_of_a_long_batch_leads_to_its_end(self, log):
        last = add(log, 45)[-1]
        add(log)
        assert {log.batch_end(position) for position in range(2, 47)} == {(46, last.hash)}

    def test_skipped_topics_are_left_out_of_a_range(self, log):
        add(log, 2)
        assert list(log.between(0, 3, frozenset([SessionCleared.TOPIC]))) == [everything(log)[:1]]

    def test_a_command_that_raises_writes_nothing(self, log):
        def decide(batch):
            batch.add(Origin(""), "", batch.start(new_id()), SessionCleared())
            raise mnemolog.Conflict("No.")

        with pytest.raises(mnemolog.Conflict):
            log.write(decide)
        assert add(log)[0].envelope.position == 2

    def test_the_log_is_held_only_inside_a_command(self, log):
        seen = []
        log.write(lambda batch: seen.append(log.is_held()))
        with log.current():
            assert [*seen, log.is_held()] == [True, False]

    def test_writers_in_two_processes_share_one_order(self, join):
        logs, stream = [join().engine.log, join().engine.log], new_id()
        with ThreadPoolExecutor(4) as pool:
            list(pool.map(lambda number: add(logs[number % 2], 2, stream), range(20)))
        for log in logs:
            places = [(event.envelope.position, event.envelope.version) for event in log.read(stream)]
            assert places == [(version + 1, version) for version in range(1, 41)]
            assert log.check(lambda events, total: None) == (log.end(), [])

    def test_every_way_to_read_sees_what_another_process_has_just_written(self, join, clock):
        start = clock()
        writer, reader = join(clock=clock), join(clock=lambda: start)
        if reader.engine.node:
            reader.engine.node.close()  # so that only the read itself can fetch
        for method, sees in READS.items():
            clock.advance(days=1)
            writer.memory().session(method).append("user", "hello")
            parent = next(row[0] for row in writer.engine.log.names_of_kinds(("session",)))
            assert sees(reader.engine.log, Name(parent, "session", method), everything(writer.engine.log)[-1]), method

    def test_an_erasure_takes_the_body_and_the_name_from_every_process(self, join):
        one, other = join(), join()
        one.memory(user="ada").session("secret").append("user", "hello")
        message = everything(other.engine.log)[-1]
        one.erase(user="ada")
        for log in (one.engine.log, other.engine.log):
            erased = log.event(message.envelope.stream, message.envelope.version)
            assert (erased.hash, erased.payload, sessions(log)) == (message.hash, None, [])
            assert log.check(lambda events, total: None)[1] == []

    def test_raw_events_make_an_identical_copy_or_nothing(self, join, elsewhere, tmp_path, closing_later):
        store = join()
        store.memory(user="ada").remember("erased")
        store.erase(user="ada")
        add(store.engine.log, 2)
        rows = raw(store.engine.log)
        copy = closing_later(self.open_copy(elsewhere, tmp_path, rows[0]))
        for broken in (rows[1:-1], rows[2:]):
            with pytest.raises(mnemolog.Corrupt, match=r"cut off|should come next"):
                copy.append_raw(broken)
            assert raw(copy) == rows[:1]
        copy.append_raw(rows[1:])
        assert (copy.id, raw(copy), raw(copy, 3)) == (store.engine.log.id, rows, rows[3:])

    def test_a_snapshot_is_a_log_with_all_that_was_acknowledged(self, join, log, tmp_path):
        add(join().engine.log, 2)
        (tmp_path / "backup").mkdir()
        log.copy_to(tmp_path / "backup" / "log.sqlite")
        with closing(open_log(tmp_path / "backup" / "log.sqlite")) as snapshot:
            assert (snapshot.end().position, raw(snapshot)) == (3, raw(log))

    def test_a_failed_verification_stands_until_as_large_a_seal_passes(self, log):
        log.failed_verification.record(5)
        log.failed_verification.clear(4)
        with pytest.raises(mnemolog.Corrupt, match=r"^No seal was made, because .* 5 events"):
            log.require_sound("No seal was made")
        log.failed_verification.clear(5)
        log.require_sound("No seal was made")

    def test_a_closed_log_refuses_reads_and_writes(self, join):
        store = join()
        store.close()
        for use in (store.engine.log.end, lambda: add(store.engine.log)):
            with pytest.raises(mnemolog.Invalid, match="closed"):
                use()


class TestSqliteLog(Contract):
    @pytest.fixture
    def place(self, tmp_path):
        return tmp_path / "store"

    @pytest.fixture
    def elsewhere(self, tmp_path):
        return tmp_path / "copy.sqlite"

    def open_store(self, place, node, **options):
        return mnemolog.open(place, embedder=None, **options)

    def open_copy(self, place, folder, first):
        return open_log(place, create=True, first=first)


class TestPostgresLog(Contract):
    @pytest.fixture
    def place(self, postgres):
        return postgres.url()

    @pytest.fixture
    def elsewhere(self, postgres):
        return postgres.url()

    def open_store(self, place, node, **options):
        return mnemolog.open(place, node=node, embedder=None, **options)

    def open_copy(self, place, folder, first):
        from mnemolog.infrastructure.postgres import opening

        (derived := folder / "copy" / "derived").mkdir(parents=True)
        return opening.open_log(place, lambda log_id: derived, system_clock, True, first, after_loss=False)
