from datetime import timedelta

import pytest

import mnemolog
from mnemolog.operations.governance.policy import Policy, RetentionRule

DAY = timedelta(days=1)


def test_a_change_keeps_what_it_does_not_name_and_stays_in_its_tenant(store, mem):
    untouched = Policy(False, "allow", (), None, None)
    assert store.policy(tenant="acme") == untouched
    store.set_policy(tenant="acme", secrets="refuse", retention=[{"kind": "message", "keep": DAY}], floor=DAY)
    mem.remember("tea")
    store.hold(tenant="acme", user="ada", reason="case 4")
    changed = store.set_policy(tenant="acme", promotion_needs_approval=True, floor=None)
    assert changed == mem.policy() == Policy(True, "refuse", (RetentionRule(DAY, "message"),), None, None)
    assert store.policy(tenant="acme-corp") == untouched


@pytest.mark.parametrize(
    "change",
    [{}, {"secrets": "hide"}, {"promotion_needs_approval": "no"}, {"floor": 30}, {"ceiling": -DAY}, {"floor": 10 * DAY},
     {"ceiling": timedelta.max}, {"retention": None}, {"retention": {"keep": DAY}}, {"retention": [{"kind": "run"}]},
     {"retention": [{"keep": DAY, "kinds": "run"}]}, {"retention": [{"keep": DAY, "kind": "step"}]},
     {"retention": [{"keep": DAY, "kind": "message", "scope": "user"}]}, {"retention": [{"keep": DAY}] * 2}],
)  # fmt: skip
def test_a_bad_change_changes_nothing(store, change):
    before = store.set_policy(ceiling=9 * DAY)
    with pytest.raises((mnemolog.Invalid, mnemolog.LimitExceeded)):
        store.set_policy(**change)
    assert store.policy() == before


def test_a_retried_change_does_not_undo_a_later_one(store):
    first = store.set_policy(secrets="redact", idempotency_key="k")
    store.set_policy(secrets="refuse")
    assert store.set_policy(secrets="redact", idempotency_key="k") == first
    assert store.policy().secrets == "refuse"


def test_a_token_needs_the_whole_tenant_and_for_retention_the_right_to_erase(store):
    narrow = store.authorize(store.grant(tenant="acme", user="ada", rights=["grant", "erase"]))
    wide = store.authorize(store.grant(tenant="acme", rights=["grant", "all_users"]))
    with pytest.raises(mnemolog.Denied):
        narrow.set_policy(secrets="refuse")
    with pytest.raises(mnemolog.Denied, match="erase"):
        wide.set_policy(ceiling=DAY)
    assert wide.set_policy(secrets="redact") == narrow.policy()
