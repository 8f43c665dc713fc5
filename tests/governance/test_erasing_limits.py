"""An erasure destroys no more than was asked, says who asked, and vouches only for the name that it had."""

import getpass

import pytest

from mnemolog import NotFound
from tests.governance.traces import assert_gone

ACME = {"tenant": "acme"}


def texts(handle):
    return sorted(record.text for record in handle.records())


@pytest.mark.parametrize("limit", ["argument", "handle", "token"])
def test_an_erasure_that_names_a_project_stays_within_it(store, limit):
    here, there = (store.memory(**ACME, project=project, user="ada") for project in ("a", "b"))
    for handle, mark in ((here, "qhere"), (there, "qthere")):
        handle.remember(f"{mark} own")
        handle.remember(f"{mark} shared", scope="project")
    store.memory(**ACME, project="b").remember("qthere about", subjects=["ada"])
    everyones = here.promote(here.remember("qglobal").id, scope="global")
    other_token = store.grant(**ACME, project="b", user="ada")
    if limit == "token":
        receipt = store.authorize(store.grant(**ACME, project="a", user="ada", rights=["erase"])).erase(user="ada")
    else:
        receipt = here.erase(user="ada") if limit == "handle" else store.erase(**ACME, project="a", user="ada")
    assert texts(store.authorize(other_token)) == ["qglobal", "qthere about", "qthere own", "qthere shared"]
    assert receipt.verify() and receipt.project_id and receipt.to_review == (everyones.id,)
    report = store.audit.erased(receipt.id, user="ada", **ACME)
    assert (report.summary["ok"], report.summary["name_known"], report.objects()[0]["project"]) == (False, True, "a")
    assert_gone(store, "qhere")
    store.erase(**ACME, user="ada")
    assert_gone(store, "qthere", "qglobal")


def test_their_name_goes_with_the_only_project_that_knows_them(store):
    store.memory(**ACME, project="a", user="qzelda").remember("tea")
    with pytest.raises(NotFound, match="project 'typo'"):
        store.erase(**ACME, project="typo", user="qzelda")
    store.erase(**ACME, project="a", user="qzelda", reason="r1")
    assert store.audit.erased("r1", user="qzelda", **ACME).summary["ok"]
    assert_gone(store, "qzelda")


def test_the_proof_fails_for_a_name_that_the_erasure_never_had(store, mem):
    mem.remember("tea")
    store.memory(**ACME, user="ben").remember("coffee")
    store.erase(**ACME, user="ada", reason="r1")
    store.erase(**ACME, user="ben", reason="r2")
    verdicts = {name: store.audit.erased("r1", user=name, **ACME).summary["ok"] for name in ("ada", "Ada", "ben")}
    assert verdicts == {"ada": True, "Ada": False, "ben": False}


def test_the_same_request_again_gives_its_receipt_and_no_other_does(store, mem):
    mem.remember("tea")
    receipt = store.erase(**ACME, user="ada", reason="r1")
    assert store.erase(**ACME, user="ada", reason="r1") == receipt
    for other in ({"user": "adam", "reason": "r1"}, {"user": "ada", "reason": "r2"}):
        with pytest.raises(NotFound):
            store.erase(**ACME, **other)


def test_every_erasure_says_who_asked_for_it(store):
    token = store.grant(**ACME, rights=["erase", "all_users"])
    for user in "abc":
        store.memory(**ACME, user=user).remember("tea")
    named = store.erase(**ACME, user="a", reason="r1", actor="grace")
    store.erase(**ACME, user="b", reason="r1")
    store.authorize(token).erase(user="c", reason="r1")
    actors = [row["erased_by"] for row in store.audit.erased("r1", **ACME).objects()]
    assert actors == ["grace", f"login:{getpass.getuser()}", f"grant:{store.grants(**ACME)[0].id}"]
    assert named.actor_id and named.verify()
