import random
import shutil
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from datetime import timedelta
from threading import Event

import pytest

import mnemolog
from mnemolog.infrastructure.log import reader as log_reader
from mnemolog.replay import views

WORDS = ["tram", "Lisbon", "café", "部署方案", "running", "the", "C++", "zebra"]
USERS = [{"tenant": tenant, "user": user} for tenant in ("acme", "other") for user in ("ada", "bob")]


def test_at_each_step_of_a_rebuild_readers_see_the_whole_view(filled, reopen, answers, monkeypatch):
    monkeypatch.setattr(log_reader, "_LIST_EVENTS", 8)
    reader, before, seen = reopen(), answers(filled), []
    filled.rebuild(progress=lambda *step: seen.append(answers(reader)))
    assert len(seen) > 3
    assert [*seen, answers(reader)] == [before] * (len(seen) + 1)


def test_readers_racing_with_rebuilds_see_every_acknowledged_write(filled, reopen):
    done = Event()

    def read(store, user):
        mem, written = store.memory(user=user), 0
        while not done.is_set() or not written:
            mem.remember(f"zebra {written}")
            written += 1
            assert len(mem.search("zebra", 1000, weights={"meaning": 0})) == mem.count() == written

    with ThreadPoolExecutor(2) as pool:
        readers = [pool.submit(read, filled, "bob"), pool.submit(read, reopen(), "eve")]
        try:
            for _ in range(10):
                filled.rebuild()
        finally:
            done.set()
    assert [reader.exception() for reader in readers] == [None, None]
    assert filled.verify().ok


def test_an_interrupted_rebuild_leaves_the_old_view_and_no_litter(path, filled, answers):
    def interrupt(*step):
        raise KeyboardInterrupt

    before, files = answers(filled), set((path / "derived").iterdir())
    with pytest.raises(KeyboardInterrupt):
        filled.rebuild(progress=interrupt)
    assert set((path / "derived").iterdir()) == files
    assert answers(filled) == before


def test_a_view_stops_only_at_the_end_of_a_batch(store, mem, monkeypatch):
    monkeypatch.setattr(views, "_TRANSACTION_EVENTS", 2)
    ends, stops = [], []
    for _ in range(3):
        mem.session("s").extend([{"role": "user", "content": "hello"}] * 5)
        ends.append(store.status().position)
    store.sync(progress=lambda *step: stops.append(store.status().views[0].position))
    assert list(dict.fromkeys(stops)) == ends  # the other views report their progress too


def random_command(rng, store, clock, ids):
    user = rng.randrange(len(USERS))
    mem, known = store.memory(**USERS[user]), ids[user]
    chat, text = mem.session(rng.choice("abc")), " ".join(rng.choices(WORDS, k=rng.randint(1, 6)))
    ttl, since = rng.choice([None, timedelta(hours=2)]), clock.now - timedelta(days=rng.randrange(3))
    commands = [
        (6, lambda: chat.extend([{"role": "user", "content": f"{text} {n}"} for n in range(rng.randint(1, 6))])),
        (3, chat.pop),
        (1, chat.clear),
        (0.3, chat.end),
        (4, lambda: known.append(mem.remember(text, key=rng.choice([None, "k"]), ttl=ttl, valid_from=since).id)),
        (1, lambda: known.append(chat.remember(text).id)),
        (1, lambda: known.append(mem.promote(chat.append("user", text).id, scope="project").id)),
        (2, lambda: known and mem.revise(rng.choice(known), text)),
        (2, lambda: known and mem.forget(rng.choice(known))),
        (3, lambda: mem.search(text)),
        (0.5, store.digest),
        (2, lambda: clock.advance(minutes=rng.randint(-30, 90))),
    ]
    weights, calls = zip(*commands, strict=True)
    with suppress(mnemolog.Conflict, mnemolog.NotFound):  # an ended session, a forgotten record
        rng.choices(calls, weights)[0]()


def everything(store):
    store.sync()
    handles = [store.memory(**user) for user in USERS]
    hits = [[(hit.id, hit.score) for hit in mem.search(" ".join(WORDS), 100)] for mem in handles]
    assert any(hits)
    return store.digest(), hits, [(mem.records(), mem.sessions(), mem.session("a").messages()) for mem in handles]


@pytest.mark.parametrize("seed", range(6))
def test_live_views_equal_rebuilt_ones_whatever_the_commands_batches_and_restarts(
    path, reopen, clock, monkeypatch, seed
):
    rng, store, ids = random.Random(seed), reopen(), [[] for _ in USERS]
    for _ in range(5):
        monkeypatch.setattr(log_reader, "_LIST_EVENTS", rng.choice([1, 2, 7, 50]))
        monkeypatch.setattr(views, "_TRANSACTION_EVENTS", rng.choice([1, 3, 20, 1000]))
        for _ in range(rng.randint(5, 35)):
            random_command(rng, store, clock, ids)
        store.close()
        store = reopen()
    live = everything(store)
    monkeypatch.setattr(log_reader, "_LIST_EVENTS", 5000)
    monkeypatch.setattr(views, "_TRANSACTION_EVENTS", 5000)
    assert store.verify().problems == ()
    store.rebuild()
    assert everything(store) == live
    store.close()
    shutil.rmtree(path / "derived")
    assert everything(reopen()) == live
