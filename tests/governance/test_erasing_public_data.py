import json
import threading
from concurrent.futures import ThreadPoolExecutor
from itertools import count

import mnemolog
from mnemolog.formats.messages import import_file
from mnemolog.formats.runs.imports import import_runs
from tests.governance.traces import on_disk, started
from tests.public_data import public_data

# Holds the store open, and writes and searches until its input ends. Then it says what it can still see.
NEIGHBOUR = """
import select, sys, mnemolog
store = mnemolog.open(sys.argv[1], embedder=None)
erased, own, written = store.memory(tenant="acme", user="conv-26"), store.memory(tenant="acme", user="neighbour"), 0
print(len(erased.search("support group")), flush=True)
while not select.select([sys.stdin], [], [], 0.005)[0]:
    own.session("s").append("user", f"note {written}")
    written += 1
    assert own.count() == written and own.search("note")
    erased.search("adoption agencies qquery")
print(erased.count(), written)
"""
QUERIES = ["dance studio", "what did they do last weekend?", "painting with the kids", "support group"]


def results(store, users):
    handles = [store.memory(tenant="acme", user=user) for user in users]
    return [[list(mem.search(query)) for query in QUERIES] + [mem.sessions(), mem.count()] for mem in handles]


def derive(store, sources, begun, stop):
    """Make summaries of the user's messages, as long as that is allowed."""
    desk = store.memory(tenant="acme", agent="summariser", all_users=True)
    for number in count():
        try:
            desk.remember(f"qsummary {number}", sources=[sources[number % len(sources)]])
        except (mnemolog.Erased, mnemolog.NotFound):
            break
        begun.set()
        if stop.wait(0.002):
            return number + 1
    return number


def test_a_user_leaves_no_byte_in_a_busy_store(store, path):
    transcripts = public_data("locomo/transcripts.jsonl")
    rows = [json.loads(line) for line in transcripts.read_text().splitlines()]
    airline = store.memory(tenant="acme", project="airline")
    import_file(store.memory(tenant="acme"), transcripts)
    import_runs(airline, public_data("tau-bench/airline.json"))
    others = sorted({row["user"] for row in rows} - {"conv-26"})
    theirs = "\n".join(row["content"] for row in rows if row["user"] in others).lower()
    openings = {row["content"][:40] for row in rows if row["user"] == "conv-26" and len(row["content"]) >= 40}
    marks = [
        "conv-26",
        "Caroline",
        *sorted(text for text in openings if text.lower() not in theirs and '"' not in text),
    ]
    before, runs, seal = results(store, others), airline.runs.list(), store.seal()
    assert len(on_disk(path, *marks)) > 0.95 * len(marks) > 300
    sources = [message.id for message in store.memory(tenant="acme", user="conv-26").session("session-1").messages()]
    begun, stop = threading.Event(), threading.Event()
    with started(NEIGHBOUR, path) as neighbour, ThreadPoolExecutor() as pool:
        assert neighbour.stdout.readline() == "10\n"
        racer = pool.submit(derive, store, sources, begun, stop)
        try:
            assert begun.wait(60)
            receipt = store.erase(tenant="acme", user="conv-26", reason="request 17")
            assert on_disk(path, "qsummary", "qquery", *marks) == []
        finally:
            stop.set()
        left, written = map(int, neighbour.communicate("", 60)[0].split())
    assert receipt.counts["message"] == sum(row["user"] == "conv-26" for row in rows)
    assert receipt.counts["record"] == racer.result()
    assert (left, store.memory(tenant="acme", user="neighbour").count()) == (0, written)
    assert (results(store, others), airline.runs.list(), len(runs)) == (before, runs, 136)
    assert store.verify(against=seal).ok
    live = store.digest()
    store.rebuild()
    assert (store.digest(), on_disk(path, *marks[:20])) == (live, [])
