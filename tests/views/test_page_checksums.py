"""Damage that leaves a file well formed. The fault tests try it at random; these are the cases worth naming."""

import apsw
import pytest

import mnemolog
from mnemolog.infrastructure import page_checksums
from mnemolog.infrastructure.node_folder import NodeFolder
from tests.faults import damage

pytestmark = pytest.mark.embedded
RESERVED_BYTES_AT = 20


def test_the_default_vfs_is_left_alone(path, filled):
    filled.close()
    assert page_checksums.vfs() not in (None, apsw.vfs_names()[0])
    reserved = [(path / name).read_bytes()[RESERVED_BYTES_AT] for name in ("log.sqlite", "derived/items.sqlite")]
    assert reserved == [8, 8]


@pytest.mark.parametrize("header", [8, 0], ids=["header intact", "header turns checking off"])
def test_a_changed_letter_heals(path, filled, reopen, answers, header):
    before, file = answers(filled), path / "derived/items.sqlite"
    filled.close()
    damage.misspell(file, b"lives in Lisbon")
    damage.overwrite(file, RESERVED_BYTES_AT, bytes([header]))
    assert answers(reopen()) == before


@pytest.mark.parametrize("view", ["items", "vectors"])
def test_a_search_heals_whichever_page_it_meets_and_spares_the_other_view(path, filled, reopen, view):
    def search(store):
        return [(hit.id, hit.score) for hit in store.memory(user="ada").search("Lisbon tram")]

    before, file = search(filled), path / f"derived/{view}.sqlite"
    filled.close()
    for page in range(1, file.stat().st_size // 4096, 2):
        damage.overwrite(file, page * 4096 + 4000, b"scribble")
        with reopen() as store:
            assert search(store) == before, page
            assert view == "vectors" or store.engine.derived.embedding.embedder.seen == ["Lisbon tram"]


def test_without_the_extension_a_store_is_refused_and_left_as_it_was(path, filled, monkeypatch):
    filled.close()
    before = (path / "log.sqlite").read_bytes()
    monkeypatch.setattr(page_checksums, "_load", lambda: False)
    with pytest.raises(mnemolog.Unavailable, match="cksumvfs"):
        mnemolog.open(path, embedder=None)
    assert (path / "log.sqlite").read_bytes() == before


def test_a_node_does_not_believe_a_changed_note_of_what_it_has_scrubbed(tmp_path):
    (tmp_path / "derived").mkdir()
    folder = NodeFolder(tmp_path)
    folder.note_scrubbed(42)
    assert folder.scrubbed() == 42
    damage.misspell(tmp_path / "derived/scrubbed", b"0042")
    assert folder.scrubbed() == 0


def test_a_wal_cut_short_is_noticed_before_a_write_fills_the_gap(path, filled, answers):
    before, wal = answers(filled), path / "derived/items.sqlite-wal"
    with wal.open("r+b") as file:
        file.truncate(wal.stat().st_size - 100)
    filled.engine.derived.items.file.follow_path()
    assert not wal.exists()
    assert answers(filled) == before


@pytest.mark.parametrize("is_closed", [False, True])
def test_a_changed_letter_in_the_wal_of_an_open_view_heals(path, filled, reopen, answers, is_closed):
    before = answers(filled)
    damage.misspell(path / "derived/items.sqlite-wal", b"lives in Lisbon")
    if is_closed:
        filled.close()
    assert answers(reopen()) == before


def test_the_torn_frame_of_a_killed_writer_costs_no_vector(path, filled, answers):
    before, embedder = answers(filled), filled.engine.derived.embedding.embedder
    with (path / "derived/vectors.sqlite-wal").open("ab") as file:
        file.write(b"half a frame")
    embedder.seen.clear()
    assert answers(filled) == before
    assert embedder.seen == ["Lisbon tram", "Ada lives"]
