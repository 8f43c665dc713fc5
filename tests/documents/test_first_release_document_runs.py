"""Runs that the first release recorded while it put documents or built prompts still replay."""

from tests.releases import recordings
from tests.releases.recordings import document_runs

TestRuns = recordings.tests_of(document_runs)
