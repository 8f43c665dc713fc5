import random
import shutil
from contextlib import closing

import apsw
import pytest

from mnemolog.projections.items.projector import ItemsProjector

PAGE = 4096
DAMAGE = {
    "emptied": lambda data: b"",
    "cut in the header": lambda data: data[:50],
    "cut in half": lambda data: data[: len(data) // 2],
    "scribbled all over": lambda data: random.Random(1).randbytes(len(data)),
    "scribbled after the first page": lambda data: data[:PAGE] + random.Random(2).randbytes(len(data))[PAGE:],
    "scribbled in the second half": lambda data: data[: len(data) // 2].ljust(len(data), b"\xff"),
    "marked as a later SQLite format": lambda data: data[:18] + b"\x09\x02" + data[20:],
}
FILES = ["items.sqlite", "vectors.sqlite", "audit/*.parquet"]


def test_deleting_the_views_changes_no_answer(path, filled, reopen, answers):
    before = answers(filled)
    filled.close()
    shutil.rmtree(path / "derived")
    assert answers(reopen()) == before


@pytest.mark.parametrize("pattern", ["", *FILES, "*.sqlite*"])
def test_views_may_be_deleted_under_open_stores(path, filled, reopen, answers, pattern):
    other, derived = reopen(), path / "derived"
    before = answers(filled)
    assert answers(other) == before
    for file in list(derived.glob(pattern)) if pattern else [derived]:
        shutil.rmtree(file) if file.is_dir() else file.unlink()
    assert answers(filled) == answers(other) == before
    other.memory(user="ada").remember("Ada lives by the tram")
    after = answers(other)
    other.close()
    assert answers(filled) == answers(reopen()) == after != before
    assert filled.verify().ok


@pytest.mark.parametrize("damage", DAMAGE)
def test_damaged_view_files_heal(path, filled, reopen, answers, damage):
    before = answers(filled)
    filled.close()
    for pattern in FILES:
        file = min((path / "derived").glob(pattern))
        file.write_bytes(DAMAGE[damage](file.read_bytes()))
    store = reopen()
    assert store.status().position
    assert answers(store) == before
    store.memory().remember("and it takes new writes")
    store.sync()
    assert store.verify().ok


@pytest.mark.parametrize("damage", DAMAGE)
def test_rebuild_replaces_a_damaged_file(path, filled, reopen, damage):
    before, file = filled.digest(), path / "derived/items.sqlite"
    filled.close()
    file.write_bytes(DAMAGE[damage](file.read_bytes()))
    store = reopen()
    store.rebuild()
    assert store.digest() == before


def test_a_view_file_replaced_by_another_database_heals(path, filled, reopen, answers):
    before, file = answers(filled), path / "derived/items.sqlite"
    filled.close()
    file.unlink()
    with closing(apsw.Connection(str(file))) as db:
        db.execute("PRAGMA page_size = 1024; CREATE TABLE other (x)")
    assert answers(reopen()) == before


@pytest.mark.parametrize("written_since", [0, 60], ids=["ahead of the log", "overtaken by another history"])
def test_views_of_a_lost_future_are_rebuilt_after_a_restore(path, filled, reopen, answers, written_since):
    before = answers(filled)
    filled.close()
    backup = (path / "log.sqlite").read_bytes()
    with reopen() as store:
        store.memory(user="ada").session("lost").extend([{"role": "user", "content": "Lisbon tram zebra"}] * 25)
        assert answers(store) != before
    (path / "log.sqlite").write_bytes(backup)
    (path / "log.end").unlink()
    store = reopen()
    store.memory(user="bob").session("new").extend([{"role": "user", "content": "other"}] * written_since)
    assert [view.position for view in store.status().views[:2]] == [0, 0]
    assert answers(store)[:3] == before[:3]
    assert store.audit.sql("select count(*) from events where type = 'message.appended'").fetchall() == [
        (12 + written_since,)
    ]
    assert store.verify().ok


def test_a_view_made_by_other_code_is_rebuilt(path, filled, reopen, answers, monkeypatch):
    before = answers(filled)
    filled.close()
    with closing(apsw.Connection(str(path / "derived/items.sqlite"))) as db:
        db.execute("DELETE FROM items")
    monkeypatch.setattr(ItemsProjector, "version", "next")
    assert answers(reopen()) == before
