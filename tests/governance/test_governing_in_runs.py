"""A replay or a fork must not change grants, holds or policy, or destroy anything. `--backend http` runs it too."""

from contextlib import contextmanager
from datetime import timedelta

import pytest

from mnemolog import Denied
from mnemolog.engine.table import OPERATIONS

ID = "0" * 24
CHANGES = {
    "grant": {},
    "revoke": {"grant": ID},
    "reinstate": {"grant": ID},
    "set_policy": {"secrets": "redact"},
    "hold": {"user": "ada", "reason": "case 4"},
    "release": {"hold": ID},
    "erase": {"user": "ada"},
    "keep": {"reference": "request 17", "items": [ID], "reason": "harmless"},
    "apply_retention": {},
}


@pytest.fixture(params=["replay", "fork"])
def isolated(request, mem):
    """Opens a replay or a fork of a run that has only a checkpoint."""
    mem.remember("Likes tea")
    with mem.run("r") as run:
        run.checkpoint("start", {})

    @contextmanager
    def opened():
        with mem.replay("r") if request.param == "replay" else mem.fork("r", at="start") as run:
            run.checkpoint("start", {})
            yield

    return opened


def test_every_operation_that_governs_is_covered_here():
    assert {name for name, entry in OPERATIONS.items() if entry.effect == "govern"} == {f"memory.{m}" for m in CHANGES}


def test_a_replay_or_a_fork_refuses_every_change_on_a_handle_and_on_the_store(store, mem, isolated):
    with isolated():
        for owner in (mem, store):
            for method, arguments in CHANGES.items():
                with pytest.raises(Denied, match="A replay or a fork can't"):
                    getattr(owner, method)(tenant="acme", **arguments)
    assert store.governance_receipts() == store.erasures() == store.grants(tenant="acme") == []
    assert [record.text for record in mem.records()] == ["Likes tea"]


def test_a_replay_or_a_fork_may_look_and_make_dry_runs(store, mem, clock, isolated):
    short = mem.remember("Door code", ttl=timedelta(days=1))
    with isolated():
        clock.advance(days=1)
        assert [due.items for due in mem.apply_retention(dry_run=True)] == [(short.id,)]
        assert mem.erase(user="ada", dry_run=True).counts["record"] == 2
        assert mem.holds() == mem.grants() == mem.erasures() == mem.governance_receipts() == []
        assert mem.policy().secrets == "allow"


def test_a_recorded_run_and_a_fork_that_writes_memory_may_govern(mem):
    with mem.run("r") as run:
        run.checkpoint("start", {})
        mem.hold(user="ada", reason="case 4")
    with mem.fork("r", at="start", write_memory=True) as run:
        run.checkpoint("start", {})
        mem.hold(user="ada", reason="case 5")
    assert [hold.reason for hold in mem.holds()] == ["case 4", "case 5"]
