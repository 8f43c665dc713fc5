import shutil
import threading
from base64 import b64decode
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from hashlib import sha256

import pytest
from cryptography.hazmat.primitives import serialization
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey, Ed25519PublicKey

import mnemolog
from mnemolog.domain.governance import epochs
from mnemolog.infrastructure.keys import Keys, public_of
from mnemolog.operations.seals.notes import Seal
from mnemolog.operations.seals.proofs import InclusionProof, Proof


def new_pem():
    form = (serialization.Encoding.PEM, serialization.PrivateFormat.PKCS8, serialization.NoEncryption())
    return Ed25519PrivateKey.generate().private_bytes(*form)


def with_keys(store, keys):
    return mnemolog.Store(store.engine._replace(keys=keys))


def said(verdict):
    return " ".join(problem.text for problem in verdict.problems)


def test_a_seal_is_a_signed_note_that_other_code_can_check(store, mem):
    mem.remember("tea")
    seal, key = store.seal(), b64decode(store.public_key())
    body, _, line = seal.text.partition("\n\n")
    dash, name, signature = line.split()
    assert body.split("\n") == [name, str(store.status().position - 1), seal.root]
    assert (dash, name) == ("\u2014", f"mnemolog/{store.status().log_id}/0")
    assert b64decode(signature)[:4] == sha256(name.encode() + b"\n\x01" + key).digest()[:4]
    Ed25519PublicKey.from_public_bytes(key).verify(b64decode(signature)[4:], f"{body}\n".encode())


def test_a_seal_survives_as_text(store):
    seal = store.seal()
    assert Seal.from_text(str(seal)) == seal
    for text in ("\ufeff" + seal.text.replace("\n", " \r\n"), seal.text.encode(), seal.text + "— witness AAAAAAAA\n"):
        assert store.verify(against=text).sealed == seal.size
    for wrong in ("", "seal.txt", seal.text[:-30] + "!", seal.text.partition("—")[0], 7, replace(seal, size=1)):
        with pytest.raises(mnemolog.Invalid, match="seal"):
            store.verify(against=wrong)


def test_sealing_an_unchanged_log_appends_nothing(store, mem):
    first, end = store.seal(), store.status().position
    assert (store.seal(), store.status().position) == (first, end)
    mem.remember("tea")
    second = store.seal(idempotency_key="k")
    mem.remember("milk")
    assert store.seal(idempotency_key="k") == second
    assert store.seals() == [first, second]


def test_a_seal_reads_only_what_is_new(store, mem, monkeypatch):
    mem.session("s").extend([{"role": "user", "content": "hi"}] * 50)
    first, log, starts = store.seal(), store.engine.log, []
    mem.remember("tea")
    between = log.between

    def watched(after, *rest):
        if threading.current_thread() is threading.main_thread():  # a node's follower reads too
            starts.append(after)
        return between(after, *rest)

    monkeypatch.setattr(log, "between", watched)
    second = store.seal()
    assert min(starts) == first.size
    assert store.verify(against=second).ok


def test_sealers_rotations_and_writers_can_race(store, mem):
    key = store.public_key()
    calls = [store.seal, lambda: mem.remember("tea"), store.seal, store.rotate_key] * 6
    with ThreadPoolExecutor(6) as pool:
        for future in [pool.submit(call) for call in calls]:
            future.result()
    assert store.verify(against=store.seal(), key=key).ok
    assert all(store.prove_consistency(seal).verify(key) for seal in store.seals())


@pytest.mark.parametrize("selector", [{"user": "ada"}, {"everything": True}])
def test_an_earlier_seal_verifies_after_an_erasure(store, mem, selector):
    mem.remember("tea")
    mem.artifacts.put("a.txt", "text")
    seal = store.seal()
    receipt = store.erase(tenant="acme", **selector)
    verdict = store.verify(against=seal)
    assert verdict.ok and verdict.erased >= 2 and receipt.id in " ".join(verdict.caveats)
    assert store.verify(against=store.seal(), key=store.public_key()).caveats == ()


def test_a_seal_cannot_vouch_for_itself_with_a_foreign_key(store, mem, tmp_path):
    own = store.seal()
    foreign = with_keys(store, Keys(tmp_path / "other")).seal()
    assert "not signed by a key of this store" in said(store.verify(against=foreign))
    assert not store.verify(against=foreign, key=store.public_keys()[0]).ok
    assert store.verify(against=own).ok
    assert "the given key" in said(store.verify(against=own, key=public_of(new_pem())))


def test_another_logs_seal_is_said_to_be_so(store, tmp_path):
    with mnemolog.open(tmp_path / "other", embedder=None) as other:
        assert "is for the log" in said(store.verify(against=other.seal()))


def test_old_seals_and_receipts_verify_after_a_rotation(store, mem):
    mem.remember("tea")
    receipt, old, before = store.erase(tenant="acme", user="ada"), store.public_key(), store.seal()
    new = store.rotate_key(idempotency_key="k")
    assert store.rotate_key(idempotency_key="k") == new == store.public_key()
    after = store.seal()
    assert store.public_keys() == [old, new] and after.verify(new) and not after.verify(old)
    assert receipt.verify() and receipt.key == old
    assert store.verify(against=before).ok and store.verify(against=after, key=old).ok
    assert not store.verify(against=before, key=new).ok
    assert [public_of(file.read_bytes()) for file in (store.path / "keys").iterdir()] == [new]


def test_a_rotation_that_stopped_after_its_commit_is_finished_by_the_next_seal(store, monkeypatch):
    old, pem = store.public_key(), new_pem()
    with monkeypatch.context() as patch, pytest.raises(ZeroDivisionError):
        patch.setattr(Keys, "promote", lambda *arguments: 1 / 0)
        store.rotate_key(pem)
    assert store.verify(against=store.seal(), key=old).ok
    assert public_of((store.path / "keys/signing.pem").read_bytes()) == public_of(pem)


def test_a_lost_key_is_replaced_and_said_to_be(store):
    before, old = store.seal(), store.public_key()
    shutil.rmtree(store.path / "keys")
    assert store.verify(against=before).ok
    after = store.seal()
    assert "without the old key's signature" in " ".join(store.verify(against=after).caveats)
    assert not store.verify(against=after, key=old).ok


def test_a_supplied_key_signs_and_is_never_written(store, tmp_path):
    first, second, folder = new_pem(), new_pem(), tmp_path / "unused"
    node, stale = with_keys(store, Keys(folder, first)), with_keys(store, Keys(folder, first.decode()))
    assert node.seal().verify(public_of(first))
    for pem, error in [(None, mnemolog.Invalid), (b"junk", mnemolog.Invalid), (first, mnemolog.Conflict)]:
        with pytest.raises(error):
            node.rotate_key(pem)
    node.rotate_key(second)
    assert node.verify(against=node.seal(), key=public_of(first)).ok and not folder.exists()
    with pytest.raises(mnemolog.Conflict, match="supplied"):
        stale.seal()


def test_a_failure_against_a_lost_tail_mentions_the_restore(path, tmp_path):
    with mnemolog.open(path, embedder=None) as store:
        kept = store.seal()
    shutil.copytree(path, tmp_path / "backup")
    with mnemolog.open(path, embedder=None) as store:
        store.memory().remember("tea")
        lost = store.seal()
    with mnemolog.open(tmp_path / "backup", embedder=None) as store:
        store.engine.log.write(lambda batch: epochs.begin(batch, "nothing"))
        assert "restored from a backup" in said(store.verify(against=lost))
        store.memory(user="ada").remember("milk")
        assert "restored from a backup" in said(store.verify(against=lost))
        assert store.verify(against=kept).ok and store.seal().epoch == 1
        with pytest.raises(mnemolog.Corrupt):
            store.prove_consistency(lost)


def test_proofs_verify_with_only_a_public_key(store, mem):
    record, first, key = mem.remember("tea"), store.seal(), store.public_key()
    last = mem.session("s").extend([{"role": "user", "content": "hi"}] * 1100)[-1]
    for proof in (store.prove_inclusion(record, first), store.prove_inclusion(last), store.prove_consistency(first)):
        assert Proof.from_json(proof.to_json()).verify(key) and not proof.verify(public_of(new_pem()))
    proof = store.prove_inclusion(2)
    assert not InclusionProof(proof.seal, proof.hashes, proof.keys, 3, proof.envelope).verify(key)
    with pytest.raises(mnemolog.Invalid, match="after this seal"):
        store.prove_inclusion(last.id, first)
    with pytest.raises(mnemolog.NotFound):
        store.prove_inclusion(0)
