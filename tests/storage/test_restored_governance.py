"""No way of going back to an older copy of a log undoes an erasure, a revocation, a hold or a policy."""

import shutil
from datetime import timedelta

import pytest
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey
from cryptography.hazmat.primitives.serialization import Encoding, NoEncryption, PrivateFormat
from msgspec.structs import replace

import mnemolog
from mnemolog import GovernanceReceipt, export_log, import_log, restore
from mnemolog.infrastructure.keys import Keys

ADMIN = ["read", "write", "all_users", "grant", "audit", "erase"]


@pytest.fixture
def live(tmp_path, clock):
    """A store in a folder whatever the backend, with a token that will be stolen and one that stays good."""
    with mnemolog.open(tmp_path / "live", embedder=None, clock=clock) as store:
        for user, word in (("ada", "zanzibar"), ("ben", "timbuktu")):
            store.memory(user=user).remember(f"Lives in {word}")
        store.stolen, store.good = (store.grant(user="ben", reason=reason) for reason in ("stolen", "good"))
        yield store


@pytest.fixture
def backup(live, tmp_path):
    live.backup(tmp_path / "backup")
    return tmp_path / "backup"


@pytest.fixture
def target(tmp_path):
    return tmp_path / "out" / "new"


def works(store, token):
    try:
        return bool(store.authorize(token).records())
    except mnemolog.Denied:
        return False


def new_pem():
    return Ed25519PrivateKey.generate().private_bytes(Encoding.PEM, PrivateFormat.PKCS8, NoEncryption())


def test_revocations_and_holds_give_receipts_that_can_be_fetched_again(store):
    store.memory(tenant="acme", user="ada").remember("x")
    store.set_policy(tenant="other", secrets="refuse")
    admin = store.authorize(store.grant(tenant="acme", rights=ADMIN))
    token, hold = admin.grant(user="ada"), admin.hold(user="ada", reason="case 4")
    given = [hold.receipt, admin.release(hold), admin.revoke(token, reason="lost")]
    assert [receipt.change for receipt in given] == ["hold", "release", "revocation"]
    assert all(GovernanceReceipt.from_json(receipt.to_json()).verify(store.public_key()) for receipt in given)
    assert admin.governance_receipts() == given and admin.revoke(token) == given[2]
    assert admin.holds()[0].receipt == given[0]
    assert store.governance_receipts()[1:] == given
    with pytest.raises(mnemolog.Denied):
        store.authorize(store.grant(tenant="acme", user="ada", rights=["audit"])).governance_receipts()


def test_a_damaged_key_does_not_stop_a_revocation(live):
    live.public_key()
    (live.path / "keys" / "signing.pem").write_text("damaged")
    assert live.revoke(live.stolen).signature is None and not works(live, live.stolen)


def test_a_restore_that_is_told_nothing_is_refused(live, backup, target, tmp_path):
    (tmp_path / "empty").mkdir()
    (tmp_path / "none.json").write_text("[]")
    for told in ({}, {"receipts": []}, {"receipts": tmp_path / "empty"}, {"receipts": tmp_path / "none.json"}):
        with pytest.raises(mnemolog.Invalid):
            restore(backup, target, **told)
    with pytest.raises(mnemolog.Invalid):
        restore(backup, target, without_receipts="no")
    assert not target.exists()


def test_a_restore_without_receipts_suspends_every_token_and_is_on_record(live, backup, target, opened):
    done = restore(backup, target, without_receipts=True)
    copy = opened(target)
    assert done.suspended == tuple(grant.id for grant in live.grants()) and "is back" in done.warnings[0]
    assert not works(copy, live.stolen) and not works(copy, live.good)
    assert any("without receipts" in caveat for caveat in copy.verify().caveats)


@pytest.mark.parametrize("way", ["restore", "import"])
@pytest.mark.parametrize("told", ["store", "receipts"])
def test_all_governance_since_is_applied_again(live, tmp_path, target, opened, files_with, way, told):
    old = live.hold(user="ada", reason="case 3")
    live.set_policy(retention=[{"keep": timedelta(days=1)}])
    live.backup(tmp_path / "copy") if way == "restore" else export_log(live, tmp_path / "copy")
    live.set_policy(secrets="refuse", retention=[], actor="dpo")
    live.revoke(live.stolen)
    live.hold(user="ben", reason="case 4")
    live.release(old)
    live.erase(user="ada")
    receipts = live if told == "store" else [*reversed(live.governance_receipts()), *live.erasures()]
    (restore if way == "restore" else import_log)(tmp_path / "copy", target, receipts=receipts)
    assert not files_with(target, "zanzibar")
    copy = opened(target)
    assert copy.policy() == live.policy()
    assert [hold.reason for hold in copy.holds() if hold.active] == ["case 4"]
    assert copy.erase(user="ben").kept and copy.verify().ok
    assert (works(copy, live.stolen), works(copy, live.good)) == (False, told == "store")


def test_a_policy_from_before_the_backup_is_not_applied_over_a_newer_one(live, tmp_path, target, opened):
    live.set_policy(secrets="allow")
    live.set_policy(secrets="refuse")
    live.backup(tmp_path / "b")
    assert restore(tmp_path / "b", target, receipts=live.governance_receipts()[:1]).policies == ()
    assert opened(target).policy().secrets == "refuse"


def test_each_suspended_grant_is_reinstated_by_itself(live, tmp_path, target, opened):
    parent = live.grant(user="ben", rights=["read", "grant"], clearance="restricted")
    child = live.authorize(parent).grant()
    live.backup(tmp_path / "b")
    restore(tmp_path / "b", target, receipts=live.revoke(live.stolen))
    copy = opened(target)
    assert [grant.suspended for grant in copy.grants()] == [False, True, True, True]
    with pytest.raises(mnemolog.Conflict, match="revoked"):
        copy.reinstate(live.stolen)
    for weaker in (copy.grant(rights=ADMIN), copy.grant(user="ben", rights=["read", "grant"], clearance="restricted")):
        with pytest.raises(mnemolog.Denied):
            copy.authorize(weaker).reinstate(parent)
    copy.reinstate(parent, actor="admin", reason="checked")
    assert [works(copy, token) for token in (live.stolen, live.good, parent, child)] == [False, False, True, False]
    last = copy.audit.approvals().rows[-1]
    assert (last[3], last[5], last[7]) == ("reinstated", "admin", "checked")
    for token in (parent, child):
        copy.revoke(token)
    assert not works(copy, parent) and not copy.grants()[3].suspended


def test_a_store_that_is_older_than_the_backup_tells_nothing(live, tmp_path, target):
    export_log(live, tmp_path / "log.jsonl")
    import_log(tmp_path / "log.jsonl", tmp_path / "older")
    live.memory(user="ben").remember("newer")
    live.backup(tmp_path / "b")
    with pytest.raises(mnemolog.Invalid, match="older than the backup"):
        restore(tmp_path / "b", target, receipts=tmp_path / "older")


def test_a_store_that_a_receipt_shows_to_be_stale_vouches_for_no_token(live, backup, tmp_path, target):
    export_log(live, tmp_path / "log.jsonl")
    import_log(tmp_path / "log.jsonl", tmp_path / "stale")
    assert len(restore(backup, target, receipts=[tmp_path / "stale", live.erase(user="ada")]).suspended) == 2


def test_a_restored_copy_vouches_for_no_token(live, backup, tmp_path, target, opened):
    restore(backup, tmp_path / "blind", without_receipts=True)
    with pytest.raises(mnemolog.Invalid, match="never told"):
        restore(backup, target, receipts=tmp_path / "blind")
    restore(backup, tmp_path / "drill", receipts=live)
    live.revoke(live.stolen)
    assert restore(backup, target, receipts=tmp_path / "drill").epoch == 2
    assert not works(opened(target), live.stolen)


def test_a_suspension_outlasts_another_backup_and_restore(live, backup, tmp_path, target, opened):
    restore(backup, tmp_path / "first", without_receipts=True)
    first = opened(tmp_path / "first")
    first.reinstate(live.good)
    first.backup(tmp_path / "b")
    assert restore(tmp_path / "b", target, receipts=first).suspended == ()
    assert [works(opened(target), token) for token in (live.stolen, live.good)] == [False, True]


def test_a_damaged_store_gives_what_it_can_and_is_not_enough(live, backup, target, files_with):
    live.erase(user="ada")
    for number in range(12):  # so that the damaged page holds nothing else
        live.memory(user="cy").remember(("qdamaged " if number == 6 else "filler ") * 900 + str(number))
    live.close()
    log = live.path / "log.sqlite"
    log.write_bytes(log.read_bytes().replace(b"qdamaged", b"qdamagex"))
    with pytest.raises(mnemolog.Invalid, match="damaged"):
        restore(backup, target, receipts=live.path)
    assert len(restore(backup, target, receipts=live.path, without_receipts=True).suspended) == 2
    assert not files_with(target, "zanzibar")


def test_a_forged_release_is_refused(live, tmp_path, target):
    hold, other = (live.hold(user=user, reason="case 4") for user in ("ada", "ben"))
    thief = Keys(tmp_path / "thief", (live.path / "keys" / "signing.pem").read_bytes())
    live.rotate_key()
    live.backup(tmp_path / "b")
    altered = replace(live.release(other), id=hold.id)
    forged = [replace(altered, key=None, signature=None), altered]
    for keys in (thief, Keys(tmp_path / "stranger")):
        key, signature = keys.sign(altered.signed_bytes())
        forged.append(replace(altered, key=key, signature=signature))
    for receipt, cause in zip(forged, ("unsigned", "bad signature", "doesn't know", "doesn't know"), strict=True):
        with pytest.raises(mnemolog.Invalid, match=cause):
            restore(tmp_path / "b", target, receipts=receipt)
    assert restore(tmp_path / "b", target, receipts=hold).holds == ()  # the retired key's own receipt changes nothing


def test_an_import_asks_the_store_that_was_exported_or_must_be_told(live, tmp_path, target, opened, files_with):
    export_log(live, tmp_path / "log.jsonl")
    live.erase(user="ada")
    live.revoke(live.stolen)
    assert len(import_log(tmp_path / "log.jsonl", target).erasures) == 1 and not files_with(target, "zanzibar")
    assert [works(opened(target), token) for token in (live.stolen, live.good)] == [False, True]
    live.close()
    shutil.rmtree(live.path)
    with pytest.raises(mnemolog.Invalid, match="without_receipts"):
        import_log(tmp_path / "log.jsonl", tmp_path / "blind")
    assert len(import_log(tmp_path / "log.jsonl", tmp_path / "blind", without_receipts=True).suspended) == 2


@pytest.mark.parametrize("told", ["store", "receipts"])
def test_a_backup_has_no_private_key_and_its_store_signs_with_a_new_one(live, tmp_path, opened, files_with, told):
    seal, old = live.seal(), live.public_key()
    assert not live.backup(tmp_path / "out" / "b").holds_key
    export_log(live, tmp_path / "out" / "log.jsonl")
    assert not files_with(tmp_path / "out", "PRIVATE KEY")
    receipt = live.erase(user="ada")
    done = restore(tmp_path / "out" / "b", tmp_path / "new", receipts=live if told == "store" else receipt)
    copy = opened(tmp_path / "new")
    assert copy.public_keys() == [old, done.key] and done.erasures[0].verify(done.key)
    assert copy.verify(against=seal).ok and copy.verify(against=seal, key=old).ok
    assert copy.erase(user="ben").verify(done.key) and copy.verify(against=copy.seal(), key=done.key).ok
    assert copy.verify(against=copy.seal(), key=old).ok == (told == "store")
    assert any("new key" in warning for warning in done.warnings) == (told == "receipts")


def test_a_key_that_was_rotated_away_does_not_come_back(live, tmp_path, target, opened, files_with):
    old, pem = live.public_key(), (live.path / "keys" / "signing.pem").read_text()
    live.backup(tmp_path / "b", include_key=True)
    rotated = live.rotate_key(next_pem := new_pem())
    with pytest.raises(mnemolog.Invalid, match="retired"):
        restore(tmp_path / "b", target, receipts=live, signing_key=pem)
    assert restore(tmp_path / "b", tmp_path / "supplied", receipts=live, signing_key=next_pem).key == rotated
    done = restore(tmp_path / "b", target, receipts=live)
    copy = opened(target)
    assert copy.public_keys() == [old, rotated, done.key] and copy.verify(against=copy.seal(), key=old).ok
    assert not files_with(target, pem)


def test_the_commands_save_receipts_that_a_restore_reads(live, backup, cli, tmp_path, target, opened):
    (folder := tmp_path / "receipts").mkdir()
    on_live = ("--store", live.path)
    cli.ok("revoke", live.stolen, "--receipt", folder / "1.json", *on_live)
    assert cli("revoke", live.good, "--receipt", folder / "1.json", *on_live).code == 1 and works(live, live.good)
    (folder / "2.json").write_text(cli.ok("hold", "--user", "ben", "--reason", "case 4", "--json", *on_live).out)
    live.erase(user="ada")
    assert "--without-receipts" in cli("restore", backup, "--store", target).err
    assert "suspended" in cli.ok("restore", backup, "--store", target, "--receipts", folder).err
    assert cli.json("reinstate", "--all", "--store", target) == {"reinstated": 1}
    copy = opened(target)
    assert [works(copy, token) for token in (live.stolen, live.good)] == [False, True] and copy.holds()[0].active
    (tmp_path / "all.json").write_text(cli.ok("receipts", "--json", *on_live).out)
    done = restore(backup, tmp_path / "again", receipts=tmp_path / "all.json")
    assert (len(done.erasures), len(done.revoked), len(done.holds)) == (1, 1, 1)


@pytest.mark.parametrize("told", ["store", "receipts"])
def test_governance_of_later_names_applies_or_is_reported(live, backup, target, opened, told):
    live.set_policy(tenant="new", secrets="refuse")
    live.erase(user="ben")
    for user in ("cy", "ben"):
        live.memory(user=user).remember("Came later")
    holds = [live.hold(tenant="new", everything=True, reason="case").id]
    holds += [live.hold(user=user, reason="case").id for user in ("cy", "ben")]
    restored = restore(backup, target, receipts=live if told == "store" else live.governance_receipts())
    if told == "receipts":
        assert restored.holds == restored.policies == ()
        assert all(f"Hold {hold} was not placed" in " ".join(restored.warnings) for hold in holds)
        assert "was not set again" in " ".join(restored.warnings)
        return
    assert set(restored.holds) == set(holds) and restored.warnings == ()
    copy = opened(target)
    assert copy.policy(tenant="new").secrets == "refuse" and len(copy.holds(tenant="new")) == 1
    for user in ("cy", "ben"):
        copy.memory(user=user).remember("Evidence")
        assert copy.erase(user=user).kept
        assert [record.text for record in copy.memory(user=user).records()] == ["Evidence"]
    assert copy.verify().ok


def test_a_restore_warns_of_items_that_are_due_and_a_hold_keeps_them(live, tmp_path, target, clock, files_with):
    live.memory(user="ada").remember("Likes quinces", key="k", ttl=timedelta(days=1))
    live.backup(tmp_path / "backup")
    live.memory(user="ada").remember("Likes quinces", key="k", ttl=timedelta.max)

    def later():
        return clock() + timedelta(days=2)

    [warning] = restore(tmp_path / "backup", target, receipts=live, clock=later).warnings
    assert "(1) will be destroyed" in warning
    with mnemolog.open(target, embedder=None, clock=later) as copy:
        assert len(copy.apply_retention(dry_run=True)[0].items) == 1
        copy.hold(everything=True, reason="restored")
        copy.memory(user="ada").records()
        copy.apply_retention()
    assert files_with(target, "quinces")


def test_a_restore_says_that_the_store_that_it_was_given_is_damaged(live, backup, target):
    live.close()
    (live.path / "log.sqlite").write_bytes(b"scribble" * 1000)
    with pytest.raises(mnemolog.Invalid, match="is damaged") as refusal:
        restore(backup, target, receipts=live.path)
    assert "Give the surviving store" not in str(refusal.value)
