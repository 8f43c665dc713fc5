from contextlib import ExitStack

import mnemolog
from mnemolog.domain.names import Address
from mnemolog.engine.engine import Engine
from mnemolog.engine.handle import Handle
from mnemolog.engine.local_transport import LocalTransport


def test_a_handle_uses_the_log_views_and_blobs_that_the_engine_gives_for_its_tenant(tmp_path):
    with ExitStack() as stack:
        usual, apart = (stack.enter_context(mnemolog.open(tmp_path / name, embedder=None)) for name in "ab")

        class Routing(Engine):
            def for_tenant(self, tenant):
                return (apart if tenant == "acme" else usual).engine

        mem = mnemolog.Memory(LocalTransport(Handle(Routing(*usual.engine), Address("acme", user="ada"))))
        assert mem.remember("Ada likes tea").user == "ada"
        mem.session("s").append("user", "More tea?")
        mem.artifacts.put("menu.bin", b"\0tea")
        assert sorted(hit.text for hit in mem.search("tea")) == ["Ada likes tea", "More tea?"]
        assert mem.artifacts.read("menu.bin") == b"\0tea"
        assert (usual.engine.log.end().position, list(usual.engine.blobs.names())) == (1, [])
        assert mem.erase(user="ada", reason="request").items
        assert (mem.search("tea"), list(apart.engine.blobs.names()), usual.engine.log.end().position) == ([], [], 1)
        assert apart.verify().ok
