import pytest

from mnemolog.domain.events import FORMAT_VERSION


def lags(store):
    return {view.name: view.lag for view in store.status().views}


@pytest.mark.parametrize("call", ["verify", "digest", "status", "sync", "rebuild"])
def test_maintenance_appends_nothing(filled, call):
    end = filled.engine.log.end()
    getattr(filled, call)()
    assert filled.engine.log.end() == end


def test_status_shows_writes_as_lag_until_a_query_catches_up(store, mem):
    mem.remember("one")
    assert lags(store)["items"] == store.status().position
    store.sync()
    assert lags(store)["items"] == 0
    mem.remember("two")
    mem.remember("three")
    assert lags(store)["items"] == lags(store)["items"] == 2
    assert (store.status().embedder, store.status().missing_vectors) == (None, None)


def test_status_counts_the_items_without_a_vector(filled):
    filled.memory(user="bob").session("s").extend([{"role": "user", "content": f"note {n}"} for n in range(5)])
    assert (filled.status().embedder, filled.status().missing_vectors) == ("words", 5)
    filled.sync()
    assert filled.status().missing_vectors == 0


def test_status_gives_the_log_s_identity_length_and_sizes_on_disk(path, filled):
    def size(pattern):
        return sum(file.stat().st_size for file in path.glob(pattern))

    status = filled.status()
    [(events, first)] = filled.audit.sql("select count(*), arg_min(stream, position) from events").fetchall()
    assert (status.path, status.log_id, status.format, status.position) == (str(path), first, FORMAT_VERSION, events)
    assert status.size_bytes == size("log.sqlite*")
    assert [(view.name, view.position, view.size_bytes) for view in status.views] == [
        ("items", events, size("derived/items.*")),
        ("runs", events, size("derived/runs.*")),
        *[(view.name, events, size(f"derived/{view.name}.*")) for view in filled.engine.derived.folded[2:]],
        ("vectors", events, size("derived/vectors.*")),
        ("audit", events // 10 * 10, size("derived/audit/*")),
    ]
