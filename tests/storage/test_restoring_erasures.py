"""A restore repeats an erasure as it was asked for: within its project, for its name, and after its hold."""

import pytest

import mnemolog

ACME = {"tenant": "acme"}


def test_an_erasure_of_one_project_is_repeated_in_that_project_alone(store, opened, tmp_path):
    for project in "ab":
        store.memory(**ACME, project=project, user="ada").remember(f"Note in {project}", scope="project")
    store.backup(tmp_path / "backup")
    receipt = store.erase(**ACME, project="a", user="ada")
    mnemolog.restore(tmp_path / "backup", tmp_path / "new", receipts=[receipt])
    new = opened(tmp_path / "new")
    assert [new.memory(**ACME, project=project).count() for project in "ab"] == [0, 1]


@pytest.mark.parametrize("backup_after", [0, 2])
def test_an_erasure_that_waited_for_a_hold_is_completed_and_proved(store, people, opened, tmp_path, backup_after):
    history = [
        lambda: store.hold(**ACME, user="ada", reason="case 4"),
        lambda: store.erase(**ACME, user="ada", reason="r1"),
        lambda: store.release(store.holds()[0]),
    ]
    for done, act in enumerate(history):
        if done == backup_after:
            store.backup(tmp_path / "backup")
        act()
    mnemolog.restore(tmp_path / "backup", tmp_path / "new", receipts=[store])
    new = opened(tmp_path / "new")
    assert [receipt.id for receipt in new.erasures()] == [receipt.id for receipt in store.erasures()]
    assert new.audit.erased("r1", user="ada", **ACME).summary["ok"] and not new.find("zanzibar", **ACME)


def test_the_proof_fails_while_a_replaced_copy_has_their_blobs_in_the_same_place(tmp_path):
    options = {"embedder": None, "blobs": tmp_path / "blobs"}
    with mnemolog.open(tmp_path / "old", **options) as old:
        old.memory(user="ada").artifacts.put("scan.bin", b"\xff scan")
        old.backup(tmp_path / "backup")
        mnemolog.restore(tmp_path / "backup", tmp_path / "new", receipts=[old])
    with mnemolog.open(tmp_path / "new", **options) as new:
        new.erase(user="ada", reason="r1")
        assert not new.audit.erased("r1").summary["ok"]
        new.tidy(other_copies=True)
        assert new.audit.erased("r1").summary["ok"]
