"""A process that is killed at any moment loses nothing acknowledged, and leaves nothing half done."""

import asyncio
import json
import random
import re
import shutil
from collections import Counter
from concurrent.futures import ThreadPoolExecutor

import pytest

import mnemolog
from mnemolog.formats.messages import import_file
from tests.faults.killing import run_in_child
from tests.faults.workloads import (
    SECRET,
    contents,
    files_holding,
    noting,
    opened,
    populate,
    require_sound,
    said,
)

WRITERS, WRITES, BATCH = 4, 9, 5
LINES = [{"session": f"file {n // 7 % 3}", "role": "user", "content": f"line {n % 50}"} for n in range(200)]
BELONGS = re.compile(r"(log|derived/\w+)\.sqlite(-\w+)?|blobs/[0-9a-f]+/[0-9a-f]+|keys/\w+\.pem")
WORDS = ("tea", SECRET, "written", "line ")


class Work:
    """Something to kill a child in, and what must hold afterwards."""

    def __init__(self, root, before):
        self.root, self.folder, self.before = root, root / "store", before

    def prepare(self):
        """Changes the fresh copy of the store, before the child opens it."""

    def check(self, store, acknowledged):
        assert contents(store) == self.before


class Appends(Work):
    """Each writer takes turns at a message, a batch and an artifact."""

    def do(self, store, acknowledge):
        def writer(number):
            for turn in range(WRITES):
                owner, method, arguments = self.write(store, number, turn)
                getattr(owner, method)(*arguments)
                acknowledge(number)

        with ThreadPoolExecutor(WRITERS) as threads:
            list(threads.map(writer, range(WRITERS)))

    def write(self, store, number, turn):
        mem, texts = store.memory(user=f"writer {number}"), self.texts(turn)
        if turn % 3 == 2:
            return mem.artifacts, "put", ("file", texts[0])
        chat = mem.session("chat")
        return (chat, "extend", (said(texts),)) if turn % 3 else (chat, "append", ("user", texts[0]))

    def texts(self, turn):
        return [f"written {turn}.{part} " * 40 for part in range(BATCH if turn % 3 == 1 else 1)]

    def after(self, turns):
        messages = [text for turn in range(turns) if turn % 3 != 2 for text in self.texts(turn)]
        return messages, [self.texts(turn)[0].encode() for turn in range(2, turns, 3)]

    def check(self, store, acknowledged):
        for number in range(WRITERS):
            mem, turns = store.memory(user=f"writer {number}"), Counter(acknowledged)[str(number)]
            versions = mem.artifacts.versions("file") if mem.artifacts.list() else []
            found = [m.content for m in mem.session("chat").messages()], list(map(mem.artifacts.read, versions))
            assert found in (self.after(turns), self.after(turns + 1))
        super().check(store, acknowledged)


class AsyncAppends(Appends):
    def do(self, store, acknowledge):
        async def writer(number):
            for turn in range(WRITES):
                owner, method, arguments = self.write(store, number, turn)
                await getattr(owner, f"a{method}")(*arguments)
                acknowledge(number)

        async def together():
            await asyncio.gather(*map(writer, range(WRITERS)))

        asyncio.run(together())


class Projection(Work):
    def prepare(self):
        shutil.rmtree(self.folder / "derived")

    def do(self, store, acknowledge):
        store.sync()

    def check(self, store, acknowledged):
        store.sync()
        assert store.status().missing_vectors == 0
        super().check(store, acknowledged)


class Rebuild(Projection):
    def prepare(self):
        """The old views stay, to be replaced."""

    def do(self, store, acknowledge):
        store.rebuild()
        store.rebuild("vectors")


class Erasure(Work):
    def do(self, store, acknowledge):
        store.erase(user="eve", reason="request 17")
        acknowledge("erased")

    def check(self, store, acknowledged):
        holders, found = files_holding(self.folder, SECRET), contents(store)  # in this order: a search is recorded
        if acknowledged or found != self.before:
            gone = {key: [] for key in self.before if key[0] == "eve"}
            assert found == {**self.before, **gone, "erasures": [True]}
            assert not holders


class Import(Work):
    def prepare(self):
        (self.root / "file.jsonl").write_text("\n".join(map(json.dumps, LINES)))

    def do(self, store, acknowledge):
        def progress(stage, done, total):
            if stage == "Importing":
                acknowledge(done)

        import_file(store.memory(user="ada"), self.root / "file.jsonl", progress=progress)

    def check(self, store, acknowledged):
        mem = store.memory(user="ada")
        resumed = import_file(mem, self.root / "file.jsonl")
        assert resumed.duplicates >= max(map(int, acknowledged), default=0)
        for session in {line["session"] for line in LINES}:
            wanted = [line["content"] for line in LINES if line["session"] == session]
            assert [message.content for message in mem.session(session).messages()] == wanted
        super().check(store, acknowledged)


class Backup(Work):
    def do(self, store, acknowledge):
        store.backup(self.root / "backups/monday")
        acknowledge("backed up")

    def check(self, store, acknowledged):
        backup = self.root / "backups/monday"
        assert backup.exists() or not acknowledged
        if not backup.exists():
            for leftover in backup.parent.glob("*"):
                self.require_whole_or_refused(leftover)
            store.backup(backup)
        assert list(backup.parent.iterdir()) == [backup]
        self.require_whole(backup)
        super().check(store, acknowledged)

    def require_whole_or_refused(self, backup):
        try:
            self.require_whole(backup)
        except (mnemolog.Invalid, mnemolog.NotFound):
            assert not (self.root / "restored").exists()

    def require_whole(self, backup):
        mnemolog.restore(backup, self.root / "restored", without_receipts=True)
        with opened(self.root / "restored") as restored:
            assert contents(restored) == self.before
        shutil.rmtree(self.root / "restored")


def strays(folder):
    """Files that hold content, and are no part of a store."""
    paths = (path for path in folder.rglob("*") if not BELONGS.fullmatch(path.relative_to(folder).as_posix()))
    return [path for path in paths if path.is_file() and any(word.encode() in path.read_bytes() for word in WORDS)]


def require_recovery(work, acknowledged):
    with opened(work.folder) as store:
        work.check(store, acknowledged)
        require_sound(store)
        digest = store.digest()
        store.rebuild()
        assert store.digest() == digest
        if isinstance(work, Appends):
            store.tidy()  # a put that was killed leaves its file for this, the next put or an erasure
    assert not strays(work.folder)


@pytest.fixture(scope="module")
def template(tmp_path_factory):
    folder = tmp_path_factory.mktemp("kills")
    populate(folder / "template", messages=30)
    with opened(shutil.copytree(folder / "template", folder / "read")) as store:
        store.verify()  # loads what the children would each have to
        return folder / "template", contents(store)


@pytest.fixture(autouse=True)
def small_transactions(monkeypatch):
    """So that a small store's import, erasure and catching up take several commits, as a large one's do."""
    monkeypatch.setattr("mnemolog.operations.sessions.message_import._BATCH_MESSAGES", 25)
    monkeypatch.setattr("mnemolog.operations.erasure.eraser._TRANSACTION_EVENTS", 10)
    monkeypatch.setattr("mnemolog.replay.views._TRANSACTION_EVENTS", 10)


@pytest.mark.parametrize("kind", [Appends, AsyncAppends, Projection, Rebuild, Erasure, Import, Backup])
def test_a_kill_loses_nothing_and_leaves_nothing_half_done(kind, template, tmp_path, seed, sized, tally):
    rng, wanted = random.Random(f"{seed} {kind.__name__}"), sized(3, 150)
    work = kind(tmp_path / "work", template[1])

    def attempt(kill_after):
        shutil.rmtree(work.root, ignore_errors=True)
        shutil.copytree(template[0], work.folder)
        work.prepare()
        return run_in_child(work.folder, work.do, kill_after)

    seconds, kills = attempt(None).seconds, 0
    for _ in range(wanted * 10):
        share = rng.random()
        with noting(lambda share=share: f"--seed {seed}: killed {share:.1%} of the way, leaving {work.folder}"):
            outcome = attempt(share * seconds)
            if outcome.finished:
                seconds = outcome.seconds
                continue
            require_recovery(work, outcome.acknowledged)
        seconds *= 1.03  # grows until a kill comes too late, so that the end of the work gets its share
        if (kills := kills + 1) == wanted:
            break
    assert kills == wanted
    tally("kills", kills)
