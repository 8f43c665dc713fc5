"""What a writer remembers between commits must never outlive its truth."""

import apsw
import pytest

import mnemolog
from tests.backends import sqlite_of

pytestmark = pytest.mark.embedded


def test_a_writer_sees_what_another_wrote_between_its_commits(mem, path):
    first = mem.remember("tea", key="drink")
    with mnemolog.open(path, embedder=None) as other:
        theirs = other.memory(tenant="acme", project="support", user="ada")
        theirs.remember("coffee", key="drink")
        assert mem.remember("water", key="drink").version == 3
        other.erase(tenant="acme", items=[first.id], reason="request")
    again = mem.remember("juice", key="drink")
    assert (again.version, again.id == first.id) == (1, False)


def test_a_failed_commit_leaves_nothing_remembered(store, mem, log, monkeypatch):
    mem.remember("tea", key="drink")
    log = sqlite_of(log)
    insert = log._insert

    def insert_then_fail(events, after):
        insert(events, after)
        raise apsw.IOError("disk I/O error")

    with monkeypatch.context() as patch:
        patch.setattr(log, "_insert", insert_then_fail)
        for key in ("drink", "new"):
            with pytest.raises(mnemolog.Unavailable):
                mem.remember("lost", key=key)
    assert [mem.remember("kept", key=key).version for key in ("drink", "new")] == [2, 1]
    assert store.verify().ok


def test_text_in_the_log_that_is_not_utf8_is_reported_as_damage(mem, unguarded):
    mem.session("s").append("user", "hello")
    unguarded.execute("UPDATE events SET topic = CAST(x'ff' AS TEXT) WHERE topic LIKE 'message.appended%'")
    with pytest.raises(mnemolog.Corrupt, match="not UTF-8"):
        mem.session("s").messages()
