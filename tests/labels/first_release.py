"""The calls that made `first_release_store`. The first release ran this file; its store is never made again."""

import sys
from contextlib import suppress

import mnemolog


def keyed_writes(mem, receipt):
    """One write with an idempotency key for each way of leaving labels out whose default has since changed."""
    return [
        mem.remember("Ada is in remission", key="health", idempotency_key="record"),
        mem.artifacts.put("lab.txt", "Second result", idempotency_key="artifact"),
        mem.session("s").append("assistant", "Noted", receipt=receipt, idempotency_key="message"),
        mem.entries.put(["tone"], "formal", idempotency_key="entry"),
    ]


def agent(mem):
    mem.search("diagnosis")
    return [
        mem.session("s").append("assistant", "Sorry"),
        mem.artifacts.put("note.txt", "A note"),
        mem.remember("Note"),
    ]


def make(folder):
    with mnemolog.open(folder, embedder=None) as store:
        mem = store.memory(user="ada")
        mem.remember("A diagnosis", classification="restricted", purposes=["care"])
        mem.remember("Ada is ill", key="health", classification="restricted")
        mem.artifacts.put("lab.txt", "First result", classification="restricted")
        keyed_writes(mem, mem.search("diagnosis").receipt)
        with mem.run("finished"):
            agent(mem)
        with suppress(KeyboardInterrupt), mem.run("interrupted"):
            agent(mem)
            raise KeyboardInterrupt


if __name__ == "__main__":
    make(sys.argv[1])
