"""What the first release stored in an encoded form can be read without the frameworks that wrote it."""

import tarfile
from pathlib import Path

import pytest

import mnemolog
from mnemolog.domain.encodings import checkpoint_parts
from tests.encodings.first_release import KEY, SECRET, agent


@pytest.fixture
def old(tmp_path):
    with tarfile.open(Path(__file__).with_name("first_release.tar.gz")) as packed:
        packed.extractall(tmp_path, filter="data")
    with mnemolog.open(tmp_path, embedder=None) as store:
        yield store


def test_split_and_pickled_text_is_found_exported_and_erased(old):
    exported = str(old.audit.export(user="ada").rows)
    for text in ("Zoe Quennell", "Priscilla Thornquist", "Firstpart", "w999x", "Lastpart"):
        assert text in exported and len(old.find(text)) > 0
        old.erase(items=old.find(text))
        assert len(old.find(text)) == 0


def test_a_phrase_is_found_across_the_cut_between_two_parts(old, monkeypatch):
    phrase = " ".join(f"w{number}x" for number in range(480, 720))
    assert len(old.find(phrase)) == 2
    monkeypatch.setattr(checkpoint_parts, "across_cut", lambda before, after: [])
    assert len(old.find(phrase)) == 0


@pytest.mark.parametrize(("session", "name"), [("history", "Thornquist"), ("agno", "Vexley")])
def test_erasing_a_message_takes_the_adapters_own_copy(old, session, name):
    chat = old.memory(user="ada").session(session)
    assert len(old.find(name)) == 2
    old.erase(items=[chat.messages()[0].id])
    assert len(old.find(name)) == 0
    assert len(old.find("raining")) == 2 and len(old.find("Firstpart")) == 1


def test_runs_that_hold_credentials_replay_and_their_forks_hold_none(old):
    def offline(request):
        raise AssertionError("A replay sent a request.")

    mem = old.memory(user="ada")
    with mem.replay("plain"):
        assert agent(offline) == "Zoe Quennell"
    with old.memory(tenant="screened").replay("screened"):
        assert agent(offline, KEY) == "Zoe Quennell"
    holding = len(old.find(SECRET))
    with mem.fork("plain", "fork", after=2):
        agent(offline)
    with mem.replay("fork"):
        assert agent(offline) == "Zoe Quennell"
    assert len(old.find(SECRET)) == holding == 2
    with pytest.raises(mnemolog.Diverged), mem.replay("plain"):
        agent(offline, "Another question")
