"""A named message in a project's thread is that person's, for their erasure, their export and a hold on them."""

import pytest
from langchain_core.messages import HumanMessage
from langgraph.checkpoint.base import empty_checkpoint
from langgraph.checkpoint.serde.jsonplus import JsonPlusSerializer

from mnemolog.domain.checkpoints import first_release
from tests.adapters import on_disk
from tests.adapters_langgraph.graphs import graph_of, texts, thread


@pytest.fixture(params=[True, False], ids=["searchable", "unsearchable"])
def graph(request, store):
    store.memory(tenant="acme", project="support", user="ada").remember("Likes tea")
    graph = graph_of(store.memory(tenant="acme", project="support", agent="bot"), searchable=request.param)
    graph.invoke({"messages": [HumanMessage("I keep quokkas", name="ada")]}, thread("group"))
    graph.invoke({"messages": [HumanMessage("I keep bees", name="ben")]}, thread("group"))
    return graph


def test_it_is_exported_and_erased_with_its_speaker(store, graph, tmp_path):
    exported = store.audit.export(tenant="acme", user="ada").to_json()
    assert "quokkas" in exported and "bees" not in exported
    store.erase(tenant="acme", user="ada")
    assert not on_disk(tmp_path, "quokkas")
    assert texts(graph.get_state(thread("group")).values) == ["Noted.", "I keep bees", "Noted."]


def test_a_hold_on_its_speaker_keeps_it(store, graph):
    store.hold(tenant="acme", user="ada", reason="case 1")
    assert store.erase(tenant="acme", project="support", session="langgraph/group", reason="tidying").kept
    assert store.find("quokkas", tenant="acme") and not store.find("bees", tenant="acme")


@pytest.mark.parametrize("is_held", [True, False])
def test_the_first_releases_threads_name_their_speakers_too(store, tmp_path, is_held):
    store.memory(tenant="acme", project="support", user="ada").remember("Likes tea")
    dump = JsonPlusSerializer().dumps_typed
    kind, data = dump([HumanMessage("I keep quokkas", name="ada", id="m1")])
    values = {"messages": first_release.Changes(kind, len(data), [data])}
    checkpoint = first_release.Saved("", "c1", None, b"token", dump(empty_checkpoint()), dump({}), values)
    session = store.memory(tenant="acme", project="support", agent="bot").session("langgraph/group")
    session.extend([{"role": "user", "content": "I keep quokkas", "id": "m1"}, first_release.message_of(checkpoint)])
    if is_held:
        store.hold(tenant="acme", user="ada", reason="case 1")
        store.erase(tenant="acme", project="support", session="langgraph/group")
    else:
        store.erase(tenant="acme", user="ada")
    assert bool(store.find("quokkas", tenant="acme")) == bool(on_disk(tmp_path, "quokkas")) == is_held
