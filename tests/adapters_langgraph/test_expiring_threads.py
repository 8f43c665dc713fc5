"""A chat message ages from when it was said. Other state is as young as the last checkpoint that holds it."""

from datetime import timedelta

import pytest
from langchain_core.messages import HumanMessage

from mnemolog.domain.checkpoints import renewal
from mnemolog.integrations.langgraph import Saver
from tests.adapters import on_disk
from tests.adapters_langgraph.graphs import STATE, DeltaState, everything, graph_of, say, texts, thread


def keep_messages(store, **duration):
    store.set_policy(tenant="acme", retention=[{"kind": "message", "keep": timedelta(**duration)}])


@pytest.mark.parametrize("is_swept", [True, False])
def test_a_thread_goes_on_without_the_messages_that_have_aged_out(told, ada, clock, tmp_path, is_swept):
    keep_messages(told, days=30)
    clock.advance(days=2)
    if is_swept:
        told.apply_retention(tenant="acme")
    state = graph_of(ada).get_state(thread("chat")).values
    assert texts(state) == ["Still here", "Noted."]
    assert {name: state[name] for name in STATE} == STATE
    assert texts(say(graph_of(ada), "chat", "Well?")) == ["Still here", "Noted.", "Well?", "Noted."]
    delta = say(graph_of(ada, DeltaState), "delta", "Well?")
    assert texts(delta) == ["Still here", "Noted.", "Well?", "Noted."]
    assert delta["notes"] == ["note 0", "note 1", "note 2"]
    for word in ("quokkas", "wombats", "ZX81", "Hello again", "llama"):
        assert word not in everything(ada)
        assert not told.find([word], tenant="acme")
        assert not on_disk(tmp_path, word)


def test_a_thread_that_nobody_uses_ages_out_whole_and_on_time(told, ada, clock, tmp_path):
    graph = graph_of(ada)
    clock.advance(days=20)
    graph.get_state(thread("chat"))  # which restates an old thread, and must not make it any younger
    keep_messages(told, days=30)
    clock.advance(days=11)
    assert graph.get_state(thread("chat")).values == {}
    assert not on_disk(tmp_path, "rhesus")
    assert texts(say(graph, "chat", "Hello")) == ["Hello", "Noted."]


@pytest.mark.parametrize("step", [timedelta(minutes=20), timedelta(days=2)])
@pytest.mark.parametrize("notes", [3, 60])
def test_state_outlives_many_retention_periods_while_its_thread_is_used(store, mem, clock, notes, step):
    keep_messages(store, seconds=2.5 * step.total_seconds())
    graph, given = graph_of(mem), [f"note {number}" for number in range(notes)]
    say(graph, "chat", "turn 0", notes=given)
    for turn in range(1, 7):
        clock.now += step
        state = say(graph, "chat", f"turn {turn}")
    assert state["notes"] == given
    assert texts(state)[::2] == ["turn 4", "turn 5", "turn 6"]


def test_an_edited_message_ages_from_when_it_was_said(store, mem, clock, tmp_path):
    keep_messages(store, days=30)
    graph = graph_of(mem)
    first = say(graph, "chat", "I keep quokkas")["messages"][0]
    clock.advance(days=29)
    graph.update_state(thread("chat"), {"messages": [HumanMessage("I keep two quokkas", id=first.id)]})
    say(graph, "chat", "Still here")
    clock.advance(days=2)
    assert texts(graph.get_state(thread("chat")).values) == ["Still here", "Noted."]
    assert not on_disk(tmp_path, "quokkas")


def test_an_erased_value_is_not_renewed_and_a_renewed_one_is_erased_everywhere(store, mem, clock, tmp_path):
    graph = graph_of(mem)
    say(graph, "chat", "Hello", notes=["fears geese", "likes walnuts"])
    clock.advance(days=2)
    say(graph, "chat", "Hello")
    found = store.find("geese", tenant="acme")
    assert len(found) == 3  # the input, the state and its renewal
    store.erase(tenant="acme", items=[found[0], found[-1]])
    clock.advance(days=2)
    assert say(graph, "chat", "Hello")["notes"] == ["likes walnuts"]
    assert not on_disk(tmp_path, "geese")


def test_renewed_and_copied_values_keep_their_labels(store, mem, clock):
    graph = graph_of(mem)
    with mem.run("intake", classification="restricted"):
        say(graph, "chat", "Hello", title="Spring checkup")
    clock.advance(days=2)
    say(graph, "chat", "Hello again")
    Saver(mem).copy_thread("chat", "copy")
    found = [each for each in store.find("checkup", tenant="acme") if each.kind == "message"]
    assert {(each.session, each.classification) for each in found} == {
        ("langgraph/chat", "restricted"),
        ("langgraph/copy", "restricted"),
    }
    assert len([each for each in found if each.recorded_at == clock.now and each.session == "langgraph/chat"]) == 1


def test_an_erasure_between_a_renewals_read_and_its_append_holds(store, mem, clock, tmp_path, monkeypatch):
    graph = graph_of(mem)
    say(graph, "chat", "Hello", notes=["fears geese", "likes walnuts"])
    found, planned, erased = store.find("geese", tenant="acme"), renewal.citing, []

    def citing(message, original):
        if not erased:
            erased.append(store.erase(tenant="acme", items=found))
        return planned(message, original)

    monkeypatch.setattr(renewal, "citing", citing)
    clock.advance(days=2)
    say(graph, "chat", "Hello")
    assert erased and not on_disk(tmp_path, "geese")
    assert graph.get_state(thread("chat")).values["notes"] == ["likes walnuts"]
    assert not store.find("renews", tenant="acme")
