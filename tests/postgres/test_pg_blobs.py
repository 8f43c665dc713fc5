"""With no place named for them, artifacts' bytes are in the database, and so belong to no one node."""

import random
import shutil
from contextlib import closing

import pytest

import mnemolog
from mnemolog.domain.ports import BlobName
from tests.governance.traces import on_disk
from tests.postgres.test_pg_nodes import cluster  # noqa: F401

psycopg = pytest.importorskip("psycopg")
MIB = 2**20


@pytest.fixture
def nodes(cluster):  # noqa: F811
    return cluster


def artifacts(store):
    return store.memory(tenant="acme", user="ada").artifacts


@pytest.mark.parametrize("size", [0, 10, MIB, 2 * MIB + 1])
def test_an_artifact_outlives_the_node_that_stored_it(nodes, tmp_path, size):
    content = random.Random(size).randbytes(size)
    with nodes.open("a") as first:
        artifacts(first).put("plan", [content[:7], b"", content[7:]])
    shutil.rmtree(tmp_path / "a")
    second = nodes.open("b")
    assert artifacts(second).read("plan") == content and second.verify().ok


def test_an_erasure_on_another_node_deletes_the_bytes(nodes):
    first, second = nodes.open("a"), nodes.open("b")
    put = artifacts(second).put("plan", "qzanzibar")
    artifacts(second).put("other", "stays")
    first.erase(tenant="acme", items=[put.id])
    assert nodes.sql("SELECT bytes FROM blobs") == [(b"stays",)]


def test_damage_is_reported_and_putting_again_repairs_it_under_a_reader(nodes):
    store, content = nodes.open("a"), b"x" * (2 * MIB)
    artifacts(store).put("plan", content)
    nodes.sql("UPDATE blobs SET bytes = 'y' WHERE part = 1")
    with pytest.raises(mnemolog.Corrupt):
        artifacts(store).read("plan")
    with artifacts(store).open("plan") as reader:
        start = reader.read(10)
        artifacts(store).put("plan", content)
        assert start + reader.read() == content


def test_an_upload_is_dropped_only_once_its_writer_is_gone(nodes):
    first, second = nodes.open("a"), nodes.open("b")
    blobs = first.engine.blobs
    with blobs.stage([b"half"]) as staged:
        assert second.tidy() == 0
        with closing(blobs._writers[staged]) as writer:
            writer.execute("SELECT pg_advisory_unlock_all()")  # the server does so too, but only a moment later
        assert second.tidy() == 1
        with pytest.raises(mnemolog.Unavailable):
            blobs.publish(staged, BlobName("aa", "01"))
    assert nodes.sql("SELECT count(*) FROM blobs") == [(0,)]


def test_blobs_in_a_nodes_own_folder_are_still_read_and_erased(nodes, tmp_path):
    with nodes.open("a", blobs=tmp_path / "a" / "blobs") as before:
        artifacts(before).put("plan", b"\xffqzanzibar")
    store = nodes.open("a")
    assert artifacts(store).read("plan") == b"\xffqzanzibar" and store.verify().ok
    store.erase(tenant="acme", user="ada")
    assert not on_disk(tmp_path / "a", "qzanzibar")


def test_a_node_moves_the_blobs_in_its_folder_to_the_table_when_it_opens(nodes, tmp_path):
    with nodes.open("a", blobs=tmp_path / "a" / "blobs") as before:
        artifacts(before).put("plan", b"\xffqzanzibar")
        erased = artifacts(before).put("gone", b"\xffqzerased")
    other = nodes.open("b")
    other.erase(tenant="acme", items=[erased.id])
    nodes.open("a").close()
    assert artifacts(other).read("plan") == b"\xffqzanzibar" and other.verify().ok
    assert nodes.sql("SELECT bytes FROM blobs") == [(b"\xffqzanzibar",)]
    assert not on_disk(tmp_path / "a" / "blobs", "qz")


def test_a_role_that_cannot_make_the_table_is_told_what_to_do(nodes):
    nodes.open("owner")
    role = nodes.schema
    nodes.sql(f"CREATE ROLE {role} LOGIN; GRANT USAGE ON SCHEMA {role} TO {role}")
    nodes.sql(f"GRANT ALL ON ALL TABLES IN SCHEMA {role} TO {role}")
    store = nodes.open("a", nodes.url.replace("postgres@", f"{role}@"))
    with pytest.raises(mnemolog.Unavailable, match="MNEMOLOG_BLOBS"):
        artifacts(store).put("plan", "text")
    assert artifacts(store).list() == []


def test_blobs_in_the_database_are_still_read_and_erased_once_a_place_is_named(nodes, tmp_path):
    with nodes.open("a") as before:
        artifacts(before).put("plan", "qzanzibar")
    store = nodes.open("a", blobs=tmp_path / "shared")
    assert artifacts(store).read("plan") == b"qzanzibar" and store.verify().ok
    store.erase(tenant="acme", user="ada")
    assert nodes.sql("SELECT count(*) FROM blobs") == [(0,)]
