"""Runs that the first release recorded through these adapters still replay."""

from tests.releases import recordings
from tests.releases.recordings import agno_runs, llama_index_runs, pydantic_ai_runs

TestRuns = recordings.tests_of(agno_runs, llama_index_runs, pydantic_ai_runs)


def test_erasing_a_session_takes_the_agno_state_that_the_first_release_kept_outside_it(tmp_path):
    with recordings.opened(agno_runs, tmp_path) as store:
        mem, other = (store.memory(project=name, user="ada") for name in ("delete_runs", "read_session"))
        entry = mem.entries.get(["agno", "sessions", "chat"])
        store.erase(project="delete_runs", user="ada", session="chat")
        assert agno_runs.db_of(store, mem).get_session("chat") is None
        assert entry.metadata and not any(version.metadata for version in mem.history(entry.id))
        assert agno_runs.db_of(store, other).get_session("chat").session_data
