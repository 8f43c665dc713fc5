import json

import duckdb
import pyarrow as pa
import pyarrow.dataset
import pytest

import mnemolog
from mnemolog.cli import main
from mnemolog.projections.audit import segments
from mnemolog.replay import audit_export

pytestmark = pytest.mark.embedded
COLUMNS = "position, epoch_us(recorded_at), type, stream, version, tenant_id, partition_id, actor_id, grant_id, cause"


@pytest.fixture(autouse=True)
def small_files(monkeypatch):
    monkeypatch.setattr(segments, "SEGMENT_EVENTS", 4)
    monkeypatch.setattr(segments, "MERGED_SEGMENTS", 3)
    monkeypatch.setattr(audit_export, "BLOCK_EVENTS", 10)


def write(mem, count):
    mem.session("qsession").extend([{"role": "user", "content": "qcontent"}] * count)


def positions(folder):
    table = pyarrow.dataset.dataset(folder / "events", partitioning="hive").to_table()
    return sorted(table["position"].to_pylist())


def test_exports_add_up_to_the_events_table_across_days_and_compaction(store, mem, clock, place, contents, tmp_path):
    added = 0
    for count, hours in [(3, 0), (1, 24), (25, 0), (2, 48), (1, 0)]:
        write(mem, count)
        added += store.audit.export_events(place).events
        store.engine.derived.audit.compact()
        clock.advance(hours=hours)
    again = store.audit.export_events(place)
    assert (again.events, again.files, again.position) == (0, 0, added)
    for key, data in contents(place).items():
        (tmp_path / "copy" / key).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / "copy" / key).write_bytes(data)
    with duckdb.connect() as db:
        db.read_parquet(f"{tmp_path}/copy/events/*/*/*.parquet", hive_partitioning=True).create_view("events")
        query = f"SELECT {COLUMNS}, subject_ids, sources, facts::VARCHAR FROM events ORDER BY position"
        assert db.sql(query).fetchall() == store.audit.sql(query).fetchall()
        days = db.sql("SELECT DISTINCT recorded_on, make_timestamp(epoch_us(recorded_at))::DATE FROM events").fetchall()
    assert len(days) == 3 and all(folder == day for folder, day in days)
    assert positions(tmp_path / "copy") == list(range(1, added + 1))


def test_the_types_are_plain_and_no_text_of_a_caller_is_there(store, mem, tmp_path):
    write(mem, 2)
    store.audit.export_events(tmp_path / "lake")
    table = pyarrow.dataset.dataset(tmp_path / "lake" / "events").to_table()
    assert set(map(str, table.schema.types)) == {
        "int64",
        "string",
        str(pa.timestamp("us", "UTC")),
        "list<element: string>",
    }
    assert not any(word in str(table.to_pylist()) for word in ("qcontent", "qsession", "acme", "support"))


def test_only_the_last_file_is_rewritten_unless_another_was_lost(store, mem, tmp_path):
    lake = tmp_path / "lake"
    write(mem, 30)
    store.audit.export_events(lake)
    write(mem, 1)
    assert store.audit.export_events(lake).files == 1
    first, second, *_ = sorted(lake.rglob("*.parquet"))
    first.unlink()
    second.write_bytes(b"cut")
    assert store.audit.export_events(lake).files == 2
    next(lake.glob("_manifests/*")).unlink()
    end = store.audit.export_events(lake).position
    assert positions(lake) == list(range(1, end + 1))


def test_a_restored_log_does_not_overwrite_what_it_lost(store, mem, tmp_path):
    store.backup(tmp_path / "backup")
    write(mem, 5)
    end = store.audit.export_events(tmp_path / "lake").position
    mnemolog.restore(tmp_path / "backup", tmp_path / "restored", receipts=store)
    with mnemolog.open(tmp_path / "restored", embedder=None) as restored, pytest.raises(mnemolog.Conflict):
        restored.audit.export_events(tmp_path / "lake")
    assert len(positions(tmp_path / "lake")) == end


def test_a_destination_that_is_a_file_is_unavailable(store, tmp_path):
    (tmp_path / "file").touch()
    with pytest.raises(mnemolog.Unavailable, match="Check the path"):
        store.audit.export_events(tmp_path / "file")


def test_the_command_exports_the_whole_store_or_nothing(store, mem, path, tmp_path, capsys):
    write(mem, 2)
    command = ["audit", "export-events", str(tmp_path / "lake"), "--store", str(path), "--json"]
    assert main([*command, "--tenant", "acme"]) == 2 and not (tmp_path / "lake").exists()
    capsys.readouterr()
    assert main(command) == 0
    assert json.loads(capsys.readouterr().out)["events"] == len(positions(tmp_path / "lake")) > 2
