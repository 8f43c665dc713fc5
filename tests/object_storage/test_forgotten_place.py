"""A store that is opened without its place for blobs never claims to have erased what lies there."""

import pytest

import mnemolog


@pytest.mark.parametrize("has_note", [True, False], ids=["with a note", "as the first release left it"])
def test_an_erasure_of_artifacts_waits_for_the_place(tmp_path, has_note):
    folder, place = tmp_path / "store", tmp_path / "place"

    def is_kept():
        return any(path.read_bytes() == b"CANARY" for path in place.rglob("*") if path.is_file())

    with mnemolog.open(folder, blobs=place, embedder=None) as store:
        store.memory(user="ada").artifacts.put("plan", "CANARY")
        store.memory(user="ben").remember("Has no artifact")
    if not has_note:
        (folder / "blobs.elsewhere").unlink()

    with mnemolog.open(folder, embedder=None) as store:
        assert "MNEMOLOG_BLOBS" in store.verify().problems[0].text
        with pytest.raises(mnemolog.Corrupt, match="MNEMOLOG_BLOBS"):
            store.backup(tmp_path / "backup")
        if has_note:  # a blob of its own must not make it forget the others
            store.memory(user="cy").artifacts.put("plan", "Local")
        assert store.erase(user="ben").verify()
        with pytest.raises(mnemolog.Unavailable, match=r"not finished.*MNEMOLOG_BLOBS"):
            store.erase(user="ada", reason="request")
        assert is_kept() and not store.audit.erased("request").summary["ok"]

    with mnemolog.open(folder, blobs=place, embedder=None) as store:
        assert not is_kept() and store.audit.erased("request").summary["ok"]


def test_another_place_finishes_no_erasure_but_the_same_one_does_after_a_move(tmp_path):
    def opened(place):
        return mnemolog.open(tmp_path / "store", embedder=None, blobs=tmp_path / place)

    with opened("right") as store:
        store.memory(user="ada").artifacts.put("scan.bin", b"\xff qcanary")
    with opened("wrong") as store:
        with pytest.raises(mnemolog.Unavailable, match="another place"):
            store.erase(user="ada", reason="r1")
        assert not store.audit.erased("r1").summary["ok"]
    (tmp_path / "right").rename(tmp_path / "moved")
    with opened("moved") as store:
        assert store.audit.erased("r1").summary["ok"]
    assert not [file for file in (tmp_path / "moved").rglob("*") if file.is_file() and b"qcanary" in file.read_bytes()]
