"""Whether an erasure costs what it erases, and not what the store holds."""

import statistics
from collections.abc import Iterator
from contextlib import ExitStack
from functools import partial
from pathlib import Path

import mnemolog
from benchmarks import corpus
from benchmarks.harness import Figure, Options, folder, seconds
from mnemolog.formats.messages import import_file

_USER_MESSAGES = 1000  # as the corpus deals them out


def _filled(path: Path, count: int, data: Path | None) -> mnemolog.Store:
    store = mnemolog.open(path, embedder=None)
    import_file(store.memory(tenant="bench"), corpus.write_file(path.with_suffix(".jsonl"), count, data))
    store.sync()
    # The first erasure makes the signing key, and empties the write-ahead logs that the import filled.
    _erase(store, 0)
    return store


def _erase(store: mnemolog.Store, user: int) -> None:
    if store.erase(tenant="bench", user=f"user-{user}").counts["message"] != _USER_MESSAGES:
        raise RuntimeError("The erasure did not take every message of the user.")


def erase(options: Options) -> Iterator[Figure]:
    """Erasing a user of 1,000 messages in a store of a million, against one a tenth the size."""
    small = max(options.scaled(100_000), (options.rounds + 1) * _USER_MESSAGES)
    took: dict[int, list[float]] = {small: [], 10 * small: []}
    with folder() as work, ExitStack() as stack:
        stores = {count: stack.enter_context(_filled(work / str(count), count, options.data)) for count in took}
        for turn in range(options.rounds):
            for count, store in stores.items():
                user = 1 + turn * (count // _USER_MESSAGES - 1) // options.rounds
                took[count].append(seconds(partial(_erase, store, user)))
    ratio = statistics.median(large / little for little, large in zip(*took.values(), strict=True))
    detail = " against ".join(f"{statistics.median(took[count]):.2f} s in {count:,}" for count in reversed(took))
    yield Figure("Erasing a user, ten times the store / the store", ratio, detail, at_most=5)
