"""The rules by which a restored log, or one that has lost events, is brought up to date."""

import pytest

from mnemolog.domain.governance import epochs, restored_changes, suspension
from mnemolog.domain.governance.control import ControlMoved
from mnemolog.domain.governance.epochs import LogRestored, LossAccepted
from mnemolog.domain.governance.grants import GrantIssued, GrantRevoked, GrantSuspended, Secret
from mnemolog.domain.governance.holds import HoldPlaced, HoldReleased
from mnemolog.domain.governance.later_names import bind_again, bindings_of
from mnemolog.domain.ids import new_id
from mnemolog.domain.names import Address, find_place
from mnemolog.domain.receipts import ItemsRead
from tests.domain.scenario import Scenario


@pytest.fixture
def scene():
    """Its names are bound already, so a command's batch holds only what the command adds."""
    scene = Scenario()
    scene.given(lambda batch, access: None)
    return scene


def issue(scene, token):
    return scene.given_event(GrantIssued(("read",), "internal"), body=Secret(token))


def revoke(batch, access, grant):
    restored_changes.revoke(batch, access.origin, grant, None)


def hold_again(batch, access, hold, items):
    restored_changes.hold_again(batch, access.place.tenant, hold, items)


def release(batch, access, hold):
    restored_changes.release(batch, access.origin, hold, None)


def test_a_restore_begins_an_epoch_past_any_that_another_copy_has_reached(scene):
    end = len(scene.streams.events)
    assert scene.when(lambda batch, _: epochs.begin(batch, "store", after_epoch=3)) == [LogRestored(4, end, "store")]


def test_losses_and_restores_share_one_count_of_epochs(scene):
    scene.given(lambda batch, _: epochs.begin(batch, "nothing"))
    end = len(scene.streams.events)
    assert scene.when(lambda batch, _: epochs.accept_loss(batch, 99)) == [LossAccepted(2, end, 99)]


def test_only_a_grant_that_the_backup_has_is_revoked_again(scene):
    assert scene.when(revoke, new_id()) == []
    assert scene.when(revoke, issue(scene, "a").envelope.stream) == [GrantRevoked(), ControlMoved()]


def test_suspension_passes_over_a_revoked_grant_and_moves_the_control_stream_once(scene):
    issued = [issue(scene, token) for token in "abc"]
    scene.given(revoke, issued[0].envelope.stream)
    decided = scene.when(lambda batch, _: suspension.suspend(batch, issued))
    assert decided == [GrantSuspended(), GrantSuspended(), ControlMoved()]
    assert [event.envelope.stream for event in scene.written[:2]] == [event.envelope.stream for event in issued[1:]]


def test_a_hold_known_only_from_receipts_is_placed_once_on_the_items_that_the_backup_has(scene):
    hold, kept = new_id(), scene.given_event(ItemsRead("search")).envelope.stream
    assert scene.when(hold_again, hold, [new_id()]) == []
    assert scene.when(hold_again, hold, [new_id(), kept]) == [HoldPlaced("items", (kept,)), ControlMoved()]
    assert scene.when(hold_again, hold, [kept]) == []


def test_a_hold_is_released_again_only_while_it_stands(scene):
    hold = new_id()
    assert scene.when(release, hold) == []
    scene.given(hold_again, hold, [scene.given_event(ItemsRead("search")).envelope.stream])
    assert scene.when(release, hold) == [HoldReleased(), ControlMoved()]
    assert scene.when(release, hold) == []


@pytest.mark.parametrize("has_earlier_bearer", [False, True])
def test_a_later_name_keeps_its_id_unless_it_still_has_an_earlier_bearer(scene, has_earlier_bearer):
    survivor, acme = Scenario(tenant="acme"), Address("acme")
    survivor.given(lambda batch, access: None)
    later = survivor.access.place.tenant
    if has_earlier_bearer:
        scene.address = acme
        scene.given(lambda batch, access: None)
    earlier = find_place(scene.streams, acme).tenant
    [binding] = bindings_of(survivor.streams, [later])
    scene.when(lambda batch, _: bind_again(batch, binding))
    assert find_place(scene.streams, acme).tenant == (earlier if has_earlier_bearer else later)
    assert scene.streams.version(later) == (0 if has_earlier_bearer else 1)
