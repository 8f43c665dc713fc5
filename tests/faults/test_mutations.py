"""Break an invariant in a copy of the source, and see that a test fails."""

import os
import shutil
import subprocess
import sys
from pathlib import Path
from typing import NamedTuple
from xml.etree import ElementTree

import pytest

ROOT = Path(__file__).parents[2]
SOURCE = ("mnemolog", "domain", "infrastructure", "projections", "replay")


class Mutation(NamedTuple):
    file: str
    sound: str
    broken: str
    caught_by: str


MUTATIONS = {
    "skip the sync": Mutation(
        "infrastructure/log/sqlite.py",
        "if write.durable:",
        "if False:",
        "faults/test_disk_faults.py::test_a_power_cut_loses_nothing_acknowledged[append]",
    ),
    "drop the scope filter": Mutation(
        "projections/items/gate.py",
        'IN_SCOPE = "+i.partition IN',
        'IN_SCOPE = "1 OR +i.partition IN',
        "records/test_scopes.py::test_a_handle_sees_its_own_partitions_and_those_above",
    ),
    "ignore the clearance": Mutation(
        "projections/items/gate.py",
        "i.level <= :clearance AND",
        "i.level <= :clearance + 9 AND",
        "governance/test_grants.py::test_a_token_sees_its_partitions_up_to_its_clearance",
    ),
    "let a grant outlive its revoked parent": Mutation(
        "domain/governance/grants.py",
        '!= "good" for e in line',
        '!= "good" for e in line[:1]',
        "governance/test_grants.py::test_revoking_in_another_process_ends_descendants_at_their_next_call",
    ),
    "leave the items out of a receipt": Mutation(
        "mnemolog/engine/handle.py",
        "operation, reading.spans, level",
        "operation, (), level",
        "audit/test_audit_tables.py::test_reads_say_who_saw_which_versions_and_why",
    ),
    "don't follow the hash chain": Mutation(
        "infrastructure/log/checks.py",
        "if self._previous(event) != (envelope.version - 1, envelope.previous):",
        "if self._previous(event)[0] != envelope.version - 1:",
        "log/test_verification.py::test_verify_names_a_well_formed_envelope_that_breaks_its_chain",
    ),
    "leave erased bytes in free pages": Mutation(
        "infrastructure/database.py",
        '"secure_delete", "on"',
        '"secure_delete", "off"',
        "governance/test_erasing.py::test_a_user_goes_from_every_project_with_all_that_names_them",
    ),
    "erase what is held": Mutation(
        "domain/governance/holds.py",
        "if not self._holds:",
        "if True:",
        "governance/test_holds.py::test_only_what_is_held_stays",
    ),
    "write a retry again": Mutation(
        "domain/idempotency.py",
        "    if used is None:",
        "    if True:",
        "sessions/test_idempotency.py::test_a_retry_returns_the_first_result_and_writes_nothing",
    ),
    "replay a step whose inputs changed": Mutation(
        "replay/runs/playback.py",
        "(expected.name, expected.fingerprint) == same[1:]",
        "expected.name == request.name",
        "runs/test_replay.py::test_a_difference_diverges_even_if_the_agent_catches_everything",
    ),
    "trust a view of another history": Mutation(
        "replay/views.py",
        "(mark == target or self._log.mark(mark.position) == mark)",
        "mark.position <= target.position",
        "views/test_healing.py::test_views_of_a_lost_future_are_rebuilt_after_a_restore",
    ),
    "remember the heads of a failed commit": Mutation(
        "infrastructure/log/tip.py",
        "        self._heads.clear()\n",
        "",
        "log/test_tip.py::test_a_failed_commit_leaves_nothing_remembered",
    ),
}


@pytest.fixture
def copy(tmp_path):
    for folder in SOURCE:
        shutil.copytree(ROOT / folder, tmp_path / folder, symlinks=True)
    shutil.copytree(ROOT / "tests", tmp_path / "tests", ignore=shutil.ignore_patterns("__pycache__"))
    shutil.copy(ROOT / "pyproject.toml", tmp_path)
    return tmp_path


def outcomes(copy, *tests):
    """An `error` is no catch: it would be the same for a mutation that doesn't compile."""
    command = [sys.executable, "-P", "-m", "pytest", "--junit-xml=results.xml", *(f"tests/{test}" for test in tests)]
    done = subprocess.run(command, cwd=copy, env=os.environ | {"PYTHONPATH": str(copy)}, capture_output=True, text=True)
    cases = ElementTree.parse(copy / "results.xml").iter("testcase")
    return {next((part.tag for part in case if part.tag != "properties"), "passed") for case in cases}, done.stdout


def test_the_tests_pass_on_an_unbroken_copy(copy):
    found, printed = outcomes(copy, *(mutation.caught_by for mutation in MUTATIONS.values()))
    assert found == {"passed"}, printed


@pytest.mark.parametrize("name", MUTATIONS)
def test_a_broken_invariant_fails_a_test(copy, name, tally):
    file, sound, broken, caught_by = MUTATIONS[name]
    source = (copy / file).read_text(encoding="utf-8")
    assert source.count(sound) == 1, "The source has changed. Break the same invariant as it is now written."
    (copy / file).write_text(source.replace(sound, broken), encoding="utf-8")
    found, printed = outcomes(copy, caught_by)
    assert "failure" in found and "error" not in found, printed
    tally("broken invariants", 1)
