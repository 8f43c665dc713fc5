"""Each store under `stores/` was written by a release, and is never made again. Its keys and tokens guard nothing."""

import json
import shutil
from datetime import datetime

import pytest

import mnemolog
from mnemolog.domain.catalog import EVENT_TYPES
from mnemolog.domain.events import FORMAT_VERSION
from mnemolog.formats.runs import replay_file
from tests.fakes import Clock
from tests.releases import agents
from tests.releases.answers import ask, differences, plain
from tests.releases.make_store import STORES
from tests.releases.story import ADA, BEN, ERASED_WORDS, PHOTO

RELEASED = sorted(folder.name for folder in STORES.iterdir() if folder.is_dir())


class Released:
    """A copy of one release's files."""

    def __init__(self, name, work):
        self.folder = shutil.copytree(STORES / name, work / name)
        self.kept, self.seal = json.loads(self.text("kept.json")), self.text("seal.txt")
        self.clock = Clock()
        self.clock.now = datetime.fromisoformat(self.kept["now"])

    def text(self, name):
        return (self.folder / name).read_text(encoding="utf-8")

    def open(self, name="store"):
        return mnemolog.open(self.folder / name, embedder=None, clock=self.clock)

    def verifies(self, store):
        return store.verify(against=self.seal, key=self.kept["key"]).ok


@pytest.fixture(params=RELEASED)
def released(request, tmp_path):
    return Released(request.param, tmp_path)


@pytest.fixture
def old(released):
    with released.open() as store:
        yield store


def test_the_stores_hold_every_type_of_event(tmp_path):
    held = set()
    for name in RELEASED:
        with Released(name, tmp_path).open() as store:
            log = store.engine.log
            held |= {topic for (topic,) in log.rows("SELECT DISTINCT topic FROM events")}
    assert sorted({facts.TOPIC for facts in EVENT_TYPES} - held) == [], "Commit a new store that has these."


def test_a_store_has_the_present_format():
    headers = [(STORES / name / "store" / "log.sqlite").read_bytes()[:100] for name in RELEASED]
    assert FORMAT_VERSION in [int.from_bytes(header[60:64]) for header in headers], "Commit a store of this format."


def test_it_verifies_and_rebuilds(released, old):
    found = old.verify(against=released.seal, key=released.kept["key"])
    assert (found.ok, found.events) == (True, released.kept["events"]) and found.erased
    assert old.verify(against=released.kept["early_seal"], key=released.kept["early_key"]).ok
    digest = old.digest()
    old.rebuild()
    assert old.digest() == digest


def test_it_gives_the_answers_that_it_gave(released, old):
    asked = json.loads(released.text("answers.json"))
    assert asked
    assert [found for q in asked for found in differences(q["answer"], ask(old, q), q["call"])] == []


def test_its_runs_replay_with_no_live_call(released, old):
    def check(seen):
        assert seen.pop("values") == agents.VALUES
        assert list(differences(released.kept["stocktake"], plain(seen))) == []

    mem = old.memory(**ADA)
    with mem.replay("stocktake") as run:
        check(agents.stocktake(run, mem, agents.never))
    with mem.replay("by-rail") as run:
        assert agents.delivery(run, agents.never(None), agents.never(None)) == "Pears"
    with replay_file(released.folder / "run.jsonl") as replay:
        check(agents.stocktake(replay.run, replay.memory, agents.never))


def test_its_unfinished_runs_resume(released, old):
    mem = old.memory(**ADA)
    with mem.run("interrupted") as run:
        assert len(run.in_doubt) == 1
        assert agents.delivery(run, agents.never(None), len) == len("PEARS")
    with mem.run("refunded") as run:
        assert agents.refund(run).note == "Within policy"
    with pytest.raises(mnemolog.Paused), mem.run("waiting") as run:
        agents.refund(run)
    assert released.verifies(old)


def test_its_grants_holds_and_erasures_stay_in_force(released, old):
    kept = released.kept
    assert old.authorize(kept["token"]).get(key="city").text == "Ada lives in Lisbon"
    with pytest.raises(mnemolog.Denied):
        old.authorize(kept["revoked"]).records()
    assert old.erase(tenant="acme", user="ben", reason="request 3").kept
    assert old.memory(**BEN).session("old").messages()
    assert not [word for word in ERASED_WORDS if old.find(word, tenant="acme")]


def test_it_takes_new_writes_and_erasures(released, old):
    mem = old.memory(**ADA)
    assert mem.remember("Ada drinks green tea", key="drink", idempotency_key="first drink").version == 1
    assert mem.remember("Ada drinks water", key="drink").version == 3
    assert mem.session("s1").append("user", "Still here") == mem.session("s1").messages()[-1]
    old.erase(tenant="acme", user="ada", reason="request 4")
    assert not old.find("Lisbon", tenant="acme")
    assert released.verifies(old)


def test_its_backup_export_and_evidence_still_read(released):
    folder, kept = released.folder, released.kept
    assert mnemolog.verify_evidence(folder / "evidence.jsonl", kept["early_key"]).ok
    mnemolog.import_log(folder / "log.jsonl", folder / "imported", without_receipts=True)
    mnemolog.restore(folder / "backup", folder / "restored", receipts=[folder / "erasure.json"])
    for name, records in (("imported", [kept["tea"]]), ("restored", [])):
        with released.open(name) as store:
            mem = store.memory(**ADA)
            assert store.verify(against=kept["early_seal"], key=kept["early_key"]).ok
            assert ([record.id for record in mem.records()], mem.artifacts.read("photo.bin")) == (records, PHOTO)
