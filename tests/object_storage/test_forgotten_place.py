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
