"""`operations.txt` pins what each operation leaves in the log, and the rights that it demands.

Receipts, refusals and the hashes of idempotency keys hold an action's name, and recordings hold a step's name. A line
of the table therefore never changes. For a new operation, add a call to `tour.py` and the line that this test prints.
"""

import json
import tarfile
from pathlib import Path

import pytest

import mnemolog
from mnemolog.engine.table import OPERATIONS
from tests.fakes import Clock
from tests.releases import actions, make_tour

TABLE = Path(__file__).with_name("operations.txt")


@pytest.fixture(scope="module")
def observed(tmp_path_factory):
    folder = tmp_path_factory.mktemp("observed")
    with mnemolog.open(folder / "store", embedder=None, clock=Clock()) as store:
        return actions.observed(store, folder)


def entry_of(name):
    """A composite is represented by the operation that records its step."""
    return next((one for one in OPERATIONS.values() if one.effect and one.step == name), None) or OPERATIONS[name]


def line_of(name, seen):
    entry = entry_of(name)
    step = entry.step if entry.effect in ("read", "write") else "-"
    return [name, entry.effect, step, *(",".join(seen[what]) or "-" for what in ("refusal", "receipts", "rights"))]


def test_each_operation_records_and_demands_what_the_table_says(observed):
    pinned = {" ".join(line.split()) for line in TABLE.read_text().splitlines()[1:]}
    today = {" ".join(line_of(name, seen)) for name, seen in observed.items()}
    changes = [f"{line}  <- the table" for line in pinned - today] + [f"{line}  <- today" for line in today - pinned]
    assert not changes, "\n".join(["operation effect step refusal receipts rights", *sorted(changes)])


def test_every_read_demands_a_right_and_leaves_a_receipt_unless_it_shows_no_content(observed):
    reads = {name: seen for name, seen in observed.items() if entry_of(name).effect == "read"}
    assert {name for name, seen in reads.items() if not seen["receipts"]} == {"memory.activity", "memory.directory"}
    assert {name for name, seen in reads.items() if not seen["rights"]} == {"memory.directory"}


def test_the_tour_calls_every_operation_that_is_a_step_or_that_governs(observed):
    needed = {entry.name for entry in OPERATIONS.values() if entry.effect in ("read", "write", "govern")}
    # No class has this one. It is `artifacts.put` for an imported run, and must leave the same names in the log.
    attach, put = OPERATIONS["tandem.attach"], OPERATIONS["artifacts.put"]
    assert (attach.effect, attach.step, attach.action) == (put.effect, put.step, put.action)
    needed.remove(attach.name)
    assert needed - {entry_of(name).name for name in observed} == set()


def test_receipts_and_refusals_name_the_actions_that_the_first_release_named(observed):
    def names(actions):
        return {name: (actions[name]["refusal"], actions[name]["receipts"]) for name in first}

    with tarfile.open(make_tour.ARCHIVE) as archive:
        first = json.load(archive.extractfile("kept.json"))["actions"]
    assert names(observed) == names(first)
