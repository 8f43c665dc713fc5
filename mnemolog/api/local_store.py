"""Opening a store in this process."""

import os

from mnemolog.api.generated.store import Store
from mnemolog.domain.errors import Invalid
from mnemolog.domain.ports import Embedder
from mnemolog.domain.times import Clock
from mnemolog.engine.twins import twin
from mnemolog.engine.wiring import (
    OpenOptions,
    embedder_of,
)
from mnemolog.infrastructure.embedders import DEFAULT_MODEL
from mnemolog.operations.storage.startup import open_engine
from mnemolog.projections.search.options import Reranker


def open(
    path: str | os.PathLike[str],
    *,
    embedder: str | Embedder | None = DEFAULT_MODEL,
    reranker: Reranker | None = None,
    clock: Clock | None = None,
    create: bool = True,
    signing_key: bytes | str | None = None,
    node: str | os.PathLike[str] | None = None,
    blobs: str | os.PathLike[str] | None = None,
) -> Store:
    """Open a store, making it first if there is none.

    Args:
        path: The store's folder, or the postgresql:// URL of its log.
        embedder: The name of a local model, an object with `.name` and `.embed(texts)`, or None to search by keywords
            only.
        reranker: A function that takes a query and a list of texts, and returns a number for each. A higher number
            means a more relevant text.
        clock: A function that returns the time as an aware datetime. The default is the system's clock.
        create: Whether to make the store if there is none.
        signing_key: An Ed25519 private key in PEM, to use instead of the one in the store's `keys/`. The default is
            the file that $MNEMOLOG_SIGNING_KEY names.
        node: The folder for this machine's copy of a log on PostgreSQL. The default is $MNEMOLOG_NODE.
        blobs: The folder or s3:// URL where the content of artifacts is kept. The default is $MNEMOLOG_BLOBS, or else
            a place beside the log.

    Raises:
        NotFound: There is no store, and `create` is false.
        Corrupt: The log is damaged, or has lost its newest events.
        Unavailable: The folder or the database can't be used.
    """
    if clock is not None and not callable(clock):
        raise Invalid("clock must be a function that returns an aware datetime.")
    if reranker is not None and not callable(reranker):
        raise Invalid("reranker must be a function of a query and a list of texts that returns a number for each.")
    options = OpenOptions(embedder_of(embedder), clock, create, signing_key, node, blobs)
    return Store(open_engine(path, options, reranker))


aopen = twin(open)
