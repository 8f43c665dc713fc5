"""Restoring a backup from before a thread was restated, after something was erased from the thread."""

import shutil

import pytest

import mnemolog
from tests.adapters import on_disk
from tests.adapters_langgraph.conftest import FIRST_RELEASE
from tests.adapters_langgraph.graphs import FIRST_DAY, graph_of, texts, thread


def found(store, words):
    return [each for word in words for each in store.find(word, tenant="acme")]


def state_in(store):
    return graph_of(store.memory(tenant="acme", user="ada")).get_state(thread("chat")).values


@pytest.fixture
def restore_after(tmp_path, clock):
    """Erase each group of words in turn, and restore. Gives the state before the restore, after it, and the outcome."""

    def restore(erasures, *, has_survivor, is_shifted):
        shutil.copytree(FIRST_RELEASE, tmp_path / "old")
        clock.advance(days=29)
        with mnemolog.open(tmp_path / "old", embedder=None, clock=clock) as store:
            store.backup(tmp_path / "backup")
            if is_shifted:  # the restated messages then get other ids than they do in the restored store
                store.memory(tenant="acme", user="ada").session("langgraph/chat").append("user", "An aside")
            receipts = [store.erase(tenant="acme", items=found(store, words)) for words in erasures]
            expected, witnesses = state_in(store), [store] if has_survivor else receipts
            done = mnemolog.restore(tmp_path / "backup", tmp_path / "new", receipts=witnesses, clock=clock)
        with mnemolog.open(tmp_path / "new", embedder=None, clock=clock) as store:
            for words in erasures:
                assert not found(store, words)
                assert not any(on_disk(tmp_path / "new", word) for word in words)
            return expected, state_in(store), done

    return restore


@pytest.mark.parametrize("erasures", [[["rhesus"]], [["quokkas", "rhesus"], ["geese"]]])
def test_with_a_surviving_store_exactly_what_was_erased_is_erased_again(restore_after, erasures):
    expected, restored, done = restore_after(erasures, has_survivor=True, is_shifted=True)
    assert restored == expected and restored["title"] == "Spring checkup"
    assert not done.warnings


@pytest.mark.parametrize("erasures", [[["rhesus"]], [["quokkas", "rhesus"]], [["quokkas"], ["geese"]]])
def test_with_only_receipts_the_state_goes_and_the_chat_stays(restore_after, erasures):
    _, restored, done = restore_after(erasures, has_survivor=False, is_shifted=True)
    assert FIRST_DAY[-1] in texts(restored) and restored["title"] == "[erased]"
    assert "has lost all its state" in done.warnings[-1]


def test_a_receipt_for_a_chat_message_costs_no_state(restore_after):
    expected, restored, _ = restore_after([["quokkas"]], has_survivor=False, is_shifted=False)
    assert restored == expected
