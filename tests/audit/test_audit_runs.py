from contextlib import suppress

import pyarrow.parquet as pq
import pytest

import mnemolog
from mnemolog.domain.error_signatures import signature
from mnemolog.projections.audit import segments
from mnemolog.projections.runs import queries


def book(flight):
    mnemolog.current_step().report(model="zanzibar-1", input_tokens=3, output_tokens=0)
    raise ValueError(f"zanzibar flight {flight} is full")


@pytest.fixture
def failed(mem):
    with suppress(ValueError), mem.run("zanzibar", tags=["zanzibar"], session="s") as run:
        run.step("plan", str, 1)
        run.step("book zanzibar", book, "HAT045")
    mem.runs.set_outcome("zanzibar", "success", score=1)


def test_runs_and_steps_have_their_names_numbers_and_errors(store, failed):
    columns = 'name, "user", session, tags, status, outcome, score, steps, failed_steps, cost, ended_at IS NULL'
    assert store.audit.sql(f"SELECT {columns} FROM runs").fetchall() == [
        ("zanzibar", "ada", "s", ["zanzibar"], "failed", "success", 1, 2, 1, None, False)
    ]
    columns = "step, name, status, model, input_tokens, output_tokens, duration_ms >= 0, error_signature"
    assert store.audit.sql(f"SELECT {columns} FROM STEPS ORDER BY step").fetchall() == [
        (1, "plan", "completed", None, None, None, True, None),
        (2, "book zanzibar", "failed", "zanzibar-1", 3, 0, True, "ValueError: zanzibar flight <id> is full"),
    ]


def test_the_texts_of_runs_never_reach_a_segment(store, failed, path, monkeypatch):
    monkeypatch.setattr(segments, "SEGMENT_EVENTS", 1)
    store.audit.sql("FROM steps")
    held = str([pq.read_table(file).to_pylist() for file in (path / "derived/audit").glob("*.parquet")])
    assert "step.finished" in held and "zanzibar" not in held


def test_a_query_of_other_tables_loads_no_texts_of_runs(store, failed, monkeypatch):
    monkeypatch.delattr(queries, "labels")
    assert store.audit.sql("SELECT count(*) FROM events WHERE type = 'step.started'").fetchall() == [(2,)]


def test_a_forks_private_write_is_still_its_users(store, mem, failed):
    with mem.fork("zanzibar", "fork", at=1):
        mem.remember("tea")
    query = 'SELECT w.project, w."user", r.name, r.parent, r.is_fork FROM writes w JOIN runs r ON r.id = w.cause'
    episode, write = ("support", "ada", "zanzibar", None, False), ("support", "ada", "fork", "zanzibar", True)
    assert sorted(store.audit.sql(query).fetchall()) == [write, episode]


@pytest.mark.parametrize(
    ("error", "masked"),
    [
        ("Error: paid 1,203.50 on 2024-05-13T09:00:00Z, not -4.", "Error: paid <n> on <n>, not <n>."),
        (
            "Http2Error: user mia_li_3668 (m.li@example.org)\n timed out after 30s",
            "Http2Error: user <id> (<id>) timed out after <n>",
        ),
        ("no 123e4567-e89b-12d3-a456-426614174000 at 0x7f3a", "no <id> at <id>"),
        ("航班123已满", "航班<n>已满"),
    ],
)
def test_a_signature_masks_numbers_and_ids(error, masked):
    assert signature(error) == masked


def test_each_version_of_an_artifact_has_its_size_and_its_run(store, mem):
    with mem.run("r", session="s"):
        mem.artifacts.put("report.txt", b"four")
    mem.artifacts.put("report.txt", b"", classification="personal")
    query = "SELECT name, version, size_bytes, classification, run, session FROM artifacts ORDER BY position"
    assert store.audit.sql(query).fetchall() == [
        ("report.txt", 1, 4, "internal", "r", "s"),
        ("report.txt", 2, 0, "personal", None, None),
    ]
