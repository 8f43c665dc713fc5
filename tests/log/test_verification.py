import msgspec
import pytest

import mnemolog
from mnemolog.domain.events import Envelope
from mnemolog.infrastructure.log.recorder import checksum_of


@pytest.fixture
def position(store, mem, raw):
    """Of the second of four messages in one batch, the last in the log."""
    mem.session("s").extend([{"role": "user", "content": f"message {n}"} for n in range(4)])
    assert store.verify().ok
    return raw.execute("SELECT max(position) - 2 FROM events").get


def rewrite(db, position, field, value):
    envelope = msgspec.msgpack.decode(db.execute("SELECT envelope FROM events WHERE position = ?", (position,)).get)
    envelope[Envelope.__struct_fields__.index(field)] = value
    stored = msgspec.msgpack.encode(envelope)
    db.execute(
        "UPDATE events SET envelope = ?, checksum = ? WHERE position = ?", (stored, checksum_of(stored), position)
    )


def first_problem(store):
    verdict = store.verify()
    assert not verdict.ok
    return verdict.problems[0]


@pytest.mark.parametrize(
    ("sql", "says"),
    [
        ("UPDATE bodies SET body = CAST(body || ' ' AS BLOB)", "body does not match"),
        ("DELETE FROM bodies", "body is missing"),
        ("UPDATE bodies SET body = NULL", "body is missing"),
        ("UPDATE bodies SET body = NULL, purged_by = 1", "no erasure lists it"),
        ("UPDATE events SET envelope = x'c1'", "can't be read"),
        ("UPDATE events SET topic = 'session.cleared/1'", "another event"),
        ("UPDATE events SET stream = 'elsewhere'", "filed under another"),
        ("UPDATE events SET version = 99", "filed under another"),
        ("DELETE FROM events", "missing"),
    ],
)
def test_verify_names_the_event_that_was_tampered_with(store, unguarded, position, sql, says):
    unguarded.execute(f"{sql} WHERE position = ?", (position,))
    problem = first_problem(store)
    assert problem.position == position
    assert says in problem.text


@pytest.mark.parametrize(("field", "value"), [("actor", "other"), ("subjects", ["other"]), ("ends_batch", True)])
def test_verify_names_a_well_formed_envelope_that_breaks_its_chain(store, unguarded, position, field, value):
    rewrite(unguarded, position, field, value)
    problem = first_problem(store)
    assert problem.position == position + 1
    assert f"event {position}," in problem.text


def test_verify_names_a_backdated_event(store, unguarded, position):
    rewrite(unguarded, position + 2, "recorded_at", 0)
    assert first_problem(store).position == position + 2


def test_verify_names_every_damaged_event_not_only_the_first(store, raw, position):
    raw.execute("UPDATE bodies SET body = x'00' WHERE position IN (3, ?)", (position,))
    assert [p.position for p in store.verify().problems if "does not match" in p.text] == [3, position]


def test_a_damaged_body_casts_no_blame_on_intact_events(store, raw, position):
    raw.execute("UPDATE bodies SET body = x'00' WHERE position = ?", (position,))
    assert [problem.position for problem in store.verify().problems if problem.position] == [position]


def test_verify_notices_a_log_cut_off_inside_a_batch(store, unguarded, position):
    for table in ("events", "bodies"):
        unguarded.execute(f"DELETE FROM {table} WHERE position > ?", (position,))
    assert "cut off" in first_problem(store).text


@pytest.mark.parametrize("sql", ["UPDATE names SET name = 'x'", "UPDATE names SET stream = 'x'", "DELETE FROM names"])
def test_verify_names_the_event_whose_name_was_tampered_with(store, raw, position, sql):
    raw.execute(f"{sql} WHERE kind = 'session'")
    problem = first_problem(store)
    assert problem.position == position - 2
    assert "name index" in problem.text


@pytest.mark.parametrize(
    ("sql", "says"),
    [
        ("INSERT INTO names SELECT parent, kind, 'alias', stream FROM names WHERE kind = 'person'", "holds a name"),
        ("INSERT INTO bodies VALUES (999, x'00', NULL)", "holds a body"),
        ("INSERT INTO events SELECT 0, 'x', 1, topic, envelope, checksum FROM events LIMIT 1", "before its first"),
    ],
)
def test_verify_notices_rows_that_no_event_accounts_for(store, unguarded, position, sql, says):
    unguarded.execute(sql)
    assert says in first_problem(store).text


def test_a_tampered_body_is_never_folded_into_a_view(store, mem, raw, position):
    raw.execute("UPDATE bodies SET body = CAST(body || ' ' AS BLOB) WHERE position = ?", (position,))
    with pytest.raises(mnemolog.Corrupt, match=f"Event {position} "):
        store.rebuild()


def test_verify_says_what_it_cannot_show(store):
    assert "cut off" in store.verify().caveats[0]
