import runpy

import pytest

import mnemolog
from tests.adapters import EXAMPLES, on_disk, run_example


def test_the_shared_store_survives_a_restart_and_not_an_erasure(tmp_path):
    run_example("pocketflow_memory.py", tmp_path, "I keep a quokka")
    assert "I keep a quokka; and bees" in run_example("pocketflow_memory.py", tmp_path, "and bees")
    with mnemolog.open(tmp_path, embedder=None) as store:
        assert store.memory(user="ada").entries.search("quokka") and on_disk(tmp_path, "quokka")
        store.erase(user="ada", reason="asked")
    assert "nothing" in run_example("pocketflow_memory.py", tmp_path)
    assert on_disk(tmp_path, "quokka") == []


def test_the_shared_store_is_a_mapping_of_one_flow(mem):
    shared_store = runpy.run_path(str(EXAMPLES / "pocketflow_memory.py"))["SharedStore"]
    shared = shared_store(mem, "a")
    shared.update(x=None, y=[1], z=2)
    del shared["z"]
    with pytest.raises(mnemolog.Invalid):
        shared["y"] = {1, 2}
    with pytest.raises(KeyError):
        del shared["z"]
    assert dict(shared) == {"x": None, "y": [1]} and len(shared_store(mem, "b")) == 0


def test_a_change_in_place_is_stored(mem):
    shared_store = runpy.run_path(str(EXAMPLES / "pocketflow_memory.py"))["SharedStore"]
    shared = shared_store(mem, "a")
    shared.setdefault("notes", []).append("bees")
    shared["notes"] += ["wasps"]
    shared["trip"] = {"legs": [{"to": "Oslo"}]}
    trip = shared["trip"]
    trip["legs"][0]["seat"] = "3A"
    trip.setdefault("bags", []).append(1)
    assert dict(shared_store(mem, "a")) == {
        "notes": ["bees", "wasps"],
        "trip": {"legs": [{"to": "Oslo", "seat": "3A"}], "bags": [1]},
    }
    shared["trip"] = "cancelled"
    with pytest.raises(mnemolog.Conflict):
        trip["legs"].clear()
    with pytest.raises(mnemolog.Invalid):
        shared["notes"].append({1, 2})
    assert dict(shared) == {"notes": ["bees", "wasps"], "trip": "cancelled"}
