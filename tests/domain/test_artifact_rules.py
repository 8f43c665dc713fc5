"""What a put of an artifact decides: its version, its labels and the name of its blob."""

import pytest

from mnemolog.domain import artifacts
from mnemolog.domain.access import Refusal
from mnemolog.domain.artifacts import ArtifactBody, ArtifactLabels, ArtifactRegistered
from mnemolog.domain.ids import new_id
from mnemolog.domain.names import Address
from mnemolog.domain.sessions import SessionStarted
from tests.domain.scenario import Scenario

UNSAID = ArtifactLabels(classification=None, session=None, subjects=None, sources=(), purposes=None, trust=None)


def put(batch, access, name="report.md", **labels):
    body = ArtifactBody(name, "text/markdown", "ab" * 32)
    return artifacts.register(batch, access, body, 5, UNSAID._replace(**labels))


def place(event):
    return event.envelope.stream, event.envelope.version


def test_a_first_version_is_internal_and_stated():
    assert Scenario(user="ada").when(put) == [ArtifactRegistered("internal", 5, trust="stated")]


def test_the_same_name_is_the_next_version_and_another_name_is_another_artifact():
    scene = Scenario(user="ada")
    (first,), (second,), (other,) = scene.given(put), scene.given(put), scene.given(put, "other.md")
    assert place(second) == (first.envelope.stream, 2)
    assert other.envelope.stream != first.envelope.stream and other.envelope.version == 1


def test_a_version_keeps_the_labels_that_it_does_not_mention():
    scene = Scenario(user="ada")
    (first,) = scene.given(put, classification="restricted", purposes=("care",), subjects=("ben",))
    assert scene.when(put) == [ArtifactRegistered("restricted", 5, purposes=first.envelope.facts.purposes)]
    assert scene.written[0].envelope.subjects == first.envelope.subjects != ()


def test_an_artifact_is_as_sensitive_and_as_doubtful_as_its_source():
    scene = Scenario(user="ada")
    (source,) = scene.given(put, "leak.md", classification="restricted", trust="untrusted")
    cited = (source.envelope.reference,)
    assert scene.when(put, sources=cited) == [ArtifactRegistered("restricted", 5, trust="untrusted")]
    assert scene.written[0].envelope.sources == cited


def test_a_source_that_does_not_exist_is_refused():
    with pytest.raises(Refusal, match="not_found"):
        Scenario(user="ada").when(put, sources=(f"{new_id()}.1",))


def test_naming_a_new_session_starts_it():
    scene = Scenario(user="ada")
    facts = scene.when(put, session="chat")
    assert facts == [SessionStarted(), ArtifactRegistered("internal", 5, scene.written[0].envelope.stream)]


def test_equal_content_shares_a_blob_only_within_one_partition():
    scene = Scenario(user="ada")
    scene.given(put)
    first = scene.result
    scene.given(put, "copy.md")
    assert scene.result == first
    scene.address = Address(user="bo")
    scene.given(put)
    assert scene.result[1] != first[1]
