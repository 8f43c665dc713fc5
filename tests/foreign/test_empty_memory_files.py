import pytest

import mnemolog
from mnemolog.formats.foreign.importing import import_memories

pytestmark = pytest.mark.embedded


@pytest.mark.parametrize("text", ["", " \n", "# Memory\n\n## People\n", "§\n§\n"])
def test_memory_files_with_no_entry_are_refused_unless_another_has_one(mem, tmp_path, text):
    folder = tmp_path / "workspace"
    folder.mkdir()
    (folder / "MEMORY.md").write_text(text, encoding="utf-8")
    for path in (folder, folder / "MEMORY.md"):
        with pytest.raises(mnemolog.Invalid, match="holds no entries"):
            import_memories(mem, path, "memory-md")
    (folder / "USER.md").write_text("- Likes tea\n", encoding="utf-8")
    assert import_memories(mem, folder).records == 1
