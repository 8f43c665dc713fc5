import os

import pytest

import mnemolog
from mnemolog.formats.documents import import_documents
from tests.cli.conftest import cli  # noqa: F401

NOTE = "# Café\n\nOpen “daily”.\n"


@pytest.fixture
def folder(tmp_path):
    (tmp_path / "kb" / "sub").mkdir(parents=True)
    (tmp_path / "kb" / "a.md").write_text(NOTE, "utf-8")
    (tmp_path / "kb" / "sub" / "b.TXT").write_text("Trams are yellow.")
    return tmp_path / "kb"


def names(mem):
    return [document.name for document in mem.documents.list()]


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "utf-16-be", "utf-32", "cp1252"])
@pytest.mark.parametrize("newline", ["\r\n", "\r"])
def test_a_file_saved_another_way_is_the_same_document(mem, folder, encoding, newline):
    import_documents(mem, folder / "a.md")
    (folder / "a.md").write_text(NOTE, encoding, newline=newline)
    (change,) = import_documents(mem, folder / "a.md").documents
    assert (change.name, change.written, change.unchanged) == ("a.md", 0, 1)


def test_what_is_no_document_is_skipped_and_reported(mem, folder):
    (folder / ".git").mkdir()
    for name in (".git/x.md", ".draft.md", "../outside.md", "code.py"):
        (folder / name).write_text("private")
    (folder / "image.txt").write_bytes(bytes(range(256)) * 4)
    for link, target in [("out.md", "../outside.md"), ("in.md", "a.md"), ("loop", "."), ("dot.md", ".draft.md")]:
        (folder / link).symlink_to(target)
    os.mkfifo(folder / "pipe.md")
    done = import_documents(mem, folder)
    assert {one.path: one.reason for one in done.skipped} == {
        ".git": "hidden", ".draft.md": "hidden", "image.txt": "binary", "out.md": "a link out of the folder",
        "code.py": "not Markdown or text", "pipe.md": "not Markdown or text", "loop": "a link to no visible file",
        "dot.md": "a link to no visible file",
    }  # fmt: skip
    assert (names(mem), done.failed, mem.search("private")) == (["kb/a.md", "kb/in.md", "kb/sub/b.TXT"], [], [])


def test_only_prune_removes_and_only_what_has_gone_from_this_folder(store, mem, folder):
    store.memory(tenant="acme", project="support").documents.put("kb/shared.md", "the project's")
    mem.documents.put("kb2/c.md", "another folder's")
    import_documents(mem, folder)
    (folder / "sub" / "b.TXT").unlink()
    (folder / "a.md").write_bytes("Привет, друзья".encode("cp1251"))
    assert import_documents(mem, folder).removed == []
    done = import_documents(mem, folder, prune=True)
    assert [change.name for change in done.removed] == ["kb/sub/b.TXT"]
    assert [one.path for one in done.failed] == ["a.md"] and "--encoding" in done.failed[0].reason
    assert names(mem) == ["kb/a.md", "kb/shared.md", "kb2/c.md"]
    import_documents(mem, folder, encoding="cp1251")
    assert len(mem.search("друзья")) == 1


def test_a_wrong_path_is_an_error_and_prunes_nothing(mem, folder, tmp_path):
    import_documents(mem, folder)
    (tmp_path / "empty").mkdir()
    (tmp_path / "a.pdf").write_bytes(b"%PDF\0\1\2\3" * 9)
    for path, options, cause in [
        ("none.md", {}, "does not exist"), ("none/kb", {"prune": True}, "not a folder"), ("empty", {}, "holds no"),
        ("a.pdf", {}, "binary data.*Markdown"), ("kb", {"classification": "top"}, "classification"),
    ]:  # fmt: skip
        with pytest.raises(mnemolog.Error, match=cause):
            import_documents(mem, tmp_path / path, **options)
    assert len(names(mem)) == 2


def test_the_command_line_imports_lists_finds_shows_and_removes(cli, folder):  # noqa: F811
    assert "2 documents: 2 chunks written" in cli.ok("import", folder).out
    assert "0 chunks written, 2 unchanged" in cli.ok("documents", "import", folder).out
    assert "kb/sub/b.TXT" in cli.ok("documents", "list").out
    assert "document 'kb/a.md'" in cli.ok("search", "cafe", "--kind", "document").out
    assert "Lines 3-3" in cli.ok("documents", "show", "kb/a.md").out
    assert cli.json("documents", "remove", "kb/a.md")["retracted"] == 1
    (folder / "bad.md").write_bytes("Привет, друзья".encode("cp1251"))
    result = cli("documents", "import", folder)
    assert result.code == 1 and "bad.md was not imported" in result.err and "1 chunk written" in result.out


def test_import_tells_prose_from_messages_in_a_text_file(cli, tmp_path):  # noqa: F811
    def imported(text):
        (tmp_path / "file.txt").write_text(text)
        return cli("import", tmp_path / "file.txt", "--user", "ada")

    assert "1 document" in imported("Dear Ada, hello.\n\nYours, Ben\n").out
    assert "1 message" in imported('{"session": "s", "role": "user", "content": "hi"}\n').out
    assert "1 message" in imported("session,role,content\ns2,user,hello\n").out
    assert "file.txt is empty" in imported("").err
    assert imported('{"session": "s", "role": ').code == 1


def readme_in(folder, text):
    folder.mkdir(parents=True, exist_ok=True)
    (folder / "README.md").write_text(f"# About\n\n{text}\n\n# Licence\n\nMIT.\n")
    return folder / "README.md"


@pytest.mark.parametrize("whole_folder", [False, True])
def test_another_file_of_the_same_name_does_not_replace_a_document_unasked(mem, tmp_path, whole_folder):
    billing, shipping = (readme_in(tmp_path / topic / "docs", f"All on {topic}.") for topic in ("billing", "shipping"))
    billing, shipping = (billing.parent, shipping.parent) if whole_folder else (billing, shipping)
    import_documents(mem, billing)
    with pytest.raises(mnemolog.Conflict, match="name="):
        import_documents(mem, shipping)
    assert mem.search("billing") and not mem.search("shipping")
    import_documents(mem, shipping, name=shipping.name)
    assert mem.search("shipping") and not mem.search("billing")


def test_a_file_that_was_moved_or_rewritten_is_still_the_same_document(mem, tmp_path):
    import_documents(mem, readme_in(tmp_path / "old", "All on billing."))
    assert import_documents(mem, readme_in(tmp_path / "new", "All on billing.")).documents[0].unchanged == 2
    (tmp_path / "new" / "README.md").write_text("Nothing is as it was.")
    assert import_documents(mem, tmp_path / "new" / "README.md").documents[0].retracted == 2
