"""What only the first release's threads need. The tests that take `told` run on them as well."""

import shutil
import subprocess
import sys

import pytest
from langgraph.checkpoint.serde.encrypted import EncryptedSerializer

import mnemolog
from mnemolog.integrations.langgraph import Saver
from tests.adapters import on_disk
from tests.adapters_langgraph.conftest import FIRST_RELEASE
from tests.adapters_langgraph.graphs import ENCRYPTED, Reversal, graph_of, say, tell_story, texts, thread
from tests.fakes import Clock

WITHOUT_LANGGRAPH = """
import sys
sys.modules.update(dict.fromkeys(["langgraph", "langchain_core", "ormsgpack", "tests"]))
import mnemolog
with mnemolog.open(sys.argv[1], embedder=None) as store:
    assert "rhesus negative" in str(store.audit.export(tenant="acme", user="ada").rows)
    store.erase(tenant="acme", items=store.find("quokkas", tenant="acme") + store.find("rhesus", tenant="acme"))
"""


def outline(mem):
    """Every checkpoint, without the ids and times that differ between two tellings of the story."""

    def plain(value):
        if isinstance(value, dict):
            return {key: plain(each) for key, each in value.items()}
        if isinstance(value, list):
            return list(map(plain, value))
        return (type(value).__name__, getattr(value, "content", getattr(value, "value", value)))

    return [
        (
            each.config["configurable"]["thread_id"],
            {key: value for key, value in each.metadata.items() if key != "parents"},
            {channel: plain(value) for channel, value in each.checkpoint["channel_values"].items()},
            [(channel, plain(value)) for _, channel, value in each.pending_writes],
        )
        for each in Saver(mem).list(None)
    ]


def test_every_old_checkpoint_loads_as_one_written_today_does(old_store, tmp_path):
    with mnemolog.open(tmp_path / "new", embedder=None, clock=(clock := Clock())) as new_store:
        tell_story(new_store, clock)
        expected = outline(new_store.memory(tenant="acme", user="ada"))
    assert len(expected) > 30
    assert outline(old_store.memory(tenant="acme", user="ada")) == expected
    assert old_store.verify().ok


def test_old_threads_are_erased_from_where_langgraph_is_not_installed(tmp_path):
    shutil.copytree(FIRST_RELEASE, folder := tmp_path / "old")
    done = subprocess.run([sys.executable, "-c", WITHOUT_LANGGRAPH, folder], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    assert not on_disk(folder, "quokkas")
    with mnemolog.open(folder, embedder=None) as store:
        mem = store.memory(tenant="acme", user="ada")
        assert not [m for m in mem.session("langgraph/chat").messages() if m.fields.get("type") == "langgraph"]
        state = say(graph_of(mem), "chat", "Well?")
    assert (texts(state)[:2], state["profile"]["blood"]) == (["Noted.", "Look up my parcel"], "[erased]")


def test_a_thread_is_restated_once_and_an_ended_session_stays_ended(old_store):
    session = old_store.memory(tenant="acme", user="ada").session("langgraph/chat")
    session.end()
    assert session.messages() == session.messages()
    with pytest.raises(mnemolog.Conflict):
        session.append("user", "Hello")


def test_a_deleted_thread_stays_deleted_when_it_is_restated(old_store):
    mem = old_store.memory(tenant="acme", user="ada")
    assert len(old_store.find("llama", tenant="acme")) > 1
    assert mem.session("langgraph/deleted").messages() == []
    assert texts(say(graph_of(mem), "deleted", "Hello")) == ["Hello", "Noted."]


def test_an_encrypted_thread_loads_and_no_check_passes_over_it(old_store):
    mem = old_store.memory(tenant="vault", user="bob")
    assert texts(graph_of(mem, serde=ENCRYPTED).get_state(thread("sealed")).values) == ["I breed axolotls", "Noted."]
    with pytest.warns(UserWarning, match="could not look inside"):
        found = old_store.find("axolotls", tenant="vault")
    assert "unreadable" in str([row["review"] for row in old_store.audit.export(tenant="vault", user="bob").objects()])
    receipt = old_store.erase(tenant="vault", items=found, reason="request 1")
    assert not old_store.audit.erased(receipt.id, tenant="vault").summary["ok"]
    old_store.erase(tenant="vault", user="bob", session="langgraph/sealed")
    assert old_store.audit.erased(receipt.id, tenant="vault").summary["ok"]


def test_an_encrypted_thread_goes_on_with_a_serializer_that_only_decrypts(old_store):
    class Decrypting(EncryptedSerializer):
        def dumps_typed(self, value):
            return self.serde.dumps_typed(value)

    graph = graph_of(old_store.memory(tenant="vault", user="bob"), serde=Decrypting(Reversal()))
    say(graph, "sealed", "Well?")
    assert texts(graph.get_state(thread("sealed")).values) == ["I breed axolotls", "Noted.", "Well?", "Noted."]
