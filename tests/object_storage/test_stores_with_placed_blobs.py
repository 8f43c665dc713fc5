import random
import subprocess
import sys

import pytest
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey
from cryptography.hazmat.primitives.serialization import Encoding, NoEncryption, PrivateFormat

import mnemolog
from mnemolog.formats.log_transfer import export_log, import_log
from mnemolog.operations.artifacts import blobs

LARGE = b"\0" + random.Random(2).randbytes(150_000)
DIES = """
import os, sys
from mnemolog.infrastructure.blob_places import FIRST_AREA, BlobPlace
from mnemolog.infrastructure.places import place_at
with BlobPlace(place_at(sys.argv[1], "place"), sys.argv[2]).area(FIRST_AREA).stage([b"qmarker"]):
    os._exit(0)
"""


@pytest.fixture
def placed(path, place):
    with mnemolog.open(path, embedder=None, blobs=place) as store:
        yield store


def test_erasure_leaves_nothing_even_of_an_abandoned_upload(placed, place, contents, impatient, monkeypatch):
    monkeypatch.setattr(blobs, "_TURN_SECONDS", 0)
    for number in range(3):
        placed.memory(tenant="acme", user="ada").artifacts.put("notes", f"qmarker {number}")
    placed.memory(tenant="acme", user="ben").artifacts.put("notes", "kept")
    subprocess.run([sys.executable, "-c", DIES, place, placed.engine.log.id], check=True)
    assert b"".join(contents(place).values()).count(b"qmarker") == 4
    placed.erase(tenant="acme", user="ada", reason="asked")
    assert b"".join(contents(place).values()) == b"kept" and placed.verify().ok


def test_verify_finds_a_lost_blob_and_tidy_a_stray_one(placed):
    placed.memory().artifacts.put("data", LARGE)
    stored = placed.engine.blobs
    [name] = stored.names()
    with stored.stage([b"stray"]) as staged:
        stored.publish(staged, name._replace(digest="00"))
    assert placed.tidy() == 1 and placed.verify().ok and placed.status()
    stored.delete(name)
    assert "is missing" in placed.verify().problems[0].text


def test_a_backup_and_a_log_export_hold_the_blobs(placed, tmp_path):
    placed.memory().artifacts.put("data", LARGE)
    assert placed.backup(tmp_path / "backup").blobs == export_log(placed, tmp_path / "log.jsonl").blobs == 1
    mnemolog.restore(tmp_path / "backup", tmp_path / "restored", receipts=placed)
    import_log(tmp_path / "log.jsonl", tmp_path / "imported")
    for copy in ("restored", "imported"):
        with mnemolog.open(tmp_path / copy, embedder=None) as store:
            assert store.memory().artifacts.read("data") == LARGE


def test_nodes_share_a_bucket_and_an_erasure_stops_a_reader(postgres, s3, tmp_path):
    url = postgres.url()
    key = Ed25519PrivateKey.from_private_bytes(bytes(32)).private_bytes(
        Encoding.PEM, PrivateFormat.PKCS8, NoEncryption()
    )
    with (
        mnemolog.open(url, node=tmp_path / "a", blobs=s3, embedder=None, signing_key=key) as one,
        mnemolog.open(url, node=tmp_path / "b", blobs=s3, embedder=None, signing_key=key) as other,
    ):
        one.memory(tenant="acme", user="ada").artifacts.put("data", LARGE)
        artifacts = other.memory(tenant="acme", user="ada").artifacts
        assert artifacts.read("data") == LARGE
        with artifacts.open("data") as reader:
            reader.read(10)
            one.erase(tenant="acme", user="ada", reason="asked")
            with pytest.raises(mnemolog.Erased):
                reader.read()
