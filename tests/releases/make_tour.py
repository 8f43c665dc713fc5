"""How `tour.tar.xz` was made, with the first release on the path. Never remake it."""

import json
import shutil
import tarfile
import tempfile
from contextlib import suppress
from pathlib import Path

import mnemolog
from tests.fakes import Clock
from tests.releases import actions, tour

ARCHIVE = Path(__file__).with_name("tour.tar.xz")
RECORDED_SPELLINGS = ("by_keyword", "with_defaults")


def record_a_run(store, spelling):
    """The run is interrupted after its last call, so that it can be resumed. Its tenant is named for the spelling."""
    known, mem = tour.prepare(store, spelling), tour.memory_of(store, spelling)
    call = tour.Caller(mem, tour.SPELLINGS[spelling])
    with suppress(KeyboardInterrupt), mem.run("tour"):
        tour.recorded_calls(call, known)
        raise KeyboardInterrupt
    return {"known": known, "answers": call.answers, "steps": [[s.name, s.kind] for s in mem.runs.steps("tour")]}


def keyed_calls(store, known, spelling=tour.as_written):
    """Every write with an idempotency key, outside any run. Gives the answers."""
    ada = tour.Caller(tour.memory_of(store, "keyed"), spelling, keyed=True)
    tour.recorded_calls(ada, known)
    admin = tour.Caller(store.memory(tenant="governed", actor="admin", all_users=True), spelling, keyed=True)
    tour.governing_calls(admin)
    operator = tour.Caller(store, spelling, keyed=True)
    tour.governing_calls(operator)
    tour.store_calls(operator)
    return ada.answers + admin.answers + operator.answers


def make(folder):
    with mnemolog.open(folder / "watched", embedder=None, clock=Clock()) as store:
        kept = {"actions": actions.observed(store, folder, with_later_calls=False)}
    with mnemolog.open(folder / "store", embedder=None, clock=Clock()) as store:
        kept |= {spelling: record_a_run(store, spelling) for spelling in RECORDED_SPELLINGS}
        known = tour.prepare(store, "keyed")
        for tenant in ("governed", "default"):
            for user in ("ben", "cara"):
                store.memory(tenant=tenant, user=user).remember("Has a bicycle")
        kept["keyed"] = {"known": known, "answers": keyed_calls(store, known)}
    with mnemolog.open(shutil.copytree(folder / "store", folder / "copy"), embedder=None, clock=Clock()) as store:
        kept["keyed"]["repeated"] = keyed_calls(store, known)
    (folder / "kept.json").write_text(json.dumps(kept))
    with tarfile.open(ARCHIVE, "x:xz") as archive:
        for name in ("kept.json", "store/log.sqlite", "store/blobs", "store/keys"):
            archive.add(folder / name, name)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as temporary:
        make(Path(temporary))
