"""How `first_release/` was made. Never remake it: it has to be what that release wrote.

With that release installed: `python -m tests.adapters_langgraph.make_first_release_store FOLDER`.
"""

import shutil
import sys
from pathlib import Path

import mnemolog
from tests.adapters_langgraph.graphs import ENCRYPTED, graph_of, say, tell_story
from tests.fakes import Clock

if __name__ == "__main__":
    folder, clock = Path(sys.argv[1]), Clock()
    with mnemolog.open(folder, embedder=None, clock=clock) as store:
        tell_story(store, clock)
        sealed = graph_of(store.memory(tenant="vault", user="bob"), serde=ENCRYPTED, searchable=True)
        say(sealed, "sealed", "I breed axolotls")
    for disposable in ("derived", "leases"):
        shutil.rmtree(folder / disposable, ignore_errors=True)
