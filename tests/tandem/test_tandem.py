import io
import json
import tarfile

import pytest

from mnemolog import Conflict, Invalid, NotFound
from mnemolog.formats.tandem import is_tandem, read_folder, write_folder

T = 1_780_000_000_000


def task(name, status, **more):
    return {"id": name, "task_type": "build", "status": status, "created_ts": T, "updated_ts": T, **more}


def item(name, text):
    return {"id": name, "ts_ms": T, "text": text}


def artifact(name, path):
    return {"id": name, "ts_ms": T, "path": path, "artifact_type": "report"}


def event(seq, kind, payload=None, **more):
    common = {"event_id": f"e{seq}", "run_id": "r1", "ts_ms": T + seq, "status": "running"}
    return {**common, "event_seq": seq, "type": kind, "payload": payload or {}, **more}


def patch(seq, op, payload):
    return {"patch_id": f"p{seq}", "run_id": "r1", "seq": seq, "ts_ms": T, "op": op, "payload": payload}


def lines(*rows):
    return "".join(json.dumps(row) + "\n" for row in rows)


STATE = {
    "run_id": "r1", "run_type": "interactive", "status": "running", "objective": "Ship it", "revision": 1,
    "workspace": {"workspace_id": "w", "canonical_path": "/w", "lease_epoch": 0}, "created_at_ms": T,
    "updated_at_ms": T, "last_event_seq": 1, "unknown": 1,
    "steps": [{"step_id": "a", "title": "Plan", "status": "in_progress"},
              {"step_id": "b", "title": "Later", "status": "pending"}],
    "tasks": [task("test", "blocked", depends_on_task_ids=["build"]),
              task("build", "in_progress", attempt=1, lease_token="SECRET-TOKEN", payload={"n": 1})],
}  # fmt: skip


@pytest.fixture
def folder(tmp_path):
    folder = tmp_path / "context_runs" / "r1"
    (folder / "out").mkdir(parents=True)
    (folder / "out" / "report.md").write_text("All good")
    (folder.parent / "private.txt").write_text("OUTSIDE")
    (folder / "link").symlink_to(folder.parent / "private.txt")
    paths = ["out/report.md", "../private.txt", "link", "run_state.json"]
    board = {"facts": [item("f1", "One")] * 2, "artifacts": [artifact(path, path) for path in paths]}
    patches = [patch(3, "add_fact", item("f2", "Two")), patch(5, "add_fact", 7), patch(6, "set_rolling_summary", "S")]
    events = [
        event(1, "step_started", step_id="a"),
        event(2, "step_completed", step_id="a"),
        event(3, "context.blackboard.patched", patches[0]),
        event(4, "context.task.created", {"task": task("lint", "done", lease_token="SECRET-TOKEN")}),
        event(7, "context.blackboard.patched", {"op": "add_open_question", "payload": item("q", "Why?")}),
        event(8, "run_paused"),
    ]
    (folder / "run_state.json").write_text(json.dumps(STATE))
    (folder / "blackboard.json").write_text(json.dumps(board))
    (folder / "blackboard_patches.jsonl").write_text(lines(*patches))
    (folder / "events.jsonl").write_text(lines(*events))
    return folder


def contents(folder):
    return {str(file.relative_to(folder)): file.read_bytes() for file in folder.rglob("*") if file.is_file()}


def test_an_import_folds_both_logs_over_the_snapshots_and_takes_each_item_once(mem, folder):
    assert read_folder(mem, folder) == read_folder(mem, folder) == "r1"
    (run, steps), board = mem.runs.dump("r1"), mem.runs.board("r1").read()
    assert (run.objective, run.status, run.metadata["tandem"]["invalid_patches"]) == ("Ship it", "interrupted", [5])
    assert [(step.name, step.finished, step.duration.microseconds) for step in steps] == [("Plan", True, 1000)]
    assert [note.text for note in (*board.facts, *board.open_questions)] == ["One", "Two", "Why?"]
    assert {task.name: task.status for task in board.tasks} == {"build": "ready", "test": "blocked", "lint": "done"}
    assert board.summary == "S"


def test_no_lease_token_and_no_file_outside_the_folder_is_imported(mem, folder, path):
    read_folder(mem, folder)
    assert [found.name for found in mem.artifacts.list(run="r1")] == ["out/report.md"]
    stored = b"".join(contents(path).values())
    assert b"Ship it" in stored
    assert b"SECRET-TOKEN" not in stored
    assert b"OUTSIDE" not in stored


def test_a_round_trip_keeps_the_run(store, mem, folder, tmp_path):
    first = write_folder(mem, read_folder(mem, folder), tmp_path / "one")
    state, board = (json.loads((first / name).read_text()) for name in ("run_state.json", "blackboard.json"))
    assert (state["status"], state["objective"], state["workspace"]) == ("paused", "Ship it", STATE["workspace"])
    assert [step["status"] for step in state["steps"]] == ["done", "pending"]
    assert {t["id"]: t["status"] for t in state["tasks"]} == {"build": "in_progress", "test": "blocked", "lint": "done"}
    assert board["facts"] == [item("f1", "One"), item("f2", "Two")]
    assert state["last_event_seq"] == board["revision"] == len((first / "events.jsonl").read_text().splitlines())
    assert (first / "out" / "report.md").read_text() == "All good"
    other = store.memory(tenant="other")
    assert contents(write_folder(other, read_folder(other, first), tmp_path / "two")) == contents(first)
    with pytest.raises(Conflict, match="already exists"):
        write_folder(mem, "r1", tmp_path / "one")


def test_a_recorded_run_goes_out_and_back_whatever_its_names(mem, tmp_path):
    names = ["../up.txt", "run_state.json", "a", "a/b"]
    with mem.run("../odd", objective="Book") as run:
        run.step("search", lambda: 1)
        run.board.answer(run.board.ask("Seat?"), "Aisle")
        run.board.add_task("pay", {"eur": 90})
        run.board.complete(run.board.claim(), "paid")
        for name in names:
            mem.artifacts.put(name, name.encode())
    written = write_folder(mem, "../odd", tmp_path / "out")
    assert list((tmp_path / "out").iterdir()) == [written]
    (data, steps), board = mem.runs.dump(read_folder(mem, written, "copy")), mem.runs.board("copy").read()
    assert (data.objective, data.status, [step.name for step in steps]) == ("Book", "completed", ["search"])
    assert (board.questions[0].answer.text, board.tasks[0].result, board.tasks[0].status) == ("Aisle", "paid", "done")
    copied = {}
    for found in mem.artifacts.list(run="copy"):
        with mem.artifacts.open(found) as content:
            copied[found.name] = content.read().decode()
    assert copied == {name: name for name in names}


@pytest.mark.parametrize(
    ("file", "text", "cause"),
    [
        ("run_state.json", json.dumps({**STATE, "status": "odd"}), "status"),
        ("run_state.json", json.dumps({**STATE, "tasks": [task("x", "done", depends_on_task_ids=["x"])]}), "cycle"),
        ("run_state.json", json.dumps({**STATE, "tasks": [task("x", "done", depends_on_task_ids=["y"])]}), "no such"),
        ("events.jsonl", lines(event(2, "x")) + '{"event_id', "line 2"),
        ("events.jsonl", lines(event(2, "x", run_id="r2")), "belongs to"),
        ("events.jsonl", lines(event(2, "x", {"task": {}})), "seq 2"),
        ("blackboard.json", '{"facts": [{"id": "f", "ts_ms": 1}]}', "text"),
    ],
)
def test_a_bad_folder_names_the_file_and_imports_nothing(mem, folder, file, text, cause):
    (folder / file).write_text(text)
    with pytest.raises(Invalid, match=f"{file}.*{cause}"):
        read_folder(mem, folder)
    with pytest.raises(NotFound):
        mem.runs.dump("r1")


def test_an_archive_imports_as_its_folder_does(mem, folder, tmp_path):
    with tarfile.open(packed := tmp_path / "r1.tar.gz", "w:gz") as archive:
        archive.add(folder, "r1")
    assert (is_tandem(packed), is_tandem(folder), is_tandem(tmp_path)) == (True, True, False)
    boards = [mem.runs.board(read_folder(mem, source, name)).read() for source, name in [(packed, "a"), (folder, "b")]]
    assert boards[0] == boards[1]


def test_a_damaged_archive_or_one_that_leads_outside_is_refused(mem, tmp_path):
    with tarfile.open(packed := tmp_path / "r1.tar.gz", "w:gz") as archive:
        archive.addfile(tarfile.TarInfo(str(tmp_path / "escaped")), io.BytesIO())
    with pytest.raises(Invalid, match="outside"):
        read_folder(mem, packed)
    assert not (tmp_path / "escaped").exists()
    packed.write_bytes(b"not an archive")
    with pytest.raises(Invalid, match="can't be unpacked"):
        read_folder(mem, packed)


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_a_folder_saved_on_windows_reads_the_same(store, folder, encoding):
    clean, saved = store.memory(tenant="clean"), store.memory(tenant="saved")
    read_folder(clean, folder)
    for file in folder.glob("*.json*"):
        file.write_text(file.read_text("utf-8"), encoding, newline="\r\n")
    read_folder(saved, folder)
    assert saved.runs.get("r1").metadata == clean.runs.get("r1").metadata
    assert [fact.text for fact in saved.runs.board("r1").read().facts] == ["One", "Two"]
