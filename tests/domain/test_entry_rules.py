import pytest

from mnemolog.domain import entries, records
from mnemolog.domain.errors import Conflict
from mnemolog.domain.record_events import Change, RecordForgotten, RecordWritten
from tests.domain.scenario import NOON, Scenario

HOUR = 3_600_000_000


def given_an_entry(**fields):
    scene, change = Scenario(user="ada"), Change("-", "notes", form=entries.FORM, **fields)
    scene.given(lambda batch, access: records.commit(batch, access, records.plan_remember(batch, access, change)))
    return scene


def test_an_entry_is_deleted_once():
    scene = given_an_entry()
    assert scene.when(entries.delete, "notes", None, None) == [RecordForgotten("internal")]
    assert scene.when(entries.delete, "notes", None, None) == []


def test_a_delete_cannot_take_a_value_that_was_put_since_it_was_read():
    with pytest.raises(Conflict, match="version 1, not 0"):
        given_an_entry().when(entries.delete, "notes", 0, None)


def test_a_session_has_paths_of_its_own():
    assert given_an_entry().when(entries.delete, "notes", None, "chat") == []


def test_a_renewal_starts_the_same_lifetime_again():
    scene = given_an_entry(ttl=2 * HOUR)
    scene.now += HOUR
    renewed = RecordWritten("internal", valid_from=NOON, expires_at=NOON + 3 * HOUR, form=entries.FORM)
    assert scene.when(entries.renew, ["notes"]) == [renewed]


@pytest.mark.parametrize("ttl", [None, HOUR])
def test_an_entry_that_has_expired_or_never_will_is_not_renewed(ttl):
    scene = given_an_entry(ttl=ttl)
    scene.now += HOUR
    assert scene.when(entries.renew, ["notes"]) == []
