"""A ttl belongs to one version of a record."""

from datetime import timedelta

import pytest

import mnemolog
from tests.governance.test_retention import DAY, gone, on_disk

HOUR = timedelta(hours=1)


def texts(mem, record):
    return [version.text for version in mem.history(record.id)]


def test_an_expired_record_goes_whole_with_its_key_links_and_proposals(store, mem, clock, path):
    record = mem.remember("quokka one", key="quokka key", ttl=HOUR, idempotency_key="quokka call")
    mem.revise(record.id, "quokka two")
    other = mem.remember("stays")
    mem.link(record.id, other.id, "quokka link")
    mem.forget(record.id, reason="quokka reason")
    proposal = mem.propose("quokka proposal", ttl=HOUR)
    clock.advance(hours=1, microseconds=-1)
    assert store.apply_retention() == []
    clock.advance(microseconds=1)
    planned = gone(store.apply_retention(dry_run=True))
    assert on_disk(path, "quokka") and gone(store.apply_retention()) == planned >= {record.id, proposal.id}
    assert not on_disk(path, "quokka") and mem.records() == [other] and store.verify().ok


@pytest.mark.parametrize("cites_itself", [False, True])
def test_a_newer_version_with_a_longer_life_stays_under_its_key(store, mem, clock, path, cites_itself):
    record = mem.remember("quokka", key="code", ttl=HOUR)
    newer = mem.remember("wombat", key="code", ttl=DAY, sources=[record.id] if cites_itself else None)
    clock.advance(hours=1)
    assert gone(store.apply_retention()) == {f"{record.id}.1"} and not on_disk(path, "quokka")
    assert mem.get(key="code") == newer and texts(mem, record) == [None, "wombat"]
    assert mem.remember("numbat", key="code").version == 3
    assert mem.revise(record.id, metadata={"checked": True}).version == 4 and store.verify().ok
    clock.advance(days=1)
    assert gone(store.apply_retention()) == {record.id} and not on_disk(path, '"code"')
    assert mem.remember("new", key="code").id != record.id and store.verify().ok


def test_a_renewed_entry_outlives_its_first_version(mem, clock):
    mem.entries.put(["cart"], [1], ttl=HOUR)
    for _ in range(3):
        clock.advance(minutes=40)
        mem.entries.renew([["cart"]])
    assert mem.entries.get(["cart"]).metadata["value"] == [1]


def test_a_carried_key_is_held_and_erased_with_its_record(store, mem, clock, path):
    record = mem.remember("one", key="quokka", ttl=HOUR)
    mem.remember("two", key="quokka", ttl=DAY)
    clock.advance(hours=1)
    store.apply_retention()
    hold = store.hold(tenant="acme", items=[record.id], reason="case 4")
    assert store.erase(tenant="acme", items=[record.id]).kept == {hold.id: (record.id,)}
    assert mem.get(key="quokka").text == "two" and [found.id for found in mem.find("two")] == [record.id]
    store.release(hold.id)
    assert not on_disk(path, "quokka") and store.verify().ok


def test_an_older_version_with_no_ttl_stays_in_the_history_and_does_not_come_back(store, mem, clock, path):
    record = mem.remember("wombat", key="code")
    mem.remember("quokka", key="code", ttl=HOUR)
    clock.advance(hours=1)
    assert texts(mem, record) == ["wombat", None] and not on_disk(path, "quokka")
    assert mem.records() == [] and mem.remember("numbat", key="code").version == 3


@pytest.fixture(params=["hold", "floor"])
def kept(request, store, mem, clock):
    """A record that expired an hour ago and may not be destroyed, and a function that ends its protection."""
    record = mem.remember("quokka", ttl=HOUR)
    mem.revise(record.id, metadata={"checked": True}, idempotency_key="again")
    if request.param == "hold":
        hold = store.hold(tenant="acme", user="ada", reason="case 4")
        end = lambda: store.release(hold.id)  # noqa: E731
    else:
        store.set_policy(tenant="acme", floor=DAY)
        end = lambda: clock.advance(hours=22)  # noqa: E731
    clock.advance(hours=2)
    return record, end


def test_what_is_kept_past_its_ttl_is_for_officers_alone_and_then_goes(store, mem, path, kept):
    record, end = kept
    assert gone(store.apply_retention()) == set() and texts(mem, record) == [None, None]
    assert mem.records(known_at=record.recorded_at) == [] == mem.search("quokka", known_at=record.recorded_at)
    assert mem.revise(record.id, metadata={"checked": True}, idempotency_key="again").text is None
    assert "quokka" not in repr([event.body for event in mem.feed().events])
    reports = store.memory(tenant="acme").reports
    assert [found.id for found in store.find("quokka", tenant="acme")] == [record.id]
    assert "quokka" in reports.export(user="ada").to_json()
    assert "quokka" in reports.beliefs(at=record.recorded_at).to_json()
    end()
    mem.count()
    assert not on_disk(path, "quokka")


def test_what_has_expired_is_not_cited_revised_or_restored(mem, kept):
    record, _ = kept
    for call in (
        lambda: mem.remember("derived", sources=[record.id]),
        lambda: mem.artifacts.put("a.txt", "derived", sources=[record.id]),
        lambda: mem.propose(retracts=record.id),
        lambda: mem.revise(record.id, ttl=DAY),
        lambda: mem.promote(record.id, scope="project", ttl=DAY),
        lambda: mem.restore(record.id, 1),
    ):
        with pytest.raises(mnemolog.NotFound):
            call()


@pytest.mark.parametrize("is_held", [False, True])
def test_a_record_can_still_be_relabelled_and_restored_once_its_source_has_expired(store, mem, clock, is_held):
    source = mem.remember("quokka", ttl=HOUR)
    record = mem.remember("derived", sources=[source.id], ttl=DAY)
    if is_held:
        store.hold(tenant="acme", user="ada", reason="case 4")
    clock.advance(hours=1)
    mem.count()
    assert mem.revise(record.id, classification="personal").text == "derived"
    assert mem.restore(record.id, 1).text == "derived"
