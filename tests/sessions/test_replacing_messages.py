"""`extend(replaces=)` takes back any of a session's messages, in the transaction that adds the new ones."""

import random

import pytest

from mnemolog import Conflict, Invalid, NotFound


def said(*texts, **labels):
    return [{"role": "user", "content": text, **labels} for text in texts]


def texts(chat):
    return [message.content for message in chat.messages()]


def test_a_message_goes_from_the_middle_and_the_others_stay_as_they_were(mem):
    chat = mem.session("s")
    apple, pear, plum = chat.extend(said("apple", "pear", "plum"))
    assert chat.extend([], replaces=[pear.id]) == []
    assert chat.messages() == [apple, plum] and not mem.search("pear")
    assert [chat.pop(), chat.pop(), chat.pop()] == [plum, apple, None]


def test_a_replacement_inherits_the_labels_of_what_it_replaces(mem):
    chat = mem.session("s")
    (old,) = chat.extend(said("asthma", classification="restricted", purposes=["care"], subjects=["bob"]))
    (new,) = chat.extend(said("mild asthma"), replaces=[old.id])
    assert chat.messages() == [new]
    assert (new.classification, new.purposes, new.subjects) == ("restricted", ("care",), ("bob",))


def test_a_refused_replacement_changes_nothing(store, mem):
    chat = mem.session("s")
    kept, gone, secret = chat.extend([*said("kept", "gone"), *said("secret", classification="restricted")])
    chat.extend([], replaces=[gone.id])
    elsewhere, record = mem.session("other").append("user", "elsewhere"), mem.remember("a record")
    for error, other in [(Conflict, gone.id), (NotFound, elsewhere.id), (NotFound, record.id), (NotFound, "nonsense")]:
        with pytest.raises(error):
            chat.extend(said("new"), replaces=[kept.id, other])
    for messages, replaces in [(said("new"), kept.id), (said("new"), [1]), ([{"content": "no role"}], [kept.id])]:
        with pytest.raises(Invalid):
            chat.extend(messages, replaces=replaces)
    token = store.grant(tenant="acme", project="support", user="ada", rights=["read", "write"])
    with pytest.raises(NotFound):
        store.authorize(token).session("s").extend([], replaces=[secret.id])
    assert texts(chat) == ["kept", "secret"]


def test_a_replacement_is_safe_to_repeat_under_its_key(mem):
    chat = mem.session("s")
    first, second = chat.extend(said("a", "b"))
    done = chat.extend(said("c"), replaces=[first.id], idempotency_key="k")
    assert chat.extend(said("c"), replaces=[first.id], idempotency_key="k") == done
    with pytest.raises(Conflict):
        chat.extend(said("c"), replaces=[second.id], idempotency_key="k")
    assert texts(chat) == ["b", "c"]


@pytest.mark.embedded
def test_a_summary_that_covers_a_message_goes_with_it(mem):
    chat = mem.session("s")
    quokka, _ = chat.extend(said("I keep a quokka", "and bees"))
    mem.summarize("s", model=lambda messages: "Ada keeps a quokka and bees.")
    later, _ = chat.extend(said("wasps", "ants"))
    chat.extend([], replaces=[later.id])
    assert mem.search("quokka", kinds=["summary"])
    chat.extend([], replaces=[quokka.id])
    assert "quokka" not in str(mem.context("What do I keep?", session="s").messages) and not mem.search("quokka")
    assert "quokka" not in mem.summarize("s", model=lambda messages: messages[-1]["content"]).text


def test_random_changes_agree_with_a_list(mem):
    chat, model, dice = mem.session("s"), [], random.Random(13)
    for step in range(200):
        action = dice.choices(["extend", "replace", "pop", "clear"], [10, 8, 12, 1])[0]
        if action == "pop":
            assert chat.pop() == (model.pop() if model else None)
        elif action == "clear":
            chat.clear()
            model = []
        else:
            going = dice.sample(model, min(len(model), 2)) if action == "replace" else []
            new = said(*[str(step)] * dice.randrange(2 if going else 6))
            added = chat.extend(new, replaces=[m.id for m in going], expected_last=model[-1].id if model else "")
            model = [message for message in model if message not in going] + added
    assert chat.messages() == model
