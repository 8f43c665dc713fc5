"""A new version keeps the labels and the lifetime of the one before, unless an argument says otherwise."""

import json
from datetime import timedelta

import pytest

import mnemolog

DAY = timedelta(days=1)
STRICT = {"classification": "restricted", "purposes": ["care"], "subjects": ["ben"]}
KEPT = ("restricted", ("care",), ("ben",))
DEFAULT = ("internal", (), ())


def labels(item):
    return item.classification, item.purposes, item.subjects


def approved(handle, proposal):
    reviewer = handle(user="ada", actor="lead")
    return reviewer.get(reviewer.review(proposal.id, approve=True).record)


def forgotten_first(mem, old):
    mem.forget(old.id)
    return mem.remember("new", key="k")


def superseded_first(mem, old):
    mem.remember("other", supersedes=[old.id])
    return mem.remember("new", key="k")


def test_every_way_to_a_records_next_version_keeps_its_labels_and_expiry(handle, clock):
    ways = {
        "remember": lambda mem, old: mem.remember("new", key="k"),
        "same text": lambda mem, old: mem.remember("old", key="k"),
        "future": lambda mem, old: mem.remember("new", key="k", valid_from=clock.now + DAY / 2),
        "past": lambda mem, old: mem.remember("new", key="k", valid_from=clock.now - DAY),
        "revise": lambda mem, old: mem.revise(old.id, "new"),
        "supersede": lambda mem, old: mem.remember("new", supersedes=[old.id]),
        "promote to the key": lambda mem, old: mem.promote(mem.session("s").append("user", "new").id, key="k"),
        "promote it": lambda mem, old: mem.promote(old.id, scope="project"),
        "propose": lambda mem, old: mem.propose("new", key="k"),
        "forgotten": forgotten_first,
        "superseded": superseded_first,
    }
    for name, write in ways.items():
        mem = handle(user=name)
        old = mem.remember("old", key="k", ttl=DAY, **STRICT)
        clock.advance(minutes=1)
        new = write(mem, old)
        assert (name, labels(new), new.expires_at) == (name, KEPT, old.expires_at)


def test_blocks_entries_and_session_records_keep_theirs(mem, clock):
    writers = [
        lambda **given: mem.pin("profile", "text", **given),
        lambda **given: mem.entries.put(["a"], 1, **given),
        lambda **given: mem.session("s").remember("text", key="k", **given),
    ]
    for write in writers:
        old = write(ttl=DAY, **STRICT)
        clock.advance(minutes=1)
        new = write()
        assert (new.version, labels(new), new.expires_at) == (2, KEPT, old.expires_at)


def test_an_artifact_keeps_its_labels_until_an_argument_lifts_them(mem):
    mem.artifacts.put("lab.txt", "one", **STRICT)
    assert labels(mem.artifacts.put("lab.txt", b"two")) == KEPT
    assert labels(mem.artifacts.put("lab.txt", "three", purposes=[])) == ("restricted", (), ("ben",))
    assert labels(mem.artifacts.put("lab.txt", "four", classification="internal", subjects=[])) == DEFAULT
    assert labels(mem.artifacts.put("other.txt", "one")) == DEFAULT


def test_a_document_keeps_its_labels_after_removal_and_so_does_a_chunk(mem):
    mem.documents.put("a.md", "one", **STRICT)
    mem.documents.remove("a.md")
    mem.documents.put("a.md", "two")
    assert [labels(chunk.record) for chunk in mem.documents.chunks("a.md")] == [KEPT]

    text = "# One\n\nopen\n\n# Two\n\nsecret"
    mem.documents.put("b.md", text)
    mem.revise(mem.documents.chunks("b.md")[1].record.id, **STRICT)
    assert mem.documents.put("b.md", text).written == 0
    mem.documents.put("b.md", text + ", edited")
    assert [labels(chunk.record) for chunk in mem.documents.chunks("b.md")] == [DEFAULT, KEPT]


def test_restoring_an_old_version_does_not_undo_stricter_labels(mem):
    record = mem.remember("one")
    strict = mem.revise(record.id, "two", ttl=DAY, **STRICT)
    back = mem.restore(record.id, 1)
    assert (back.text, labels(back), back.expires_at) == ("one", KEPT, strict.expires_at)


def test_a_proposal_takes_labels_that_were_tightened_while_it_waited(mem, handle):
    record = mem.remember("one", key="k")
    proposal = mem.propose("two", key="k")
    strict = mem.revise(record.id, ttl=DAY, **STRICT)
    new = approved(handle, proposal)
    assert (new.text, labels(new), new.expires_at) == ("two", KEPT, strict.expires_at)


def test_a_loosened_backfill_does_not_loosen_the_present(mem, clock):
    mem.remember("now", key="k", **STRICT)
    mem.remember("then", key="k", valid_from=clock.now - DAY, classification="public", purposes=[], subjects=[])
    assert labels(mem.remember("later", key="k")) == KEPT


def test_renewing_an_entry_uses_the_whole_ttl_and_not_what_an_update_had_left(mem, clock):
    mem.entries.put(["a"], 1, ttl=DAY)
    clock.advance(hours=23)
    mem.entries.put(["a"], 2)
    clock.advance(minutes=30)
    mem.entries.renew([["a"]])
    assert mem.entries.get(["a"]).expires_at == clock.now + DAY


def test_a_version_after_an_expired_one_gets_the_same_ttl_again(mem, clock):
    mem.remember("lasting", key="k", valid_from=clock.now - DAY)  # so that the record outlives its expired versions
    mem.remember("one", key="k", ttl=DAY, **STRICT)
    clock.advance(hours=23)
    mem.remember("two", key="k")
    clock.advance(hours=2)
    new = mem.remember("three", key="k")
    assert (labels(new), new.expires_at) == (KEPT, clock.now + DAY)
    assert mem.get(key="k").text == "three"


def test_a_writer_who_cannot_see_the_old_version_cannot_replace_it(store, mem, grant, clock):
    mem.remember("secret", key="k", **STRICT)
    mem.remember("open", key="k", valid_from=clock.now - DAY, classification="public", purposes=[])
    mem.artifacts.put("a", "secret", **STRICT)
    low = store.authorize(grant(user="ada", rights=["read", "write"]))
    for write in (
        lambda: low.remember("x", key="k", classification="public"),
        lambda: low.propose("x", key="k"),
        lambda: low.artifacts.put("a", "x", classification="public"),
    ):
        with pytest.raises(mnemolog.NotFound):
            write()
    assert mem.get(key="k").text == "secret"


def test_a_token_that_cannot_read_may_update_but_not_loosen(store, mem, grant):
    mem.remember("one", key="k", **STRICT)
    blind = store.authorize(grant(user="ada", rights=["write"], clearance="restricted"))
    assert labels(blind.remember("two", key="k")) == KEPT
    for loose in ({"classification": "internal"}, {"purposes": []}):
        with pytest.raises(mnemolog.Denied, match="'read' right"):
            blind.remember("three", key="k", **loose)


def test_the_log_says_who_loosened_what(store, mem, handle, clock):
    old = mem.remember("one", key="k", ttl=DAY, **STRICT)
    clock.advance(minutes=1)
    renewed = mem.remember("the same labels again loosen nothing", key="k", ttl=DAY, **STRICT)
    loose = {"classification": "personal", "purposes": ["care", "ads"], "subjects": [], "ttl": timedelta.max}
    new = handle(user="ada", actor="officer").remember("two", key="k", **loose)
    assert (new.classification, set(new.purposes), new.subjects) == ("personal", {"care", "ads"}, ())
    assert mem.remember("three", key="k").expires_at.year == 9999
    assert approved(handle, mem.propose("four", key="k", classification="public")).classification == "public"

    rows = store.audit.sql(
        """SELECT actor, type, item, version, classification, inherited_classification, inherited_expiry,
            (SELECT list(name) FROM names WHERE list_contains(inherited_purpose_ids, id)),
            (SELECT list(name) FROM names WHERE list_contains(dropped_subject_ids, id))
        FROM loosenings ORDER BY position"""
    ).fetchall()
    expiry = renewed.expires_at.replace(tzinfo=None)
    assert rows[0] == ("officer", "record.written", old.id, 3, "personal", "restricted", expiry, ["care"], ["ben"])
    assert [(row[0], row[1], row[5]) for row in rows[1:]] == [
        ("ada", "proposal.made", "personal"),
        ("lead", "record.written", "personal"),
    ]


def test_an_argument_does_not_go_below_the_sources(mem):
    source = mem.remember("source", **STRICT)
    mem.remember("one", key="k", **STRICT)
    new = mem.remember("two", key="k", sources=[source.id], classification="public", purposes=[])
    assert labels(new) == KEPT


@pytest.mark.embedded
def test_a_fact_that_a_model_revises_keeps_its_subjects(mem, clock):
    def model(messages):
        if messages[-1]["content"].startswith("Fact"):
            return json.dumps({"decisions": [{"fact": 1, "action": "revise", "record": 1}]})
        return json.dumps({"facts": [{"text": "Ada lives in Porto", "sources": [1]}]})

    old = mem.remember("Ada lives in Lisbon", trust="inferred", **STRICT)
    clock.advance(minutes=1)
    mem.session("s").append("user", "Ada lives in Porto now", subjects=["cat"])
    (new,) = mem.extract("s", model=model).records
    assert (new.id, labels(new)) == (old.id, ("restricted", ("care",), ("ben", "cat")))


@pytest.mark.embedded
def test_a_cleared_sessions_summary_keeps_its_classification_and_can_change_purpose(mem):
    chat = mem.session("s")
    chat.append("user", "first", classification="restricted", purposes=["care"])
    mem.summarize("s", model=lambda messages: "One.")
    chat.clear()
    chat.append("user", "second", purposes=["ads"])
    assert labels(mem.summarize("s", model=lambda messages: "Two.")) == ("restricted", ("ads",), ())
