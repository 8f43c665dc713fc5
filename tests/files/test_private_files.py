import os
import re
import shutil
import stat
import sys
from pathlib import Path

import pytest

import mnemolog
from mnemolog.cli import main
from mnemolog.infrastructure import private_files
from mnemolog.projections.audit import segments
from tests.files.outputs import make_every_output

pytestmark = pytest.mark.skipif(sys.platform == "win32", reason="Windows has no modes")
ROOT = Path(__file__).parents[2]
FIRST_RELEASE = ROOT / "tests/releases/stores/format-1/store"


@pytest.fixture(autouse=True)
def widest_umask():
    before = os.umask(0)
    yield
    os.umask(before)


def mode(path):
    return stat.S_IMODE(path.stat().st_mode)


def exposed(root):
    return {path.relative_to(root).as_posix() for path in root.rglob("*") if private_files.is_exposed(path)}


def test_everything_written_is_private_from_the_start_and_the_users_folder_is_left_alone(tmp_path, monkeypatch):
    (tmp_path / "store").mkdir()
    for name in ("log.jsonl", "run.jsonl", "plan.txt"):
        (tmp_path / name).write_text("an earlier export, which all can read")
    monkeypatch.setattr(segments, "SEGMENT_EVENTS", 5)
    monkeypatch.setattr(Path, "chmod", lambda *_: pytest.fail("a file was made private only afterwards"))
    seen = set()

    def look():
        seen.update(path.suffix for path in tmp_path.rglob("*"))
        assert exposed(tmp_path) <= {"store", "log.jsonl", "run.jsonl", "plan.txt"}

    make_every_output(tmp_path, look)
    assert {".sqlite-wal", ".sqlite-shm", ".partial", ".parquet", ".lock", ".pem"} <= seen
    assert exposed(tmp_path) == {"store"} and mode(tmp_path / "store") == 0o777
    assert {mode(path) for path in tmp_path.rglob("*") if path.is_file()} == {0o600}


def test_opening_a_first_release_store_tightens_its_files_and_nothing_else(tmp_path):
    folder = shutil.copytree(FIRST_RELEASE, tmp_path / "store")
    (folder / "notes.txt").write_text("the user's own")
    for path in (folder, *folder.rglob("*")):
        path.chmod(0o755 if path.is_dir() else 0o644)
    with mnemolog.open(folder, embedder=None):
        assert exposed(tmp_path) == {"store", "store/notes.txt"}


def test_an_export_that_fails_leaves_the_earlier_file_and_no_other(tmp_path):
    (target := tmp_path / "export").write_text("earlier")
    with pytest.raises(OSError, match="full"), private_files.replacing(target) as file:
        file.write(b"half")
        raise OSError("the disk is full")
    assert [(path.name, path.read_text()) for path in tmp_path.iterdir()] == [("export", "earlier")]


def test_an_output_never_replaces_a_link_or_a_pipe(tmp_path):
    with mnemolog.open(tmp_path / "store", embedder=None) as store:
        store.memory().artifacts.put("a", "content")
    (tmp_path / "theirs").write_text("theirs")
    (tmp_path / "link").symlink_to("theirs")
    os.mkfifo(tmp_path / "pipe")
    for name in ("link", "pipe"):
        command = ["artifacts", "get", "a", "--force", "--store", str(tmp_path / "store"), "--embedder", "none"]
        assert main([*command, "--output", str(tmp_path / name)]) == 1
    assert (tmp_path / "link").read_text() == "theirs" and (tmp_path / "pipe").is_fifo()
    assert exposed(tmp_path) == {"theirs", "link", "pipe"}


def test_no_module_makes_a_file_in_its_own_way():
    makers = re.compile(
        r"""\.(write_text|write_bytes|mkdir)\(|(?<!private_files)\.touch\(|open\([^)]*["'][wax][bt+]*["']"""
        r"|O_CREAT|makedirs|mkstemp|shutil\.copy(2|file|tree)?\("
    )
    allowed = {
        "infrastructure/private_files.py",
        "infrastructure/embedders.py",  # the cache of a public model
        "infrastructure/node_folder.py",  # rewrites a number in a file that it has made privately
        "infrastructure/private_extensions.py",  # copies a library
    }
    layers = ("domain", "infrastructure", "mnemolog", "projections", "replay")
    sources = {path.resolve() for layer in layers for path in (ROOT / layer).rglob("*.py")}
    found = {path.relative_to(ROOT).as_posix() for path in sources if makers.search(path.read_text("utf-8"))}
    assert found == allowed
