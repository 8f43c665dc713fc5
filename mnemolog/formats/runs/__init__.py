"""Runs as files: our own export, and other tools' trajectories and transcripts."""

from mnemolog.domain.runs.run_data import AddedRuns, RunData, StepData, tree_of
from mnemolog.formats.runs.exports import export_run
from mnemolog.formats.runs.imports import import_runs
from mnemolog.formats.runs.replays import Replay, replay_file

__all__ = ["AddedRuns", "Replay", "RunData", "StepData", "export_run", "import_runs", "replay_file", "tree_of"]
