"""A write is acknowledged only once the synchronous standby has it."""

import time
from concurrent.futures import ThreadPoolExecutor
from urllib.parse import quote

import psycopg
import pytest

import mnemolog
from mnemolog.infrastructure.postgres import standby
from tests import services

WAITING = "FROM pg_stat_activity WHERE wait_event = 'SyncRep'"


@pytest.fixture(scope="module")
def servers():
    with (
        services.running_postgres() as primary,
        services.running_postgres(primary=primary) as second,
        psycopg.connect(primary.url().partition("?")[0], autocommit=True) as admin,
    ):
        admin.execute("ALTER SYSTEM SET synchronous_standby_names = '*'")
        admin.execute("SELECT pg_reload_conf()")
        wait_for(admin, "FROM pg_stat_replication WHERE sync_state = 'sync'")
        yield primary, second, admin


def wait_for(admin, rows):
    deadline = time.monotonic() + 60
    while not admin.execute(f"SELECT 1 {rows}").fetchall():
        assert time.monotonic() < deadline, rows
        time.sleep(0.02)


def remember(store):
    return store.memory(user="ada").remember("Likes tea", idempotency_key="tea")


@pytest.mark.parametrize(
    ("ending", "settings"),
    [
        ("pg_terminate_backend", "-c synchronous_commit=off"),
        ("pg_cancel_backend", "-c synchronous_commit=local -c client_min_messages=error"),
    ],
)
def test_a_commit_that_the_standby_lacks_is_not_acknowledged_nor_is_its_retry(
    servers, tmp_path, monkeypatch, ending, settings
):
    primary, second, admin = servers
    url = f"{primary.url()}&options={quote(settings)}"
    with (
        mnemolog.open(url, node=tmp_path / "one", embedder=None) as store,
        mnemolog.open(url, node=tmp_path / "two", embedder=None) as other,
        ThreadPoolExecutor(1) as pool,
        monkeypatch.context() as patch,
    ):
        patch.setattr(standby, "WAIT_SECONDS", 0.3)
        for each in (store, other):  # a follower's heartbeat would wait for the standby too
            each.engine.node.close()
        second.stop()
        try:
            first = pool.submit(remember, store)
            wait_for(admin, WAITING)
            admin.execute(f"SELECT {ending}(pid) {WAITING}")
            for attempt in (first.result, lambda: remember(store), lambda: remember(other)):
                with pytest.raises(mnemolog.Unavailable, match="standby is not known to have it"):
                    attempt()
        finally:
            second.start()
        patch.setattr(standby, "WAIT_SECONDS", 60)
        record = remember(other)
        assert [found.id for found in store.memory(user="ada").records()] == [record.id]
