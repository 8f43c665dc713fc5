from hashlib import sha256

from mnemolog.domain.batch import Batch, Origin
from mnemolog.domain.event_log import start_log
from mnemolog.domain.events import FORMAT_VERSION, LogCreated
from mnemolog.domain.governance import upgrades
from mnemolog.domain.governance.upgrades import LogUpgraded
from mnemolog.domain.ids import new_id
from mnemolog.domain.sessions import SessionCleared
from tests.domain.scenario import NOON, EventList, Scenario


def announce(batch, access):
    upgrades.announce(batch)


def add(batch, access, stream, *payloads):
    for payload in payloads:
        batch.add(Origin(""), "", stream, SessionCleared(), payload)


def test_a_log_starts_with_one_event_that_gives_its_format_and_belongs_to_no_tenant():
    batch = Batch(EventList(), 0, NOON)
    start_log(batch)
    envelopes = [event.envelope for event in batch.seal()]
    assert [(e.facts, e.position, e.version, e.tenant) for e in envelopes] == [(LogCreated(FORMAT_VERSION), 1, 1, "")]


def test_the_present_format_is_announced_only_once():
    scene = Scenario()
    assert scene.when(announce) == [LogUpgraded(FORMAT_VERSION)]
    assert scene.when(announce) == []


def test_a_later_format_is_announced_after_an_earlier_one(monkeypatch):
    scene = Scenario()
    scene.given(announce)
    monkeypatch.setattr(upgrades, "FORMAT_VERSION", FORMAT_VERSION + 1)
    assert scene.when(announce) == [LogUpgraded(FORMAT_VERSION + 1)]


def test_each_event_holds_the_hash_of_the_one_before_it_in_its_stream():
    scene, stream = Scenario(), new_id()
    (first,) = scene.given(add, stream, None)
    scene.given(add, new_id(), None)
    second, third = scene.given(add, stream, None, None)
    assert [event.envelope.previous for event in (first, second, third)] == [b"", first.hash, second.hash]
    assert [event.envelope.ends_batch for event in (first, second, third)] == [True, False, True]


def test_equal_bodies_get_different_hashes_so_that_an_erased_one_cannot_be_guessed():
    events = Scenario().given(add, new_id(), b'"yes"', b'"yes"')
    assert [event.envelope.body_hash for event in events] == [sha256(e.salt + b'"yes"').digest() for e in events]
    assert events[0].envelope.body_hash != events[1].envelope.body_hash
