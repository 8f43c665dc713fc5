"""What both kinds of blob store promise."""

import random
import subprocess
import sys
import tracemalloc

import pytest

from mnemolog import Invalid
from mnemolog.domain.ports import BlobName
from mnemolog.infrastructure.blob_places import FIRST_AREA, BlobPlace
from mnemolog.infrastructure.places import place_at

ONE, TWO, OTHER = BlobName("aa", "01"), BlobName("aa", "012"), BlobName("aab", "01")
LARGE = random.Random(1).randbytes(200_000)
DIES = """
import os, sys
from mnemolog.domain.ports import BlobName
from mnemolog.infrastructure.blob_places import FIRST_AREA, BlobPlace
from mnemolog.infrastructure.places import place_at
blobs = BlobPlace(place_at(sys.argv[1], "place"), "10").area(FIRST_AREA)
with blobs.stage([b"abandoned"]), blobs.stage([b"published"]) as staged:
    blobs.publish(staged, BlobName("aa", "01"))
    os._exit(0)
"""


@pytest.fixture
def node(place):
    return lambda log="10": BlobPlace(place_at(place, "place"), log).area(FIRST_AREA)


def put(blobs, name, *chunks):
    with blobs.stage(chunks) as staged:
        return blobs.publish(staged, name)


def read(blobs, name):
    with blobs.open(name) as file:
        return file.read()


@pytest.mark.parametrize("size", [0, 2**16, len(LARGE)])
def test_what_one_node_publishes_another_reads(node, size):
    assert put(node(), ONE, LARGE[:size][:7], b"", LARGE[7:size])
    assert read(node(), ONE) == LARGE[:size] and list(node().names()) == [ONE] and node().open(TWO) is None


def test_putting_again_leaves_one_copy_and_spares_a_reader(node, place, contents):
    put(node(), ONE, LARGE)
    with node().open(ONE) as reader:
        start = reader.read(10)
        assert not put(node(), ONE, LARGE)
        assert start + reader.read() == LARGE
    assert sum(map(len, contents(place).values())) == len(LARGE)


def test_putting_again_repairs(node):
    put(node(), ONE, b"damaged")
    put(node(), ONE, b"sound")
    assert read(node(), ONE) == b"sound"


def test_deletes_take_only_what_they_name_and_can_be_repeated(node, place, contents):
    blobs = node()
    for name in (ONE, TWO, OTHER):
        put(blobs, name, b"x")
    assert set(blobs.names("aa")) == {ONE, TWO}
    for _ in range(2):
        blobs.delete(ONE)
        assert set(blobs.names()) == {TWO, OTHER}
    for _ in range(2):
        blobs.delete_partition("aa")
        assert list(blobs.names()) == [OTHER]
    blobs.delete(OTHER)
    assert contents(place) == {}


def test_what_is_not_published_goes_and_the_callers_error_is_its_own(node, place, contents):
    def failing():
        yield LARGE
        raise OSError("the caller's")

    with node().stage([LARGE]):
        assert list(node().names()) == []
    with pytest.raises(OSError, match="the caller's"), node().stage(failing()):
        pass
    assert contents(place) == {}


def test_logs_that_share_a_place_keep_apart(node, place, contents):
    put(node("10"), ONE, b"x")
    assert list(node("1").names()) == [] and {key.split("/")[0] for key in contents(place)} == {"10"}


def test_a_sweep_spares_another_nodes_upload(node):
    def chunks():
        yield LARGE
        assert node().drop_abandoned() == 0
        yield b"end"

    blobs = node()
    with blobs.stage(chunks()) as staged:
        assert node().drop_abandoned() == 0
        blobs.publish(staged, ONE)
    assert read(blobs, ONE) == LARGE + b"end"


def test_a_sweep_takes_what_a_dead_writer_had_not_published(node, place, contents, impatient):
    subprocess.run([sys.executable, "-c", DIES, place], check=True)
    assert b"abandoned" in contents(place).values()
    assert [node().drop_abandoned(), node().drop_abandoned()] == [1, 0]
    assert b"".join(contents(place).values()) == read(node(), ONE) == b"published"


def test_memory_does_not_grow_with_the_blob(node):
    blobs = node()
    tracemalloc.start()
    try:
        with blobs.stage(LARGE[:50_000] for _ in range(80)) as staged:
            blobs.publish(staged, ONE)
        with blobs.open(ONE) as file:
            assert sum(map(len, iter(lambda: file.read(50_000), b""))) == 4_000_000
        assert tracemalloc.get_traced_memory()[1] < 1_000_000
    finally:
        tracemalloc.stop()


def test_a_name_is_never_a_path(node):
    with pytest.raises(Invalid):
        node().delete_partition("..")
    with pytest.raises(Invalid):
        node().open(BlobName("aa", ""))
