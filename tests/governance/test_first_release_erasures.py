"""Erasing in a store that the first release wrote.

Ada told the store `qprivate`, wrote `qshared` for her project, and was erased under the reference `r1`. Ben's agent
wrote "Ben likes qagent" at agent scope. Cara told the store `qheld`, and a hold, since released, blocked her erasure
`r2`. The store's key was made for this test, and guards nothing.
"""

import shutil
from pathlib import Path

import pytest

import mnemolog
from tests.governance.traces import assert_gone


@pytest.fixture
def old(tmp_path):
    with mnemolog.open(
        shutil.copytree(Path(__file__).parent / "first_release", tmp_path / "old"), embedder=None
    ) as store:
        yield store


def test_what_an_earlier_erasure_missed_is_listed_and_fails_its_proof(old):
    assert old.erasures("r1")[0].verify() and not old.audit.erased("r1").summary["ok"]
    missed = old.to_review("r1")
    assert [(item.doubt, item.excerpt) for item in missed] == [("missed", "qshared")]  # the agent wrote only later
    old.erase(items=missed, reason="r1")
    assert old.audit.erased("r1").summary["ok"] and not old.audit.erased("r1", user="ada").summary["ok"]
    assert_gone(old, "qprivate", "qshared")


def test_what_an_agent_shared_in_their_project_is_listed(old):
    old.erase(user="ben", reason="r3")
    assert [(item.doubt, item.excerpt) for item in old.to_review("r3")] == [("unattributed", "Ben likes qagent")]


def test_an_erasure_whose_hold_was_released_is_completed_by_upkeep(old):
    assert not old.audit.completeness().summary["ok"]
    assert [receipt.reason for receipt in old.finish_erasures()] == ["r2"]
    assert old.audit.erased("r2").summary["still_held"] == 0
    assert_gone(old, "qheld", "cara")
