import random
from datetime import timedelta

import pytest

import mnemolog
from mnemolog.domain import documents
from mnemolog.domain.chunks import CHUNK_CHARACTERS, pieces_of
from mnemolog.operations.documents.documents import DocumentChange

GUIDE = """\
---
title: Guide
---
# Guide

## Refunds

Within fourteen days.

```sh
# not a heading

refund --all
```

Shipping
--------
By zeppelin.
### Empty
"""


def prose(paragraphs, seed=1, words=30, between="\n\n"):
    chance = random.Random(seed)
    lines = (" ".join(f"w{chance.randrange(9999)}" for _ in range(words)) + "." for _ in range(paragraphs))
    return between.join(lines)


def texts(mem, name):
    return [chunk.record.text for chunk in mem.documents.chunks(name)]


def test_markdown_is_cut_at_headings_and_each_chunk_knows_its_place(mem):
    assert mem.documents.put("guide.md", GUIDE) == DocumentChange("guide.md", 4, 0, 0)
    assert [(c.record.metadata["headings"], c.lines) for c in mem.documents.chunks("guide.md")] == [
        ([], (1, 3)), (["Guide", "Refunds"], (8, 14)), (["Guide", "Shipping"], (18, 18)),
        (["Guide", "Shipping", "Empty"], (19, 19)),
    ]  # fmt: skip
    (hit,) = mem.search("zeppelin")
    assert (hit.kind, hit.text) == ("document", "Guide > Shipping\n\nBy zeppelin.")
    assert hit.metadata == {"document": "guide.md", "headings": ["Guide", "Shipping"], "lines": [18, 18]}


def test_plain_text_has_no_headings(mem):
    mem.documents.put("a.txt", "# one\n\ntwo")
    mem.documents.put("b", "# one\n\ntwo", format="text")
    assert texts(mem, "a.txt") == texts(mem, "b") == ["# one\n\ntwo"]


def test_a_code_fence_stays_whole_unless_it_is_huge():
    fence = f"```\n{prose(20)}\n```"
    assert any(fence in piece.text for piece in pieces_of(f"{prose(9, 2)}\n{fence}\n{prose(9, 3)}", True))
    assert max(len(piece.text) for piece in pieces_of(f"```\n{prose(200)}\n```", True)) <= CHUNK_CHARACTERS


@pytest.mark.parametrize("markdown", [True, False])
@pytest.mark.parametrize(
    "text",
    [prose(99), prose(99, between="\n"), prose(99, between=" "), "x" * 9999, "x\n\n" * 3000, "天气很好。" * 999],
    ids=range(6),
)
def test_chunks_are_bounded_lose_nothing_and_stand_on_their_lines(text, markdown):
    pieces, lines = list(pieces_of(text, markdown)), text.split("\n")
    assert "".join("".join(piece.text for piece in pieces).split()) == "".join(text.split())
    assert len(pieces) <= 4 * len(text) / CHUNK_CHARACTERS
    for body, _, (first, last) in pieces:
        assert len(body) <= CHUNK_CHARACTERS and body in "\n".join(lines[first - 1 : last])


def test_documents_are_kept_apart_from_records(mem):
    mem.documents.put("tea", "Tea is served at four.")
    record = mem.remember("Ada likes tea", key="tea")
    assert (mem.records(), mem.get(key="tea"), mem.count(kinds=["document"])) == ([record], record, 1)
    assert sorted(hit.kind for hit in mem.search("tea")) == ["document", "record"]
    assert [hit.kind for hit in mem.search("tea", kinds=["document"])] == ["document"]
    assert [hit.kind for hit in mem.search("tea", kinds=["record"])] == ["record"]


def test_the_same_text_again_writes_nothing(store, mem):
    mem.documents.put("guide.md", GUIDE)
    before = store.status().position
    assert mem.documents.put("guide.md", "\ufeff" + GUIDE.replace("\n", "\r\n")) == DocumentChange("guide.md", 0, 4, 0)
    assert store.status().position == before


@pytest.mark.parametrize("between", ["\n\n", "\n", " "])
def test_an_edit_at_the_top_leaves_the_rest_alone(mem, between):
    text = prose(200, between=between)
    mem.documents.put("long.txt", text)
    was = mem.documents.chunks("long.txt")[-1]
    change = mem.documents.put("long.txt", f"{prose(1, 7)}\n\n{text}")
    assert 1 <= change.written <= 3 and change.retracted <= 2 and change.unchanged > 30
    now = mem.documents.chunks("long.txt")[-1]
    assert (now.record, now.lines) == (was.record, (was.lines[0] + 2, was.lines[1] + 2))


def test_what_went_is_retracted_and_stays_in_the_past(store, mem, clock):
    mem.documents.put("guide.md", GUIDE)
    then = clock.now
    clock.advance(days=1)
    assert mem.documents.put("guide.md", GUIDE.replace("zeppelin", "barge")) == DocumentChange("guide.md", 1, 3, 1)
    assert [len(mem.search(word)) for word in ("zeppelin", "barge")] == [0, 1]
    assert len(mem.search("zeppelin", known_at=then)) == 1
    digest = store.digest()
    store.rebuild()
    assert store.digest() == digest and store.verify().ok


def test_repeated_sections_are_each_kept(mem):
    assert mem.documents.put("a", "# x\ny\n" * 3).written == 3
    assert mem.documents.put("a", "# x\ny\n" * 2) == DocumentChange("a", 0, 2, 1)


def test_remove_and_put_again(mem):
    mem.documents.put("guide.md", GUIDE)
    assert mem.documents.remove("guide.md") == DocumentChange("guide.md", 0, 0, 4)
    assert (mem.documents.list(), mem.count()) == ([], 0)
    for call in (mem.documents.remove, mem.documents.chunks):
        with pytest.raises(mnemolog.NotFound):
            call("guide.md")
    assert mem.documents.put("guide.md", GUIDE).written == 4
    assert [(d.name, d.chunks) for d in mem.documents.list()] == [("guide.md", 4)]


def test_a_projects_document_is_read_by_its_users_but_not_removed(store, mem):
    project = store.memory(tenant="acme", project="support")
    project.documents.put("shared", "for all")
    mem.documents.put("mine", "for ada")
    assert [[d.name for d in mem.documents.list(own=own)] for own in (False, True)] == [["mine", "shared"], ["mine"]]
    assert [d.name for d in project.documents.list()] == ["shared"] and texts(mem, "shared") == ["for all"]
    with pytest.raises(mnemolog.NotFound):
        mem.documents.remove("shared")


def test_labels_stay_until_they_are_given_anew_and_then_reach_every_chunk(store, mem):
    token = store.grant(tenant="acme", project="support", user="ada", rights=["read", "write"], clearance="internal")
    low = store.authorize(token)
    mem.documents.put("guide.md", GUIDE)
    assert mem.documents.put("guide.md", GUIDE, classification="restricted", metadata={"team": "ops"}).written == 4
    assert mem.documents.put("guide.md", GUIDE + "more").written == 1
    assert mem.count(where={"team": "ops"}) == 4
    assert (low.documents.list(), low.count()) == ([], 0)
    with pytest.raises(mnemolog.NotFound):
        low.documents.put("guide.md", "mine now")


def test_erasing_a_document_takes_every_chunk_that_it_ever_had(store, mem, path):
    mem.documents.put("xylograph.md", "# A\nquokka\n# B\nnumbat")
    mem.documents.put("xylograph.md", "# A\nbilby\n# B\nnumbat")
    store.erase(tenant="acme", items=[mem.documents.list()[0].id], reason="asked")
    held = b"".join(file.read_bytes() for file in path.rglob("*") if file.is_file())
    assert [word for word in (b"xylograph", b"quokka", b"numbat", b"bilby") if word in held] == []
    assert mem.documents.put("xylograph.md", "# B\nnumbat").written == 1


def test_a_document_outlives_the_loss_of_one_chunk(store, mem):
    mem.documents.put("guide.md", GUIDE)
    store.erase(tenant="acme", items=[mem.search("zeppelin")[0].id], reason="asked")
    mem.forget(mem.search("fourteen")[0].id)
    assert len(mem.documents.chunks("guide.md")) == 2
    assert mem.documents.put("guide.md", GUIDE) == DocumentChange("guide.md", 2, 2, 0)


def test_forgetting_a_documents_id_never_doubles_its_chunks(mem):
    mem.documents.put("guide.md", GUIDE)
    mem.forget(mem.documents.list()[0].id)
    assert mem.documents.put("guide.md", GUIDE) == DocumentChange("guide.md", 0, 4, 0)
    assert mem.count() == len(mem.documents.chunks("guide.md")) == 4


def test_retention_takes_a_document_and_its_chunks_together(store, mem, clock):
    store.set_policy(tenant="acme", retention=[mnemolog.RetentionRule(keep=timedelta(days=10))])
    mem.documents.put("a", "# A\nold")
    clock.advance(days=8)
    mem.documents.put("a", "# A\nold\n# B\nnew")
    clock.advance(days=8)
    store.apply_retention(tenant="acme")
    assert texts(mem, "a") == ["A\n\nold", "B\n\nnew"]
    clock.advance(days=8)
    store.apply_retention(tenant="acme")
    assert (mem.documents.list(), mem.count()) == ([], 0)


def test_a_redacted_document_is_not_rewritten_and_a_refused_one_leaves_nothing(store, mem):
    text = "# A\nfine\n# B\ncard 4111 1111 1111 1111"
    store.set_policy(tenant="acme", secrets="refuse")
    with pytest.raises(mnemolog.Invalid, match="secret"):
        mem.documents.put("a", text)
    assert mem.count() == 0
    store.set_policy(tenant="acme", secrets="redact")
    assert [mem.documents.put("a", text).written for _ in range(2)] == [2, 0]
    assert "4111" not in texts(mem, "a")[1]


def test_a_retry_gives_the_first_answer(mem):
    assert {mem.documents.put("a", "one", idempotency_key="k") for _ in range(2)} == {DocumentChange("a", 1, 0, 0)}
    with pytest.raises(mnemolog.Conflict):
        mem.documents.put("a", "two", idempotency_key="k")


def test_a_replay_gives_what_the_run_saw_and_writes_nothing(mem):
    def work():
        return mem.documents.put("a", "one"), mem.documents.list(), mem.documents.chunks("a")

    with mem.run("r"):
        seen = work()
    mem.documents.put("a", "two")
    with mem.replay("r"):
        assert work() == seen
    assert texts(mem, "a") == ["two"]


def test_bad_input_is_refused_and_changes_nothing(mem):
    mem.documents.put("a", "kept")
    for name, text, options in [
        ("", "x", {}), ("a", b"x", {}), ("a", "\ud83d", {}), ("a", "x", {"format": "pdf"}),
        ("a", "x", {"metadata": {"lines": 1}}),
    ]:  # fmt: skip
        with pytest.raises(mnemolog.Invalid):
            mem.documents.put(name, text, **options)
    with pytest.raises(mnemolog.LimitExceeded):
        mem.documents.put("a", "x" * (documents.CHARACTERS + 1))
    assert texts(mem, "a") == ["kept"]
