"""The one place where a stored run becomes a recording, to be played back, compared or dumped."""

from mnemolog.engine.runs.run_store import StoredRun
from mnemolog.engine.step_inputs import bind_recorded_calls
from mnemolog.replay.runs.recording import Recording


def recording_of(run: StoredRun) -> Recording:
    return bind_recorded_calls(Recording(run.name, run.journal, run.events, run.by_order))
