"""Inheritance changed the defaults of label arguments. What the first release recorded with them must still match."""

import shutil
from pathlib import Path

import pytest

import mnemolog
from tests.labels.first_release import agent, keyed_writes


@pytest.fixture
def old(tmp_path):
    folder = shutil.copytree(Path(__file__).with_name("first_release_store"), tmp_path / "old")
    with mnemolog.open(folder, embedder=None) as store:
        yield store.memory(user="ada")


def test_its_idempotency_keys_give_the_first_results(old):
    first = old.session("s").messages()[0]
    record, artifact, message, entry = keyed_writes(old, first.receipt)
    assert (record.version, artifact.version, message.id, entry.version) == (2, 2, first.id, 1)
    assert {item.classification for item in (record, artifact, message, entry)} == {"internal"}


def test_its_runs_replay_and_a_resumed_one_labels_its_new_writes(old):
    with old.replay("finished"):
        assert [item.classification for item in agent(old)] == ["internal"] * 3
    with old.run("interrupted"):
        agent(old)
        new = old.remember("Written after the upgrade")
    assert (new.classification, new.purposes) == ("restricted", ("care",))
