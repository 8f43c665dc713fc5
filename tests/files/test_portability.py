"""Windows and macOS, simulated on Linux by the rules in which they differ from it."""

import errno
import io
import os
import sys
from contextlib import suppress
from pathlib import Path

import filelock  # noqa: F401 - it must find this system's own locks before `fcntl` is hidden
import pytest

import mnemolog
from mnemolog.cli.terminal import Terminal
from mnemolog.infrastructure import disk_sync
from tests.backends import sqlite_of
from tests.files.outputs import make_every_output

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="the simulation reads /proc")
fcntl = pytest.importorskip("fcntl")


def open_files():
    for descriptor in Path("/proc/self/fd").iterdir():
        with suppress(OSError):
            yield descriptor.readlink()


@pytest.fixture
def windows(monkeypatch):
    real_open, real_fsync = os.open, os.fsync

    def open_(path, flags, *more, **options):
        if sys._getframe(1).f_globals["__name__"].startswith("mnemolog") and Path(path).is_dir():
            raise PermissionError(errno.EACCES, "A folder can't be opened")
        return real_open(path, flags, *more, **options)

    def fsync(descriptor):
        if fcntl.fcntl(descriptor, fcntl.F_GETFL) & os.O_ACCMODE == os.O_RDONLY:
            raise OSError(errno.EBADF, "A read-only file can't be synced")
        real_fsync(descriptor)

    def unless_open(name):
        real = getattr(os, name)

        def call(*paths, dir_fd=None):
            folder = Path.cwd() if dir_fd is None else Path(f"/proc/self/fd/{dir_fd}").readlink()
            if any(file.is_relative_to(folder / path) and file.is_file() for file in open_files() for path in paths):
                raise PermissionError(errno.EACCES, "The file is being used")
            if name == "rename" and Path(paths[1]).exists():
                raise FileExistsError(errno.EEXIST, "The name is taken")
            return real(*paths) if dir_fd is None else real(*paths, dir_fd=dir_fd)

        return call

    monkeypatch.setitem(sys.modules, "fcntl", None)
    monkeypatch.setattr(os, "open", open_)
    monkeypatch.setattr(os, "fsync", fsync)
    for name in ("unlink", "rename", "replace"):
        monkeypatch.setattr(os, name, unless_open(name))


def holding(folder, text):
    return [path.name for path in folder.rglob("*") if path.is_file() and text in path.read_bytes()]


def test_on_windows_every_output_is_made_and_an_erasure_finishes(tmp_path, windows):
    (tmp_path / "backup").mkdir()
    make_every_output(tmp_path)
    assert holding(tmp_path / "store", b"Lisbon") == holding(tmp_path / "store", b"second half") == []
    assert holding(tmp_path / "tandem", b"second half") == ["plan.txt"]
    (renamed,) = holding(tmp_path / "tandem", b"a device's name")
    assert renamed.endswith("-nul.txt")


def test_on_windows_a_blob_that_is_being_read_can_be_put_again_and_erased(tmp_path, windows):
    with mnemolog.open(tmp_path, embedder=None) as store:
        ada = store.memory(user="ada")
        with ada.artifacts.open(ada.artifacts.put("a", b"\0CANARY")):
            assert ada.artifacts.read(ada.artifacts.put("b", b"\0CANARY")) == b"\0CANARY"
            store.erase(user="ada")
            assert holding(tmp_path / "blobs", b"CANARY") == []
        store.tidy()
        assert store.verify().ok and list(store.engine.blobs.names()) == []


def test_on_windows_an_erasure_removes_what_a_crashed_rebuild_left(tmp_path, windows):
    with mnemolog.open(tmp_path, embedder=None) as store:
        store.memory(user="ada").remember("CANARY")
        store.sync()
        (tmp_path / "derived" / "crashed.scratch").write_bytes(b"CANARY" * 2000)
        store.erase(user="ada")
    assert holding(tmp_path, b"CANARY") == []


def test_on_windows_a_view_that_is_cut_short_is_made_again(tmp_path, windows):
    with mnemolog.open(tmp_path, embedder=None) as store:
        ada = store.memory(user="ada")
        ada.remember("Lives in Lisbon")
        assert len(ada.search("Lisbon")) == 1
        os.truncate(store.engine.derived.items.file.path, 100)
        assert len(ada.search("Lisbon")) == 1


def test_output_for_programs_is_utf_8_with_its_own_line_ends_in_any_locale(monkeypatch):
    monkeypatch.setattr(sys, "stdout", io.TextIOWrapper(pipe := io.BytesIO(), encoding="cp1252", newline="\r\n"))
    Terminal().write('"茶\n水"\n')
    assert pipe.getvalue() == '"茶\n水"\n'.encode()


@pytest.fixture
def macos(monkeypatch):
    """Gives the names of what was fully synced."""
    synced, real = [], fcntl.fcntl

    def control(descriptor, command, *more):
        if command != fcntl.F_FULLFSYNC:
            return real(descriptor, command, *more)
        return synced.append(Path(f"/proc/self/fd/{descriptor}").readlink().name)

    monkeypatch.setattr(fcntl, "F_FULLFSYNC", 51, raising=False)
    monkeypatch.setattr(fcntl, "fcntl", control)
    monkeypatch.setattr(os, "fsync", lambda _: pytest.fail("a sync stopped at the drive's cache"))
    return synced


def test_on_macos_every_sync_is_a_full_one(tmp_path, macos):
    make_every_output(tmp_path)
    assert {"store", "keys", "blobs", "log.backup", "backup.json", "log.sqlite"} <= set(macos)
    with mnemolog.open(tmp_path / "store", embedder=None) as store:
        for database in (sqlite_of(store.engine.log).database, store.engine.derived.items.file):
            with database.connection() as db:
                assert (db.pragma("fullfsync"), db.pragma("checkpoint_fullfsync")) == (1, 1)


def test_on_macos_only_a_file_system_without_full_syncs_gets_a_plain_one(tmp_path, macos, monkeypatch):
    plain, failures = [], [errno.EIO, errno.ENOTSUP]

    def refuse(*_):
        raise OSError(failures.pop(), "refused")

    monkeypatch.setattr(fcntl, "fcntl", refuse)
    monkeypatch.setattr(os, "fsync", plain.append)
    disk_sync.sync(tmp_path)
    with pytest.raises(OSError, match="refused"):
        disk_sync.sync(tmp_path)
    assert len(plain) == 1
