"""Make a store for every later release to open: `python -m tests.releases.make_store NAME`."""

import json
import os
import shutil
import sys
import tempfile
from multiprocessing import get_context
from pathlib import Path

import msgspec

import mnemolog
from mnemolog.domain.governance import upgrades
from mnemolog.formats.runs import export_run
from tests.fakes import Clock
from tests.releases import story
from tests.releases.answers import ask
from tests.releases.questions import questions

STORES = Path(__file__).parent / "stores"


def make(work, out):
    clock = Clock()
    kept = _begin(work, out, clock)
    mnemolog.restore(out / "backup", work / "store", without_receipts=True, clock=clock)
    _lose_a_tail(work / "store", clock)
    with mnemolog.open(work / "store", embedder=None, clock=clock) as store:
        store.engine.log.write(upgrades.announce)  # only a log on PostgreSQL that is older than its release has this
        store.reinstate(kept["suspended"], actor="admin", reason="checked")
        for chapter in story.CHAPTERS:
            clock.advance(hours=1)
            kept |= chapter(store, clock)
        export_run(store.memory(**story.ADA), "stocktake", out / "run.jsonl")
    crash = get_context("spawn").Process(target=_crash, args=(work / "store", clock))
    crash.start()
    crash.join()
    with mnemolog.open(work / "store", embedder=None, clock=clock) as store:
        assert store.memory(**story.ADA).runs.get("interrupted").status != "completed"
        (out / "seal.txt").write_text(store.seal().text, encoding="utf-8")
        kept |= {"now": clock.now.isoformat(), "key": store.public_key(), "events": store.status().position}
    shutil.copytree(work / "store", out / "store", ignore=shutil.ignore_patterns("derived", "leases", "*.lock"))
    (out / "kept.json").write_text(json.dumps(kept, indent=1, ensure_ascii=False) + "\n", encoding="utf-8")
    _record_answers(work / "store", out, clock, kept)


def _begin(work, out, clock):
    """The backup, the export and the evidence are taken early, while they are small."""
    with mnemolog.open(work / "first", embedder=None, clock=clock) as store:
        kept = story.before_the_backup(store)
        store.evidence(out / "evidence.jsonl", tenant="acme", user="ada", actor="auditor")
        kept |= {"early_seal": store.seal().text, "early_key": store.public_key()}
        store.backup(out / "backup")
        mnemolog.export_log(store, out / "log.jsonl")
        receipt = store.erase(tenant="acme", items=[kept["tea"]], reason="request 2")
        (out / "erasure.json").write_bytes(msgspec.json.encode(receipt) + b"\n")
    return kept


def _lose_a_tail(path, clock):
    older = (path / "log.sqlite").read_bytes()
    with mnemolog.open(path, embedder=None, clock=clock) as store:
        store.memory(**story.ADA).remember("This is lost")
    (path / "log.sqlite").write_bytes(older)
    mnemolog.accept_loss(path, clock=clock)


def _crash(path, clock):
    story.die_in_a_step(mnemolog.open(path, embedder=None, clock=clock), lambda crate: os._exit(0))


def _record_answers(path, out, clock, kept):
    with mnemolog.open(path, embedder=None, clock=clock) as store:
        asked = [question | {"answer": ask(store, question)} for question in questions(kept, kept["events"])]
    assert all(question["answer"] for question in asked), [q for q in asked if not q["answer"]]
    lines = ",\n".join(json.dumps(question, ensure_ascii=False) for question in asked)
    (out / "answers.json").write_text(f"[\n{lines}\n]\n", encoding="utf-8")


def main(name):
    if (STORES / name).exists():
        sys.exit(f"{name} exists, and a committed store is never made again. Give a new name.")
    with tempfile.TemporaryDirectory() as temporary:
        (out := Path(temporary, "out")).mkdir()
        make(Path(temporary), out)
        shutil.copytree(out, STORES / name)


if __name__ == "__main__":
    main(sys.argv[1]) if len(sys.argv) == 2 else sys.exit(__doc__)
