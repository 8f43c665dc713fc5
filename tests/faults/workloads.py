"""A small store to break, the calls to break it in, and ways to see what it then holds."""

from collections import Counter
from collections.abc import Callable
from contextlib import closing, contextmanager, suppress
from typing import NamedTuple

import mnemolog
from tests import log_files
from tests.fakes import WordEmbedder

SECRET = "zqxjvkw"  # in all that Eve says, and its own stem, so that it shows in the keyword index too
SESSIONS = [("ada", "chat"), ("ada", "imported"), ("eve", "chat")]


def opened(folder):
    return mnemolog.open(folder, embedder=WordEmbedder(dimensions=32))


def said(texts):
    return [{"role": "user", "content": text} for text in texts]


def populate(folder, messages):
    with opened(folder) as store:
        for user, word in [("ada", "tea"), ("eve", SECRET)]:
            mem = store.memory(user=user)
            stored = mem.session("chat").extend(said(f"{word} number {n}" for n in range(messages)))
            mem.remember(f"Likes {word}", key="taste", sources=[stored[0].id])
            mem.artifacts.put("notes.txt", f"Notes on {word}")
            with mem.run("first") as run:
                run.step("shout", str.title, f"about {word}")
        store.seal()
        store.sync()


def contents(store):
    """What users can read, without the ids and times that differ from one attempt to the next."""
    found = {key: [m.content for m in store.memory(user=key[0]).session(key[1]).messages()] for key in SESSIONS}
    for user in ("ada", "eve"):
        mem = store.memory(user=user)
        found[user, "records"] = [[version.text for version in mem.history(r.id)] for r in mem.records()]
        found[user, "artifacts"] = [mem.artifacts.read(artifact) for artifact in mem.artifacts.list()]
        found[user, "hits"] = sorted(hit.text for hit in mem.search(f"tea {SECRET}", k=1000, kinds=["record"]))
    found["erasures"] = [bool(receipt.finished_at) for receipt in store.erasures()]
    return found


def topics(folder):
    """How many events of each type the log holds, by a way that appends none."""
    with closing(log_files.connect(folder / "log.sqlite")) as db:
        return Counter(dict(db.execute("SELECT topic, count(*) FROM events GROUP BY 1")))


def files_holding(folder, text):
    return [path.name for path in folder.rglob("*") if path.is_file() and text.encode() in path.read_bytes().lower()]


def require_sound(store):
    verdict = store.verify()
    assert verdict.ok, verdict.problems


@contextmanager
def noting(describe):
    """Adds to a failure what it takes to see it again."""
    try:
        yield
    except BaseException as error:
        error.add_note(describe())
        raise


class Call(NamedTuple):
    """Making it a second time changes nothing more."""

    make: Callable
    one_commit: bool = True
    durable: bool = True


def _append(store):
    store.memory(user="ada").session("chat").append("user", "More tea", idempotency_key="k")


def _batch(store):
    store.memory(user="ada").session("chat").extend(said(f"Cup {n} " * 200 for n in range(6)), idempotency_key="k")


def _replace_record(store):
    store.memory(user="ada").remember("Likes green tea", key="taste", idempotency_key="k")


def _put(store):
    store.memory(user="ada").artifacts.put("notes.txt", "Newer notes", idempotency_key="k")


def _step(store):
    mem = store.memory(user="ada")
    with suppress(mnemolog.Conflict), mem.run("second") as run:  # a finished run can't be entered again
        mem.remember(run.step("shout", str.upper, "iced tea"))
    with mem.replay("second") as run:
        assert run.step("shout", str.upper, "iced tea") == "ICED TEA"
        mem.remember("ICED TEA")


def _read(store):
    assert [record.text for record in store.memory(user="ada").records()] == ["Likes tea"]


def _read_and_index(store):
    """The views take in a receipt that is not yet on disk, and so can outlast it."""
    _read(store)
    store.sync()


def _open_and_read(store):
    """With nothing in the caches."""
    with opened(store.path) as again:
        _read(again)


def _erase(store):
    store.erase(user="eve", reason="request 17", idempotency_key="k")


def _import(store):
    store.memory(user="ada").import_messages({"session": "imported", **row} for row in said(map(str, range(20))))


CALLS = {
    "append": Call(_append),
    "batch": Call(_batch),
    "replace record": Call(_replace_record),
    "put artifact": Call(_put),
    "run step": Call(_step, one_commit=False),
    "read": Call(_read, durable=False),
    "open and read": Call(_open_and_read, durable=False),
    "catch up": Call(_read_and_index, durable=False),
    "rebuild": Call(lambda store: store.rebuild()),
    "erase": Call(_erase, one_commit=False),
    "import": Call(_import),
    "seal": Call(lambda store: store.seal()),
}
