"""The rules of seals, signing keys and evidence."""

import pytest
from msgspec.structs import replace

from mnemolog.domain.errors import Conflict
from mnemolog.domain.governance import seals
from mnemolog.domain.governance.evidence import may_show_body
from mnemolog.domain.governance.grants import GrantIssued, Secret
from mnemolog.domain.governance.seals import KeySet, LogSealed
from mnemolog.domain.receipts import ItemsRead
from tests.domain.scenario import Scenario


def sealed(size, claim=""):
    return LogSealed(size, (), "key", "signature", claim=claim)


def seal(batch, access, claim=""):
    return seals.seal(batch, claim, lambda end: sealed(end, claim))


def rotate(batch, access, new):
    seals.rotate(batch, lambda: "first", new, lambda old: KeySet(new, f"signed by {old}"))


@pytest.fixture
def scene():
    """Its names are bound already, so a command's batch holds only what the command adds."""
    scene = Scenario()
    scene.given(lambda batch, access: None)
    return scene


def test_a_seal_covers_every_event_before_it(scene):
    end = len(scene.streams.events)
    assert scene.when(seal) == [sealed(end)]


def test_a_log_that_has_not_grown_is_not_sealed_again(scene):
    [first] = scene.given(seal)
    assert scene.when(seal) == []
    assert scene.result == first


def test_a_new_claim_gets_a_seal_of_its_own_even_if_the_log_has_not_grown(scene):
    [first] = scene.given(seal)
    assert scene.when(seal, "monday") == [sealed(first.envelope.position, "monday")]


def test_a_repeated_claim_gets_its_first_seal_even_if_the_log_has_grown(scene):
    [first] = scene.given(seal, "monday")
    scene.given(seal, "tuesday")
    assert scene.when(seal, "monday") == []
    assert scene.result == first


def test_the_first_rotation_also_records_the_key_that_may_have_signed_receipts(scene):
    assert scene.when(rotate, "second") == [KeySet("first"), KeySet("second", "signed by first")]
    assert scene.when(rotate, "third") == [KeySet("third", "signed by second")]


@pytest.mark.parametrize("used", ["first", "second"])
def test_a_key_is_never_used_twice(scene, used):
    scene.given(rotate, "second")
    with pytest.raises(Conflict):
        scene.when(rotate, used)


def test_a_restored_log_keeps_a_handover_only_if_it_follows_the_key_before():
    known = [KeySet("a"), KeySet("b", "a"), KeySet("d", "c"), KeySet("b")]
    links = seals.missing_links(["a"], known, lambda old, link: link.handover == old)
    assert links == [KeySet("b", "a"), KeySet("d")]


def test_evidence_shows_a_query_only_to_someone_cleared_for_what_it_returned(scene):
    read = scene.given_event(ItemsRead("search", classification="personal")).envelope
    assert may_show_body(replace(scene.access, clearance="personal"), read)
    assert not may_show_body(replace(scene.access, clearance="internal"), read)


def test_evidence_withholds_what_an_open_erasure_has_selected_by_its_subject(scene):
    read = scene.given_event(ItemsRead("search"), subjects=("ada",)).envelope
    assert may_show_body(replace(scene.access, fenced=frozenset({"ben"})), read)
    assert not may_show_body(replace(scene.access, fenced=frozenset({"ada"})), read)


def test_evidence_never_shows_the_hash_of_a_token(scene):
    issued = scene.given_event(GrantIssued(("read",), "public"), body=Secret("hash")).envelope
    assert not may_show_body(scene.access, issued)
