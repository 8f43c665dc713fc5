"""Runs that the first release recorded while it put documents or built prompts still replay."""

import pytest

from tests.releases import recordings
from tests.releases.recordings import document_runs

RUNS = [
    pytest.param(module, code, id=f"{module.__name__.rpartition('.')[2]}.{code.__name__}")
    for module in [document_runs]
    for code in module.RUNS
]


@pytest.mark.parametrize(("module", "code"), RUNS)
def test_a_run_of_the_first_release_replays(module, code, tmp_path):
    recordings.check_replay(module, code, tmp_path)


@pytest.mark.parametrize(("module", "code"), RUNS)
def test_the_same_code_records_and_replays_today(module, code, store):
    recordings.check_todays_replay(module, code, store)
