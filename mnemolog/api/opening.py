"""Opening a store in this process."""

import os
from contextlib import ExitStack
from pathlib import Path

from mnemolog.api.generated.store import Store
from mnemolog.domain.errors import Invalid, NotFound, Unavailable
from mnemolog.domain.ports import Embedder
from mnemolog.domain.times import Clock
from mnemolog.domain.values import check_name
from mnemolog.engine.engine import Engine
from mnemolog.engine.node_wiring import is_postgres, wire_node
from mnemolog.engine.twins import twin
from mnemolog.engine.wiring import (
    LOG_FILE,
    MANIFEST,
    Location,
    folder_at,
    key_or_default,
    keys_in,
    place_or_default,
    wire,
)
from mnemolog.infrastructure import private_files
from mnemolog.infrastructure.embedders import DEFAULT_MODEL, local_embedder
from mnemolog.infrastructure.staging import UNFINISHED
from mnemolog.infrastructure.store_folder import has_had_events
from mnemolog.operations.artifacts import blobs
from mnemolog.operations.erasure.eraser import Eraser
from mnemolog.operations.retention.expiry import AutomaticExpiry
from mnemolog.operations.storage import unfinished_copies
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
    """Open the store in a folder or at a postgresql:// URL, making it first unless `create` is false.

    `embedder` is a model's name, an object with `.name` and `.embed(texts)`, or None for keywords only. `clock` returns
    the time as an aware datetime. `signing_key` is an Ed25519 private key in PEM, to use instead of `keys/`.
    `reranker` takes a query and a list of texts, and returns a number for each: the higher, the more relevant.
    `node` is the folder for this machine's copy of a log on PostgreSQL. `blobs` is a folder or an s3:// URL. Those two
    default to $MNEMOLOG_NODE and $MNEMOLOG_BLOBS, and the key to the file that $MNEMOLOG_SIGNING_KEY names.
    """
    if clock is not None and not callable(clock):
        raise Invalid("clock must be a function that returns an aware datetime.")
    if reranker is not None and not callable(reranker):
        raise Invalid("reranker must be a function of a query and a list of texts that returns a number for each.")
    if is_postgres(path):
        engine = wire_node(str(path), node, blobs, signing_key, _embedder(embedder), clock, create)
    elif node is None:
        engine = _wire_folder(folder_at(path, "store"), blobs, signing_key, _embedder(embedder), clock, create)
    else:
        raise Invalid("node= is for a log on PostgreSQL. A store in a folder keeps everything there: leave it out.")
    return _started(engine._replace(reranker=reranker, expiry=AutomaticExpiry(engine)))


aopen = twin(open)


def _wire_folder(
    folder: Path, place: Location | None, signing_key: bytes | str | None, embedder: Embedder | None,
    clock: Clock | None, create: bool,
) -> Engine:  # fmt: skip
    keys = keys_in(folder, key_or_default(signing_key))
    try:
        _require_a_store(folder, create)
        private_files.make_folder(folder, durable=True)
    except OSError as error:
        raise Unavailable(f"{folder} can't be used as a store's folder ({error.strerror}). Choose another.") from error
    return wire(folder, keys, embedder, clock, blobs=place_or_default(place, "MNEMOLOG_BLOBS"))


def _started(engine: Engine) -> Store:
    with ExitStack() as on_failure:
        store = on_failure.enter_context(Store(engine))
        blobs.settle(engine)
        unfinished_copies.try_to_drop_abandoned(engine)
        if engine.node:
            engine.node.start()
        Eraser(engine).finish_abandoned()
        on_failure.pop_all()
    return store


def _require_a_store(folder: Path, create: bool) -> None:
    if (folder / UNFINISHED).exists():
        raise Invalid(f"{folder} is a restore, import, migration or backup that has not finished. Run that again.")
    if (folder / LOG_FILE).exists():
        return
    if (folder / MANIFEST).exists():
        raise Invalid(f"{folder} is a backup, not a store. Make a store from it with `mnemolog restore`.")
    if not create and not has_had_events(folder / LOG_FILE):
        raise NotFound(f"There is no store in {folder}. Check the path, or write something to create one.")


def _embedder(embedder: object) -> Embedder | None:
    if embedder is None:
        return None
    if isinstance(embedder, str):
        return local_embedder(check_name(embedder, "embedder"))
    if not isinstance(getattr(embedder, "name", None), str) or not callable(getattr(embedder, "embed", None)):
        raise Invalid("embedder must be None, a model's name, or an object with a .name and .embed(texts).")
    return embedder  # type: ignore[return-value]
