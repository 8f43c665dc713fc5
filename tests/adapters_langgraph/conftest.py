import shutil
from pathlib import Path

import pytest

import mnemolog
from tests.adapters_langgraph import graphs

FIRST_RELEASE = Path(__file__).parent / "first_release"


@pytest.fixture
def old_store(tmp_path, clock, behind):
    """The story as the first release wrote it, on day 29."""
    shutil.copytree(FIRST_RELEASE, tmp_path / "old")
    clock.advance(days=29)
    with mnemolog.open(tmp_path / "old", embedder=None, clock=clock) as opened, behind(opened) as chosen:
        yield chosen


@pytest.fixture(params=["today", "first release"])
def told(request, clock, behind):
    """A store that holds the story, on day 29. Naming `behind` has its tests run on the other back ends too."""
    if request.param == "first release":
        return request.getfixturevalue("old_store")
    graphs.tell_story(store := request.getfixturevalue("store"), clock)
    return store


@pytest.fixture
def ada(told):
    return told.memory(tenant="acme", user="ada")
