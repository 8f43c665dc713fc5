"""The command line, the tools and the importers must not pass a default on as if the user had asked for it."""

import json
from datetime import timedelta

import pytest

from mnemolog.cli import main
from mnemolog.formats.foreign.importing import import_memories
from mnemolog.server.tools.records import remember

pytestmark = pytest.mark.embedded
STRICT = {"classification": "restricted", "purposes": ["care"], "subjects": ["ben"]}
KEPT = ("restricted", ("care",), ("ben",))


def labels(item):
    return item.classification, item.purposes, item.subjects


def test_commands_keep_labels_and_can_lift_an_expiry(mem, path, tmp_path):
    def command(*words):
        scope = [
            "--store",
            str(path),
            "--embedder",
            "none",
            "--tenant",
            "acme",
            "--project",
            "support",
            "--user",
            "ada",
        ]
        assert main([*words, *scope]) == 0

    old = mem.remember("one", key="k", ttl=timedelta(days=36_500), **STRICT)
    mem.artifacts.put("a.txt", "one", **STRICT)
    (file := tmp_path / "a.txt").write_text("two")
    command("artifacts", "put", str(file))
    command("records", "remember", "two", "--key", "k")
    command("records", "remember", "three", "--key", "k", "--ttl", "forever")
    _, second, third = mem.history(old.id)
    assert [labels(item) for item in (mem.artifacts.get("a.txt", version=2), second, third)] == [KEPT] * 3
    assert (second.expires_at, third.expires_at.year) == (old.expires_at, 9999)


def test_the_remember_tool_keeps_labels(mem):
    old = mem.remember("one", key="k", ttl=timedelta(days=1), **STRICT)
    remember.run({"text": "two", "key": "k", "classification": None}, mem.transport)
    new = mem.get(key="k")
    assert (new.text, labels(new), new.expires_at) == ("two", KEPT, old.expires_at)


def test_an_imported_memory_takes_its_runs_labels_and_keeps_them_when_its_source_changes(mem, tmp_path):
    def import_text(text):
        (file := tmp_path / "export.json").write_text(json.dumps([{"id": "a", "memory": text}]))
        import_memories(mem, file)

    with mem.run("r", **STRICT):
        import_text("one")
    import_text("two")
    (record,) = mem.records()
    assert [(version.text, labels(version)) for version in mem.history(record.id)] == [("one", KEPT), ("two", KEPT)]
