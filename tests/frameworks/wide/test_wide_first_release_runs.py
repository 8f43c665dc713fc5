"""Runs that the first release recorded through these adapters still replay."""

import pytest

from tests.releases import recordings
from tests.releases.recordings import agno_runs, llama_index_runs, pydantic_ai_runs

RUNS = [
    pytest.param(module, code, id=f"{module.__name__.rpartition('.')[2]}.{code.__name__}")
    for module in [agno_runs, llama_index_runs, pydantic_ai_runs]
    for code in module.RUNS
]


@pytest.mark.parametrize(("module", "code"), RUNS)
def test_a_run_of_the_first_release_replays(module, code, tmp_path):
    recordings.check_replay(module, code, tmp_path)


@pytest.mark.parametrize(("module", "code"), RUNS)
def test_the_same_code_records_and_replays_today(module, code, store):
    recordings.check_todays_replay(module, code, store)


def test_erasing_a_session_takes_the_agno_state_that_the_first_release_kept_outside_it(tmp_path):
    with recordings.opened(agno_runs, tmp_path) as store:
        mem, other = (store.memory(project=name, user="ada") for name in ("delete_runs", "read_session"))
        entry = mem.entries.get(["agno", "sessions", "chat"])
        store.erase(project="delete_runs", user="ada", session="chat")
        assert agno_runs.db_of(store, mem).get_session("chat") is None
        assert entry.metadata and not any(version.metadata for version in mem.history(entry.id))
        assert agno_runs.db_of(store, other).get_session("chat").session_data
