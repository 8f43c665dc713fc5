import sys
import traceback

import pytest

from mnemolog import Invalid, Unavailable
from mnemolog.domain.ports import BlobName
from mnemolog.infrastructure import bucket
from mnemolog.infrastructure.blob_places import FIRST_AREA, BlobPlace
from mnemolog.infrastructure.places import place_at

NAME = BlobName("aa", "01")


@pytest.fixture
def at():
    return lambda place: BlobPlace(place_at(place, "The place for blobs"), "10").area(FIRST_AREA)


def shown(caught):
    return "".join(traceback.format_exception(caught.value))


@pytest.mark.parametrize("place", ["", 7, "s3://", "s3:/b1/x", "gs://b1", "s3://b1/../x", "s3://me:hunter2@b1/x"])
def test_a_bad_place_is_refused_without_being_repeated(at, place):
    with pytest.raises(Invalid, match="s3://bucket/prefix") as caught:
        at(place)
    assert "hunter2" not in shown(caught)


@pytest.mark.parametrize(
    ("name", "value"), [("AWS_ENDPOINT_URL", "http://me:hunter2@127.0.0.1"), ("AWS_ACCESS_KEY_ID", "hunter2\n")]
)
def test_a_malformed_variable_is_named_but_not_shown(monkeypatch, name, value):
    monkeypatch.setenv(name, value)
    with pytest.raises(Invalid, match=name) as caught:
        bucket._check_environment()
    assert "hunter2" not in shown(caught)


def test_missing_credentials_are_not_looked_for(monkeypatch):
    monkeypatch.delenv("AWS_ACCESS_KEY_ID")
    with pytest.raises(Unavailable, match="no credentials"):
        bucket._check_environment()


def test_the_missing_extra_is_named(at, monkeypatch):
    monkeypatch.setitem(sys.modules, "obstore.exceptions", None)
    with pytest.raises(Unavailable, match=r"pip install '\.\[s3\]'"):
        at("s3://b1")


def test_a_server_that_is_down_is_unavailable(at):
    with pytest.raises(Unavailable, match="AWS_ENDPOINT_URL") as caught:
        at("s3://b1").open(NAME)
    assert "127.0.0.1" not in shown(caught)


def test_wrong_credentials_are_unavailable_and_not_shown(at, s3, monkeypatch):
    monkeypatch.setenv("AWS_ACCESS_KEY_ID", "hunter2")
    with pytest.raises(Unavailable, match="refused") as reading:
        at(s3).open(NAME)
    with pytest.raises(Unavailable, match="refused") as writing, at(s3).stage([b"x"]):
        pass
    assert "hunter2" not in shown(reading) + shown(writing)


def test_a_missing_bucket_is_not_taken_for_a_missing_blob(at, s3):
    with pytest.raises(Unavailable, match="no such bucket"):
        at("s3://absent").open(NAME)


def test_a_stalled_upload_that_was_swept_fails_and_harms_no_earlier_copy(at, s3, impatient, monkeypatch, contents):
    blobs = at(s3)
    with blobs.stage([b"kept"]) as staged:
        blobs.publish(staged, NAME)
    monkeypatch.setattr(blobs, "_beat", lambda staged: None)
    with pytest.raises(Unavailable, match="swept"), blobs.stage([b"kept"]) as staged:
        assert at(s3).drop_abandoned() == 1
        blobs.publish(staged, NAME)
    assert blobs.open(NAME).read() == b"kept" and len(contents(s3)) == 2


def test_publishing_moves_no_bytes(at, s3, monkeypatch):
    blobs, sent, put = at(s3), [], bucket.Bucket.put
    with blobs.stage([bytes(300_000)]) as staged:
        monkeypatch.setattr(bucket.Bucket, "put", lambda self, *given: sent.append(given) or put(self, *given))
        blobs.publish(staged, NAME)
    assert [data for key, data in sent if not key.endswith(".beat")] == [b""]
