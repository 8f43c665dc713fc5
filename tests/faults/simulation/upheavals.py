"""What happens to a store as a whole, and must change nothing that it holds."""

import shutil
import subprocess
import sys

import mnemolog
from tests.faults.simulation import expiry, governance, records
from tests.faults.simulation.reading import MARKER
from tests.faults.simulation.world import HOUR, Impossible

# In a process of its own: closing a database's file here would drop this process's locks on it.
_SEARCH = """
import pathlib, re, sys
files = (file for file in pathlib.Path(sys.argv[1]).rglob("*") if file.is_file())
print(*{found.decode() for file in files for found in re.findall(sys.argv[2].encode(), file.read_bytes().lower())})
"""


def jump_forward(world):
    world.move_clock(world.pick([60, HOUR, HOUR, 7 * HOUR, 25 * HOUR]))


def jump_back(world):
    """The store's time stands still until the clock has caught up with what it last recorded."""
    records.remember_in_session(world)
    expiry.settle(world)  # or what has expired would come back, unless a sweep had happened to come first
    world.move_clock(-world.pick([1, 60, 2 * HOUR]))


def reopen(world):
    world.close()
    world.open()


def open_another(world):
    if len(world.stores) > 2:
        raise Impossible
    world.open()


def delete_derived(world):
    before = world.store.digest()
    shutil.rmtree(world.path / "derived")
    world.turn()
    assert world.store.digest() == before


def rebuild(world):
    before = world.store.digest()
    world.store.rebuild()
    assert world.store.digest() == before


def sync(world):
    world.store.sync()
    assert not world.memory(world.owner()).search("word").degraded


def seal(world):
    world.seals.append(world.store.seal().text)


def verify(world):
    report = world.store.verify(against=world.pick([None, *world.seals]))
    assert report.ok, report


def search_the_bytes(world):
    """A text is on disk if, and only if, some item that has it is still kept. A query may outlive what it asked for."""
    expiry.settle(world)
    command = [sys.executable, "-IS", "-c", _SEARCH, world.path, MARKER.pattern]
    on_disk = set(subprocess.run(command, capture_output=True, text=True, check=True, timeout=120).stdout.split())
    kept, gone = set(), set()
    for item in world.model.items:
        for version in item.versions:
            (gone if item.gone or version.destroyed else kept).update(MARKER.findall(version.text or ""))
    assert on_disk & (kept | (gone - world.queries)) == kept


def _move_to(world, path):
    world.close()
    shutil.rmtree(world.path)
    world.path = path
    world.open()


def back_up_and_restore(world):
    """What was written since the backup is lost, and what was erased since is erased again."""
    chosen, keywords = governance.target(world, world.pick(["items", "session", "user"]))
    backup, path = world.folder / "backup", world.folder / world.marker()
    records.remember_in_session(world)
    world.store.backup(backup, include_key=True)
    world.memory(world.owner()).remember("word that is lost")
    receipt = governance.erase(world, chosen, keywords)
    restored = mnemolog.restore(backup, path, receipts=[world.pick([receipt, world.store])], clock=world.clock)
    shutil.rmtree(backup)
    _move_to(world, path)
    for grant in restored.suspended:
        world.store.reinstate(grant)


def export_and_import(world):
    expiry.settle(world)
    file, path, before = world.folder / "log.jsonl", world.folder / world.marker(), world.store.digest()
    world.store.public_key()
    mnemolog.export_log(world.store, file)
    mnemolog.import_log(file, path)
    shutil.copytree(world.path / "keys", path / "keys", dirs_exist_ok=True)
    file.unlink()
    _move_to(world, path)
    assert world.store.digest() == before


OPERATIONS = {
    jump_forward: 8, jump_back: 2, reopen: 2, open_another: 1, delete_derived: 0.3, rebuild: 0.3, sync: 1, seal: 1,
    verify: 0.3, search_the_bytes: 1, back_up_and_restore: 0.2, export_and_import: 0.2,
}  # fmt: skip
