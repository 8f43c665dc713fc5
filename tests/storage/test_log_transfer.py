import base64
import json
import random
from datetime import UTC, datetime

import pytest

import mnemolog
from mnemolog.formats.log_transfer import export_log, import_log
from mnemolog.operations.storage import transfer

pytestmark = pytest.mark.usefixtures("people")


@pytest.fixture
def file(tmp_path):
    return tmp_path / "log.jsonl"


@pytest.fixture
def target(tmp_path):
    return tmp_path / "out" / "copy"


def test_a_log_comes_back_byte_for_byte(store, mem, file, target, opened, tmp_path):
    metadata, at = {"one": 1.0, "big": 2**63, "ключ": "\u2028\x00\r"}, datetime(2024, 1, 1, 0, 0, 0, 123456, UTC)
    mem.session("s").append("user", "hi", metadata=metadata, at=at)
    mem.remember("Likes tea", idempotency_key="k")
    receipt, seal = store.erase(tenant="acme", user="ben"), store.seal()
    assert (
        export_log(store, file).events == import_log(file, target, receipts=[store]).events == store.status().position
    )
    copy = opened(target)
    export_log(copy, tmp_path / "again.jsonl")
    assert (tmp_path / "again.jsonl").read_bytes().splitlines()[1:] == file.read_bytes().splitlines()[1:]
    assert copy.digest() == store.digest() and copy.verify(against=seal).ok and copy.erasures() == [receipt]
    assert not (target / "keys").exists() and b"timbuktu" not in file.read_bytes()
    same = copy.memory(tenant="acme", project="support", user="ada")
    [message] = same.session("s").messages()
    assert (repr(message.metadata), message.at) == (repr(mem.session("s").messages()[0].metadata), at)
    assert message.metadata == metadata
    assert same.remember("Likes tea", idempotency_key="k") == mem.records()[0]
    assert copy.verify(against=copy.seal()).ok and copy.verify(against=seal).ok


def test_large_bodies_and_blobs_take_many_short_lines(store, mem, file, target, opened):
    content = random.Random(1).randbytes(2_000_000)
    mem.artifacts.put("big", content)
    mem.artifacts.put("empty", b"")
    with mem.run("r") as run:
        run.step("long", lambda: "é" * 2_200_000)
    export_log(store, file)
    assert max(map(len, file.read_text().split("\n"))) < 2**20 + 100
    assert import_log(file, target, receipts=[store]).blobs == 4 and opened(target).digest() == store.digest()
    assert opened(target).memory(tenant="acme", project="support", user="ada").artifacts.read("big") == content


def test_a_file_that_another_tool_has_saved_reads_the_same(store, file, target, opened):
    export_log(store, file)
    lines = (json.dumps(json.loads(line), sort_keys=True) for line in file.read_bytes().splitlines())
    file.write_text("\n\n".join(lines), "utf-16", newline="\r\n")
    import_log(file, target, receipts=[store])
    assert opened(target).digest() == store.digest()


def changed(lines, kind, **fields):
    index = max(i for i, line in enumerate(lines) if line["kind"] == kind)
    return [*lines[:index], {**lines[index], **fields}, *lines[index + 1 :]]


def with_a_later_last_event(lines):
    stored = bytearray(base64.b64decode([line for line in lines if line["kind"] == "event"][-1]["envelope"]))
    stored[stored.index(b"\xcf") + 8] += 1
    return changed(lines, "event", envelope=base64.b64encode(stored).decode())


DAMAGE = {
    "cut off": lambda lines: lines[:-1],
    "event removed": lambda lines: lines[:3] + lines[4:],
    "reordered": lambda lines: [*lines[:2], lines[3], lines[2], *lines[4:]],
    "body changed": lambda lines: changed(lines, "event", body="{}"),
    "body passed off as erased": lambda lines: changed(lines[:-3], "event", body=None, purged_by=999) + lines[-1:],
    "last envelope changed": with_a_later_last_event,
    "blob changed": lambda lines: changed(lines, "bytes", data="A" * 16),
    "blob removed": lambda lines: lines[:-3] + lines[-1:],
    "blob named by a path": lambda lines: changed(lines, "blob", partition=".."),
    "two exports": lambda lines: lines * 2,
    "newer": lambda lines: changed(lines, "mnemolog-log", version=2),
    "messages": lambda lines: [{"session": "s", "role": "user", "content": "hi"}],
    "empty": lambda lines: [],
}


@pytest.mark.parametrize("damage", DAMAGE)
def test_a_bad_file_makes_no_store(store, file, target, damage):
    export_log(store, file)
    lines = DAMAGE[damage]([json.loads(line) for line in file.read_bytes().splitlines()])
    file.write_text("".join(json.dumps(line) + "\n" for line in lines))
    with pytest.raises((mnemolog.Corrupt, mnemolog.Invalid), match=r"log\.jsonl"):
        import_log(file, target)
    assert list(target.parent.iterdir()) == []


def test_sealed_events_continue_a_copy_and_nothing_else(store, mem, file, target, opened):
    position = export_log(store, file).events
    import_log(file, target, receipts=[store])
    mem.remember("Likes tea", key="drink")
    copy, rows = opened(target), [row for row, _ in store.engine.log.raw_events(position)]
    for wrong in (rows[1:], rows[:-1]):
        with pytest.raises(mnemolog.Corrupt):
            transfer.append(copy.engine, wrong)
        assert copy.status().position == position
    transfer.append(copy.engine, rows)
    assert copy.digest() == store.digest() and copy.verify().ok


def test_the_commands_export_and_import(store, cli):
    assert cli.json("log", "export", "all.jsonl", "--store", store.path)["blobs"] == 2
    cli.ok("log", "import", "all.jsonl")
    assert cli.json("digest")["digest"] == store.digest()
    assert "already exists" in cli("log", "import", "all.jsonl").err
    assert cli("log", "export", store.path / "log.sqlite", "--store", store.path).code == 1
