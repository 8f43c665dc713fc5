"""Runs that the first release recorded through the session still replay."""

from tests.releases import recordings
from tests.releases.recordings import openai_agents_runs

TestRuns = recordings.tests_of(openai_agents_runs)
