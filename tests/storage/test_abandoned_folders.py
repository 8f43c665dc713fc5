import pytest

from mnemolog.infrastructure import staging


@pytest.mark.parametrize(("files", "goes"), [([], True), (["lock"], True), (["lock", "notes.txt"], False)])
def test_an_unmarked_folder_beside_a_target_goes_only_if_it_holds_nothing_but_the_lock(tmp_path, files, goes):
    (left := tmp_path / ".monday.partial").mkdir()
    for name in files:
        (left / name).touch()
    assert staging.drop_if_abandoned(tmp_path / "monday") == goes
    assert left.exists() != goes
