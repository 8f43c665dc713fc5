from datetime import timedelta

import pytest

from mnemolog import Conflict, Invalid


def values(found):
    return [entry.metadata["value"] for entry in found]


def test_an_entry_is_put_replaced_listed_and_deleted(mem):
    mem.entries.put(["notes", "a"], {"n": 1})
    mem.entries.put(["notes-old", "b"], None)
    assert mem.entries.put(["notes", "a"], [2]).version == 2
    assert (values(mem.entries.list(["notes"])), values(mem.entries.list())) == ([[2]], [None, [2]])
    assert [mem.entries.delete(["notes", "a"]) for _ in range(2)] == [True, False]
    assert mem.entries.get(["notes", "a"]) is None
    mem.entries.put(["notes", "a"], 3)
    assert values([mem.entries.get(["notes", "a"])]) == [3]


def test_entries_are_found_by_their_text_and_stay_out_of_other_memory(store, mem):
    mem.entries.put(["notes", "a"], 1, text="green tea")
    mem.entries.put(["other", "b"], 2, text="black tea")
    store.memory(tenant="acme", project="support").entries.put(["notes", "c"], 3, text="tea for all")
    assert values(mem.entries.search("tea", ["notes"])) == [1]
    assert (mem.records(), list(mem.search("tea")), mem.entries.get(["notes", "c"])) == ([], [], None)


def test_an_entry_expires_and_is_checked(mem, clock):
    mem.entries.put(["a"], 1, ttl=timedelta(minutes=1))
    with pytest.raises(Conflict):
        mem.entries.put(["a"], 2, expected_version=0)
    for path, value in (("a", 1), ([], 1), (["a"], float("nan"))):
        with pytest.raises(Invalid):
            mem.entries.put(path, value)
    clock.advance(minutes=2)
    assert (mem.entries.get(["a"]), mem.entries.list()) == (None, [])


def test_a_delete_that_expects_a_version_spares_a_newer_value(mem):
    read = mem.entries.put(["a"], 1)
    newer = mem.entries.put(["a"], 2)
    with pytest.raises(Conflict):
        mem.entries.delete(["a"], expected_version=read.version)
    with pytest.raises(Invalid):
        mem.entries.delete(["a"], expected_version=-1)
    assert values(mem.entries.list()) == [2]
    assert mem.entries.delete(["a"], expected_version=newer.version)
    for gone in (["a"], ["never put"]):
        with pytest.raises(Conflict):
            mem.entries.delete(gone, expected_version=newer.version)


def test_an_entry_of_a_session_is_kept_apart_and_is_erased_with_it(store, mem):
    for session in ("s", "t"):
        mem.entries.put(["state"], session, session=session)
    mem.entries.put(["state"], "own")
    assert values([mem.entries.get(["state"], session="s"), mem.entries.get(["state"])]) == ["s", "own"]
    assert mem.entries.get(["state"], session="never") is None and not mem.entries.delete(["state"], session="never")
    assert values(mem.entries.list(["state"])) == ["s", "t", "own"]
    assert store.memory(tenant="acme", project="support", user="bob").entries.get(["state"], session="s") is None
    store.erase(tenant="acme", project="support", user="ada", session="s", reason="asked")
    assert mem.entries.delete(["state"], session="t")
    assert values(mem.entries.list()) == ["own"]
    with pytest.raises(Invalid):
        mem.entries.put(["state"], 1, session=None)
