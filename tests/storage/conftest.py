import pytest

import mnemolog
from tests.cli.conftest import cli  # noqa: F401


@pytest.fixture
def opened(clock):
    """Opens further stores, and closes them."""
    stores = []

    def open_store(folder):
        stores.append(mnemolog.open(folder, embedder=None, clock=clock, create=False))
        return stores[-1]

    yield open_store
    for store in stores:
        store.close()


@pytest.fixture
def files_with():
    return lambda folder, text: [f.name for f in folder.rglob("*") if f.is_file() and text.encode() in f.read_bytes()]


@pytest.fixture
def people(store):
    for user, word in (("ada", "zanzibar"), ("ben", "timbuktu")):
        mem = store.memory(tenant="acme", user=user)
        said = mem.session("s").append("user", f"I live in {word}")
        mem.remember(f"Lives in {word}", key="city", sources=[said.id])
        mem.artifacts.put("map.bin", b"\xff\x00" + word.encode())
