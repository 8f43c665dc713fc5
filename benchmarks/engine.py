"""Importing and rebuilding, against bare SQLite with the same durability."""

from collections.abc import Iterator
from functools import partial
from pathlib import Path

import mnemolog
from benchmarks import bare, corpus
from benchmarks.harness import Figure, Options, folder, seconds, speed_ratio
from mnemolog.formats.messages import import_file


def _until_searchable(store: mnemolog.Store, file: Path, query: str) -> None:
    import_file(store.memory(), file)
    if not store.memory(user="user-0").search(query):
        raise RuntimeError("The first message was not found.")


def index(options: Options) -> Iterator[Figure]:
    """Import and rebuild with no embedder, against bare inserts into a table with FTS5."""
    count = options.scaled(100_000)
    texts = list(corpus.texts(count, options.data))
    floor, imports, rebuilds = [], [], []
    for _ in range(options.rounds):
        with folder() as work, mnemolog.open(work / "store", embedder=None) as store:
            file = corpus.write_file(work / "messages.jsonl", count, options.data)
            imports.append(seconds(partial(_until_searchable, store, file, texts[0])))
            floor.append(bare.indexing(work / "bare", texts))
            rebuilds.append(seconds(store.rebuild))
    yield speed_ratio("Import until searchable / bare FTS5 inserts", count, imports, floor, 0.15)
    yield speed_ratio("Rebuild of all views / bare FTS5 inserts", count, rebuilds, floor, 0.25)
