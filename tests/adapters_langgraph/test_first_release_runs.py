"""Runs that the first release recorded through the saver and the store still replay."""

import pytest

from tests.releases import recordings
from tests.releases.recordings import langgraph_runs

RUNS = [
    pytest.param(module, code, id=f"{module.__name__.rpartition('.')[2]}.{code.__name__}")
    for module in [langgraph_runs]
    for code in module.RUNS
]


@pytest.mark.parametrize(("module", "code"), RUNS)
def test_a_run_of_the_first_release_replays(module, code, tmp_path):
    recordings.check_replay(module, code, tmp_path)


@pytest.mark.parametrize(("module", "code"), RUNS)
def test_the_same_code_records_and_replays_today(module, code, store):
    recordings.check_todays_replay(module, code, store)


def test_a_saver_that_replayed_an_old_thread_writes_on_what_the_store_has(tmp_path):
    with recordings.opened(langgraph_runs, tmp_path) as store:
        mem, config = store.memory(project="read_thread", user="ada"), langgraph_runs.CONFIG
        graph = langgraph_runs.graph_on(mem)
        with mem.replay("read_thread"):
            graph.get_state(config)
            list(graph.get_state_history(config))
        graph.invoke({"messages": [("user", "bees")]}, config)
        state = langgraph_runs.graph_on(mem).get_state(config).values
        assert langgraph_runs.texts(state) == ["a quokka", "Noted.", "bees", "Noted."]
