"""The policy on secrets applies to all of a graph's state, and nothing is stored that it couldn't read."""

import gzip
import json
import pickle

import pytest
from langgraph.checkpoint.serde.jsonplus import JsonPlusSerializer

import mnemolog
from mnemolog.integrations.langgraph import Saver, Store
from tests.adapters import on_disk
from tests.adapters_langgraph.graphs import ENCRYPTED, Address, Pet, everything, graph_of, say, texts, thread

CARD, MARK = "4111 1111 1111 1111", "[redacted card number]"
KEY = "q8Zk3Lw9Xc2Vb7Nm4As6Df1Gh5Jk0P"
LONG = "Dear diary. " * 100
PLACES = {
    "title": (f"card {CARD}", f"card {MARK}"),
    "notes": ([CARD, {"card": CARD}], [MARK, {"card": MARK}]),
    "profile": (
        {"api_key": KEY, CARD: 1, "card": int(CARD.replace(" ", ""))},
        {"api_key": "[redacted api key]", MARK: 1, "card": MARK},
    ),
    "pet": (Pet(CARD, "ferret"), Pet(MARK, "ferret")),
    "address": (Address(street=CARD, town="Ludlow"), Address(street=MARK, town="Ludlow")),
    "scan": (b"\xff " + CARD.encode(), b"\xff " + MARK.encode()),
}


def test_secrets_are_redacted_wherever_the_state_holds_them(store, mem, tmp_path):
    store.set_policy(tenant="acme", secrets="redact")
    graph, config = graph_of(mem), {**thread("chat"), "metadata": {"note": CARD}}
    graph.invoke({"messages": [("user", f"card {CARD}")], **{name: pair[0] for name, pair in PLACES.items()}}, config)
    for reader in (graph, graph_of(mem)):
        state = say(reader, "chat", "Well?")
        assert {name: state[name] for name in PLACES} == {name: pair[1] for name, pair in PLACES.items()}
        assert texts(state)[:3] == [f"card {MARK}", "Noted.", "Well?"]
    for secret in (CARD, CARD.replace(" ", ""), KEY):
        assert secret not in everything(mem)
        assert not on_disk(tmp_path, secret)


def test_a_secret_in_compressed_bytes_is_redacted(store, mem):
    store.set_policy(tenant="acme", secrets="redact")
    say(graph_of(mem), "chat", "Hello", scan=gzip.compress(f"card {CARD}".encode()))
    assert gzip.decompress(graph_of(mem).get_state(thread("chat")).values["scan"]).decode() == f"card {MARK}"


@pytest.mark.parametrize("place", PLACES)
def test_a_refused_secret_is_not_stored_and_the_thread_goes_on(store, mem, tmp_path, place):
    store.set_policy(tenant="acme", secrets="refuse")
    graph = graph_of(mem)
    say(graph, "chat", "Hello")
    with pytest.raises(mnemolog.Invalid, match="secret"):
        say(graph, "chat", "Here", **{place: PLACES[place][0]})
    assert not on_disk(tmp_path, CARD)
    assert texts(say(graph, "chat", "Well?"))[:2] == ["Hello", "Noted."]


@pytest.mark.parametrize("policy", ["redact", "refuse"])
def test_a_secret_that_straddles_two_pieces_of_a_growing_string_is_caught(store, mem, policy):
    store.set_policy(tenant="acme", secrets=policy)
    graph = graph_of(mem)
    say(graph, "chat", "Go on", diary=LONG + CARD[:9])
    if policy == "refuse":
        with pytest.raises(mnemolog.Invalid, match="secret"):
            say(graph, "chat", "Go on", diary=CARD[9:])
    else:
        assert say(graph, "chat", "Go on", diary=CARD[9:])
        assert graph_of(mem).get_state(thread("chat")).values["diary"] == LONG + MARK
    assert CARD not in everything(mem)


def test_the_stores_items_are_screened(store, mem):
    store.set_policy(tenant="acme", secrets="redact")
    Store(mem).put(("cards",), "first", {"cards": [CARD]}, index=False)
    assert Store(mem).get(("cards",), "first").value == {"cards": [MARK]}


class Pickler:
    def __init__(self, kind):
        self.kind = kind

    def dumps_typed(self, value):
        return self.kind, pickle.dumps(value)

    def loads_typed(self, typed):
        return pickle.loads(typed[1])


@pytest.mark.parametrize("serde", [ENCRYPTED, Pickler("pickle"), Pickler("msgpack"), Pickler("bytes")])
def test_a_serializer_whose_output_cannot_be_read_is_refused(mem, serde):
    with pytest.raises(mnemolog.Invalid, match="can't read"):
        say(graph_of(mem, serde=serde), "chat", "I keep quokkas")
    assert mem.sessions() == []


def test_a_serializer_that_writes_json_is_read(store, mem):
    class Json(JsonPlusSerializer):
        def dumps_typed(self, value):
            return "json", json.dumps(value).encode()

    saver, config = Saver(mem, serde=Json()), {"configurable": {"thread_id": "chat", "checkpoint_ns": ""}}
    saver.put(config, {"id": "1", "v": 4, "channel_values": {"pets": ["quokka", {"bees": 2.5}]}}, {}, {})
    store.erase(tenant="acme", items=store.find("quokka", tenant="acme"))
    assert saver.get(config) == {"id": "1", "v": 4, "channel_values": {"pets": [{"bees": 2.5}]}}
