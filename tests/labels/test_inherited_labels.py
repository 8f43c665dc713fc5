"""A write inherits labels from its receipt and from its run."""

import asyncio
from contextlib import suppress
from datetime import timedelta

import pytest

import mnemolog

READ = ("restricted", ("care",))
DEFAULT = ("internal", ())


def labels(item):
    return item.classification, item.purposes


@pytest.fixture
def secret(mem):
    return mem.remember("Ada has cancer", classification="restricted", purposes=["care"])


@pytest.fixture
def low(store, grant):
    return store.authorize(grant(user="ada", rights=["read", "write"]))


def test_an_answer_inherits_from_its_receipt(mem, secret):
    chat, hits = mem.session("s"), mem.search("cancer")
    assert labels(chat.append("assistant", "a", receipt=hits.receipt)) == READ
    assert labels(chat.append("assistant", "b", receipt=mem.context("cancer").receipt)) == READ
    both = chat.extend(
        [{"role": "assistant", "content": "c", "receipt": hits.receipt}, {"role": "user", "content": "d"}]
    )
    assert [labels(message) for message in both] == [READ, DEFAULT]
    assert labels(chat.append("assistant", "e", receipt=mem.search("zebra").receipt)) == DEFAULT
    assert labels(chat.append("assistant", "f", receipt=hits.receipt, classification="public")) == ("public", ("care",))


def test_a_receipt_whose_purposes_clash_needs_explicit_ones(mem, secret):
    mem.remember("cancer leaflets", purposes=["ads"])
    receipt = mem.search("cancer").receipt
    with pytest.raises(mnemolog.Invalid, match="nothing in common"):
        mem.session("s").append("assistant", "a", receipt=receipt)
    assert labels(mem.session("s").append("assistant", "a", receipt=receipt, purposes=["care"])) == READ


def test_a_token_cannot_loosen_what_it_could_not_read(store, mem, secret, low, grant):
    receipt = mem.search("cancer").receipt
    marketer = store.authorize(grant(user="ada", rights=["read", "write"], clearance="restricted", purposes=["ads"]))
    for writer, loose in ((low, {"classification": "internal"}), (marketer, {"purposes": ["ads"]})):
        with pytest.raises(mnemolog.Denied, match="can't loosen"):
            writer.session("s").append("assistant", "a", receipt=receipt, **loose)
        assert labels(writer.session("s").append("assistant", "a", receipt=receipt)) == READ
    assert len(mem.session("s").messages()) == 2


def test_no_write_of_a_run_that_read_restricted_memory_reaches_a_low_token(mem, secret, low):
    one, two, three = (mem.remember(word) for word in ("one", "two", "three"))
    episode = mem.episodes.record("task", outcome="failure")
    with mem.run("other"):
        pass
    with mem.run("r") as run:
        assert labels(mem.remember("before the read")) == DEFAULT
        mem.get(secret.id)
        mem.session("s").append("assistant", "marker")
        mem.import_messages([{"session": "s", "role": "user", "content": "marker"}])
        run.step("tool", lambda: mem.remember("marker"))
        asyncio.run(mem.aremember("marker"))
        mem.pin("profile", "marker")
        mem.entries.put(["a"], "marker", text="marker")
        mem.documents.put("a.md", "marker")
        mem.artifacts.put("a.txt", "marker")
        mem.propose("marker")
        mem.link(one.id, two.id, "marker")
        mem.forget(three.id, reason="marker")
        mem.episodes.record("marker", outcome="success")
        mem.episodes.evaluate(episode.id, "success", note="marker")
        mem.refinements.propose("marker")
        mem.runs.board("other").add_fact("marker")
        mem.runs.add("added", [], objective="marker")
        mem.runs.set_outcome("other", "success", note="marker")

    def holding(reader):
        return [event for event in reader.feed(limit=1000).events if "marker" in str(event.body)]

    assert len(holding(mem)) >= 17
    assert {(event.facts["classification"], event.purposes) for event in holding(mem)} == {READ}
    assert holding(low) == [] and not low.search("marker") and low.links(one.id) == []
    assert [evaluation.note for evaluation in low.episodes.get(episode.id).evaluations] == [None]
    shown = mem.episodes.get(episode.id)
    assert (shown.evaluations[0].note, shown.classification) == ("marker", "restricted")


def test_a_runs_error_has_the_labels_of_what_it_read(mem, secret, low):
    with suppress(ValueError), mem.run("r"):
        raise ValueError(mem.get(secret.id).text)
    assert "cancer" in str([event.body for event in mem.feed().events if event.type == "run.ended"])
    assert "cancer" not in str([event.body for event in low.feed().events])


def test_a_write_has_all_the_labels_that_its_run_was_opened_with(mem):
    entry = mem.entries.put(["read"], 1, ttl=timedelta(days=1))
    with mem.run("r", classification="personal", purposes=["care"], subjects=["ben"]):
        written = [mem.remember("a"), mem.session("s").append("user", "b"), mem.artifacts.put("c", "c")]
        with mem.run("child"):
            written.append(mem.remember("d"))
        assert set(mem.remember("e", subjects=["cat"]).subjects) == {"ben", "cat"}
        loose = mem.remember("f", classification="public", purposes=[], subjects=[])
        mem.entries.renew([["read"]])
    assert {(*labels(item), item.subjects) for item in written} == {("personal", ("care",), ("ben",))}
    assert (*labels(loose), loose.subjects) == ("public", (), ())
    assert (entry.version, mem.entries.get(["read"]).subjects) == (1, ())


def test_a_resumed_run_still_knows_what_it_read(mem, secret):
    with suppress(KeyboardInterrupt), mem.run("r"):
        with mem.run("child"):
            mem.get(secret.id)
        raise KeyboardInterrupt
    with pytest.raises(mnemolog.Conflict, match="looser labels"), mem.run("r", subjects=["ben"]):
        pass
    with mem.run("r"):
        with mem.run("child"):
            mem.get(secret.id)
        assert labels(mem.remember("note")) == READ


def test_labels_pass_from_a_child_to_its_parent_and_its_siblings(mem, secret):
    with mem.run("parent"):
        with mem.run("reader"):
            mem.get(secret.id)
        with mem.run("writer"):
            assert labels(mem.remember("by the sibling")) == READ
        assert labels(mem.remember("by the parent")) == READ
    with mem.run("unrelated"):
        assert labels(mem.remember("by another run")) == DEFAULT


def test_a_fork_inherits_from_its_original_and_from_the_key_that_it_hides(mem, secret):
    mem.remember("old", key="k", classification="personal")
    with mem.run("r", subjects=["ben"]) as run:
        run.checkpoint("start")
        mem.get(secret.id)
        run.checkpoint("read")
    with mem.fork("r", at="read", live=["memory.remember"], write_memory=True) as run:
        run.checkpoint("start")
        mem.get(secret.id)
        run.checkpoint("read")
        note = mem.remember("note")
    assert (labels(note), note.subjects) == (READ, ("ben",))
    with mem.fork("r", at="start", live=["memory.remember"]) as run:
        run.checkpoint("start")
        assert mem.remember("new", key="k").classification == "personal"


def test_a_read_that_is_not_a_step_counts_too(mem, secret):
    with mem.run("earlier"):
        mem.get(secret.id)
    with mem.run("r"):
        mem.runs.dump("earlier")
        assert labels(mem.remember("note")) == READ


def test_a_write_to_another_tenant_takes_the_classification_and_must_name_its_purposes(store, mem, secret):
    other = store.memory(tenant="globex", user="ada")
    with mem.run("r"):
        mem.get(secret.id)
        with pytest.raises(mnemolog.Denied, match="Pass purposes="):
            other.remember("note")
        assert labels(other.remember("note", purposes=[])) == ("restricted", ())
