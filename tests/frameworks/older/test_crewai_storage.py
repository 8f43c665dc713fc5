from tests.adapters import on_disk, run_example  # isort: skip

import asyncio
import base64
import copy
import random
import struct
from datetime import UTC, datetime

import pytest

import mnemolog


@pytest.fixture(scope="module", autouse=True)
def home(tmp_path_factory):
    """CrewAI writes under the home folder from its import on, so it is imported only after this."""
    folder = tmp_path_factory.mktemp("home")
    with pytest.MonkeyPatch.context() as patch:
        for name in ("HOME", "XDG_DATA_HOME", "XDG_CONFIG_HOME", "XDG_CACHE_HOME", "CREWAI_STORAGE_DIR"):
            patch.setenv(name, str(folder))
        patch.setenv("CREWAI_DISABLE_VERSION_CHECK", "true")
        yield folder


def storage_of(mem):
    from mnemolog.integrations.crewai import Storage

    return Storage(mem)


def record(id, embedding=(1.0, 0.0), **fields):
    from crewai.memory.types import MemoryRecord

    return MemoryRecord(id=id, content=f"note {id}", embedding=list(embedding), **fields)


def test_a_crew_remembers_after_a_restart_until_the_user_is_erased(tmp_path):
    run_example("crewai_memory.py", tmp_path, "Ada lives in Zanzibar")
    assert "Zanzibar" in run_example("crewai_memory.py", tmp_path)
    with mnemolog.open(tmp_path, embedder=None) as store:
        live = storage_of(store.memory(user="ada"))
        [held] = live.list_records()
        vector = base64.b64encode(struct.pack("<64f", *held.embedding)).decode()
        assert on_disk(tmp_path, "Zanzibar") and on_disk(tmp_path, vector)
        store.erase(user="ada", reason="asked")
        with pytest.raises(mnemolog.NotFound):
            live.update(held)
        assert live.search(held.embedding) == []
    assert on_disk(tmp_path, "Zanzibar") == on_disk(tmp_path, vector) == []


def test_it_answers_as_the_default_storage_does(mem, tmp_path):
    from crewai.memory.storage.backend import StorageBackend
    from crewai.memory.storage.lancedb_storage import LanceDBStorage

    rng = random.Random(9)
    records = [
        record(
            str(n),
            [rng.randrange(-99, 99) / 64 for _ in range(8)],
            scope=rng.choice(["/", "/a", "/a/b", "/a/b/c", "/d"]),
            categories=rng.sample("xyz", 2),
            metadata={"odd": n % 2},
            created_at=datetime(2025, 1, 1 + n),  # noqa: DTZ001
        )
        for n in range(25)
    ]
    ours, theirs = storage_of(mem), LanceDBStorage(path=str(tmp_path / "lance"))
    assert isinstance(ours, StorageBackend) and copy.deepcopy(ours) is ours
    for storage in (ours, theirs):
        storage.save(records)
        storage.update(records[3].model_copy(update={"content": "changed"}))
        assert storage.delete(record_ids=["1", "2", "absent"]) == 2
    assert ours.delete("/a", ["x"], metadata_filter={"odd": 1}) == theirs.delete(
        "/a", ["x"], metadata_filter={"odd": 1}
    )
    for scope in ("/", "/a", "/a/b/", "/none"):
        for call in ("get_scope_info", "list_scopes", "list_categories", "count"):
            assert getattr(ours, call)(scope) == getattr(theirs, call)(scope)
        assert ours.list_records(scope, 30, 1) == theirs.list_records(scope, 30, 1)
        found, wanted = (storage.search(records[0].embedding, scope, limit=5) for storage in (ours, theirs))
        assert [(r.id, score) for r, score in found] == [(r.id, pytest.approx(score)) for r, score in wanted]


def test_deleting_takes_only_what_was_named(mem):
    storage = storage_of(mem)
    asyncio.run(storage.asave([record(scope, scope=scope) for scope in ("/", "/acme", "/acme/x", "/acme-corp")]))
    assert storage.delete(record_ids=[]) == storage.delete(older_than=datetime(2000, 1, 1, tzinfo=UTC)) == 0
    assert asyncio.run(storage.adelete("/acme")) == 2
    assert [found.id for found, _ in asyncio.run(storage.asearch([1.0, 0.0]))] == ["/", "/acme-corp"]
    storage.reset()
    assert storage.count() == 0


def test_a_bad_vector_is_refused_before_anything_is_written(mem):
    storage = storage_of(mem)
    storage.save([record("a")])
    with pytest.raises(ValueError, match="dimension mismatch"):
        storage.save([record("b"), record("c", [1.0])])
    with pytest.raises(mnemolog.Invalid, match="NaN"):
        storage.save([record("b"), record("c", [1.0, float("nan")])])
    with pytest.raises(ValueError, match="dimension mismatch"):
        storage.search([1.0])
    assert [kept.id for kept in storage.list_records()] == ["a"]


def test_a_records_values_are_found_screened_and_erased_and_its_vector_is_untouched(store, mem, path):
    key = "sk-" + "a1B2c3D4e5F6g7H8i9J0" * 2

    def metadata(secret):
        return {"note": f"Thornquist {secret}", "file": base64.b64encode(f"Vexley {secret}".encode()).decode()}

    store.set_policy(tenant="acme", secrets="redact")
    storage, chance = storage_of(mem), random.Random(0)
    vectors = [struct.unpack("<8f", struct.pack("<8f", *(chance.gauss() for _ in range(8)))) for _ in range(2)]
    storage.save([record("a", vectors[0], metadata=metadata(key), categories=["Quennell"]), record("b", vectors[1])])
    stored = storage.get_record("a")
    assert stored.metadata == metadata("[redacted api key]") and tuple(stored.embedding) == vectors[0]
    [found] = store.find("Vexley Thornquist Quennell", tenant="acme")
    assert "Vexley" in str(store.audit.export(tenant="acme", user="ada").rows)
    store.erase(tenant="acme", items=[found.id])
    assert [each.id for each, _ in storage.search(list(vectors[1]))] == ["b"] and on_disk(path, "Thornquist") == []
