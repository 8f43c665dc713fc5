"""A write under a clock that is ahead moves the log's time for good. It must not bring anything's end forward."""

import pytest

from tests.governance.test_retention import DAY, on_disk


@pytest.mark.parametrize("term", ["ttl", "rule"])
def test_only_the_clock_says_what_is_due(store, mem, clock, path, term):
    if term == "rule":
        store.set_policy(tenant="acme", ceiling=10 * DAY)
    record = mem.remember("a quokka code", ttl=10 * DAY if term == "ttl" else None)
    clock.advance(days=30)
    store.grant(tenant="globex")
    clock.advance(days=-30)
    assert mem.records() == [record] and mem.history(record.id)[0].text == record.text
    assert store.apply_retention() == [] and mem.search("code")[0].id == record.id
    assert mem.remember("cites it", sources=[record.id]).sources
    clock.advance(days=10)
    assert [found.text for found in mem.records()] == ["cites it"] and not on_disk(path, "quokka")
    assert store.verify().ok
