"""What happens when a store is opened: its parts are wired, and what a crash left behind is put right."""

from contextlib import ExitStack

from mnemolog.engine.engine import Engine
from mnemolog.engine.node_wiring import is_postgres, wire_node
from mnemolog.engine.wiring import OpenOptions, wire_folder
from mnemolog.infrastructure.places import Location
from mnemolog.operations.artifacts import blobs
from mnemolog.operations.erasure.eraser import Eraser
from mnemolog.operations.retention.expiry import AutomaticExpiry
from mnemolog.operations.storage import unfinished_copies
from mnemolog.projections.search.options import Reranker


def open_engine(path: Location, options: OpenOptions, reranker: Reranker | None = None) -> Engine:
    """Open the store in a folder or at a URL, ready for use. The caller must close it."""
    wired = wire_node(str(path), options) if is_postgres(path) else wire_folder(path, options)
    engine = wired._replace(reranker=reranker, expiry=AutomaticExpiry(wired))
    with ExitStack() as on_failure:
        on_failure.callback(engine.close)
        blobs.settle(engine)
        unfinished_copies.try_to_drop_abandoned(engine)
        if engine.node:
            # The node must not hold itself, or a store that is dropped without being closed would keep its thread.
            engine.node.start(Eraser(wired._replace(node=None)).clear_files)
        Eraser(engine).finish_abandoned()
        on_failure.pop_all()
    return engine
