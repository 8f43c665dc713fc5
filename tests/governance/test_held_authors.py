"""A hold on a person keeps the whole of a shared record that they wrote any version of."""

import pytest

from mnemolog import NotFound


def test_a_shared_record_that_a_held_user_revised_is_kept_whole(store):
    team = store.memory(tenant="acme", project="support")
    policy = team.remember("Refunds take a week", key="refunds")
    store.memory(tenant="acme", project="support", user="ben").revise(policy.id, "Refunds take a day")
    team.revise(policy.id, "Refunds take two days")
    before = team.history(policy.id)
    hold = store.hold(tenant="acme", user="ben", reason="case 4")

    receipt = store.erase(tenant="acme", items=[policy.id])
    assert team.history(policy.id) == before
    assert team.get(key="refunds").text == "Refunds take two days"
    assert (receipt.items, receipt.kept) == ((), {hold.id: (policy.id,)})

    store.release(hold.id)
    with pytest.raises(NotFound):
        team.get(key="refunds")
