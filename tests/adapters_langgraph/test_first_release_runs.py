"""Runs that the first release recorded through the saver and the store still replay."""

from tests.releases import recordings
from tests.releases.recordings import langgraph_runs

TestRuns = recordings.tests_of(langgraph_runs)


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
