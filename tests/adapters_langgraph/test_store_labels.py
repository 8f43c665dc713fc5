import asyncio

import tests.adapters  # noqa: F401

# isort: split

from mnemolog.integrations.langgraph import Store


def test_a_put_keeps_an_items_labels_and_only_an_explicit_none_lifts_its_expiry(mem, clock):
    ours = Store(mem)
    with mem.run("r", classification="restricted", purposes=["care"]):
        ours.put(("notes",), "k", {"n": 1}, ttl=60)
    (first,) = mem.entries.list()
    clock.advance(minutes=1)
    ours.put(("notes",), "k", {"n": 2})
    (second,) = mem.entries.list()
    assert (second.classification, second.purposes, second.expires_at) == ("restricted", ("care",), first.expires_at)

    asyncio.run(ours.aput(("notes",), "k", {"n": 3}, ttl=None))
    (lifted,) = mem.entries.list()
    clock.advance(days=1000)
    assert ours.get(("notes",), "k").value == {"n": 3}
    assert mem.entries.list() == [lifted] and lifted.classification == "restricted"
