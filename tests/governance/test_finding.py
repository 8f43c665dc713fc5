import json
import re

import pytest

import mnemolog
from mnemolog.formats.runs import import_runs
from mnemolog.infrastructure.byte_streams import CHUNK_BYTES
from tests.public_data import public_data


def ids(found):
    return [item.id for item in found]


def on_disk(path, pattern):
    return any(re.search(pattern.encode(), f.read_bytes().lower()) for f in path.rglob("*") if f.is_file())


def test_what_search_no_longer_shows_is_found_and_can_be_erased(store, mem, path):
    chat = mem.session("s")
    chat.append("user", "Only Quennell is named here")
    popped = chat.append("user", "QUENNELL, Xiomara")
    chat.pop()
    revised = mem.remember("Xiomara Quennell lives in Oslo", key="city")
    mem.remember("Somebody lives in Lima", key="city")
    other = store.memory(tenant="acme", project="sales", agent="bot")
    forgotten = other.remember("a lead", metadata={"who": {"last": "Quennell", "first": "Xiomara"}})
    other.forget(forgotten.id)
    asked = mem.search("xiomara quennell").receipt
    found = store.find("xiomara Quennell", tenant="acme")
    assert [(f.id, f.kind, f.project, f.user, f.agent, f.session) for f in found] == [
        (popped.id, "message", "support", "ada", None, "s"),
        (revised.id, "record", "support", "ada", None, None),
        (forgotten.id, "record", "sales", None, "bot", None),
        (asked, "query", "support", "ada", None, None),
    ]
    assert "QUENNELL, Xiomara" in found[0].excerpt and store.find("xiomara", tenant="other") == []
    store.erase(tenant="acme", items=found)
    assert not on_disk(path, "xiomara") and len(store.find("quennell", tenant="acme")) == 1


@pytest.mark.parametrize("name", ["Zoë\nO'Brien", 'Zoë "Z" O/Brien', "𠮷田 Straße", r"C:\new\tom"])
def test_escapes_are_read_at_any_depth(mem, name):
    forms = [name, json.dumps(name), json.dumps({"body": json.dumps({"name": name})})]
    written = [mem.session("s").append("tool", form) for form in forms]
    assert ids(mem.find(name.upper())) == ids(written)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-16", "cp1252"])
def test_a_whole_file_is_read_and_a_term_may_lie_across_two_chunks(mem, encoding):
    padding = CHUNK_BYTES // (2 if encoding == "utf-16" else 1) - 9
    file = mem.artifacts.put("notes", ("Zoë " + "." * padding + "Quennell").encode(encoding))
    mem.artifacts.put("picture.png", b"\x89PNG\0 Zo\xc3\xab Quennell")
    assert ids(mem.find("quennell ZOË")) == [file.id]


def test_a_step_is_found_by_text_that_it_only_refers_to_and_by_input_and_result_together(mem, path):
    history = ["Xiomara Quennell " + "has written a long letter. " * 10]
    with mem.run("r") as run:
        run.step("first", len, history)
        run.step("unrelated", len, "nothing")
        run.step("second", len, [*history, "more"])
        run.step("look up", lambda first: "Quennell", "Xiomara")
    found = mem.find(["quennell", "xiomara"])
    assert [(f.kind, f.run, f.step) for f in found] == [("step", "r", 1), ("step", "r", 3), ("step", "r", 4)]
    mem.erase(items=ids(found))
    assert not on_disk(path, "quennell")


def test_terms_match_inside_words_unless_told_not_to_and_never_our_own_fields(mem):
    country, user = mem.remember("Canada"), mem.remember("ada_1815")
    mem.remember("tea", metadata={"hot": True})
    assert (ids(mem.find("ada")), ids(mem.find("ada", whole_words=True))) == (ids([country, user]), [user.id])


def test_it_keeps_to_the_grant_and_stores_no_query(store, mem, path):
    plain, _ = mem.remember("Quennell"), mem.remember("Quennell is ill", classification="restricted")
    bens = store.memory(tenant="acme", project="support", user="ben").remember("Quennell")

    def holder(**terms):
        return store.authorize(store.grant(tenant="acme", **terms))

    assert ids(holder(rights=["read", "erase", "all_users"]).find("qUeNnElL")) == ids([plain, bens])
    assert ids(holder(project="support", user="ben", rights=["read", "erase"]).find("qUeNnElL")) == [bens.id]
    with pytest.raises(mnemolog.Denied):
        holder(rights=["read", "all_users"]).find("qUeNnElL")
    assert not any(b"qUeNnElL" in file.read_bytes() for file in path.rglob("*") if file.is_file())
    assert store.audit.sql("select items from reads where operation = 'find' order by position").fetchall() == [
        (2,),
        (1,),
    ]


@pytest.mark.parametrize("terms", ["", "  ", [], ["a", " "], None, [1], "\ud83d"])
def test_no_terms_is_an_error(mem, terms):
    with pytest.raises(mnemolog.Invalid):
        mem.find(terms)


def test_a_tau_bench_customer_is_found_by_name_and_erased(store, mem, path):
    import_runs(mem, public_data("tau-bench/airline.json"))
    named = r"omar.{0,40}rossi"
    others = ids(store.find("amelia rossi", tenant="acme"))
    found = store.find("Rossi Omar", tenant="acme")
    assert on_disk(path, named) and any("first_name" in item.excerpt for item in found)
    store.erase(tenant="acme", items=found, reason="request 17")
    assert not on_disk(path, named) and store.find("omar rossi", tenant="acme") == []
    assert others and ids(store.find("amelia rossi", tenant="acme")) == others
