"""Input at each limit, and far past it. Run as a module, this tries cases under caps on memory and processor time."""

import gzip
import itertools
import resource
import sys
import tarfile
from functools import reduce
from pathlib import Path

import mnemolog
from mnemolog.formats import seals, tandem
from mnemolog.formats.messages import import_file
from mnemolog.formats.runs import import_runs

DATA_BYTES = 1536 * 2**20
CPU_SECONDS = 60
KIB, MIB, HUGE = 2**10, 2**20, 2**62
MESSAGE = {"role": "user", "content": "Hi"}


def nested(depth):
    return reduce(lambda inner, _: [inner], range(depth), 0)


def monsters():
    """Small in memory, and far too large or deep once written out."""
    loop = []
    loop += [loop, loop]
    doubled = reduce(lambda inner, _: [inner, inner], range(50), "x")
    return [nested(100_000), loop, doubled, ["x" * MIB] * 100_000, [2**8000] * 2_000_000]


def file(name, data=b"", size=None):
    """With `size`, the rest is a hole, which takes no room on the disk."""
    (path := Path(name)).parent.mkdir(exist_ok=True)
    with path.open("wb") as opened:
        opened.write(data)
        opened.truncate(size)
    return path


def endless(name, start=b'{"a": "'):
    return file(name, start + b"x" * 100_000, 8 * 2**30)


def deep(name):
    return file(name, b'{"role": "user", "session": "s", "content": ' + b"[" * 100_000)


def archive(kind):
    """Five megabytes, which unpack to one member or one header of five gigabytes."""
    member = tarfile.TarInfo("run_state.json")
    member.size, member.type = 5 * 2**30, kind
    return file("run.tar.gz", gzip.compress(member.tobuf(tarfile.GNU_FORMAT)) + gzip.compress(bytes(MIB)) * 5120)


def names(count):
    return [str(number) for number in range(count)]


def rules(count):
    return [{"category": name, "keep": "forever"} for name in names(count)]


def add_run(mem, tree):
    mem.runs.add("r", [mnemolog.StepData("one", result=tree)])


def table(columns):
    row = "s,user,Hi" + "," * (columns - 3)
    return file("wide.csv", f"session,role,content\n{row}\n".encode())


def cases(mem):
    """For each limit: a call, what gives input that it must accept, and what gives inputs that it must refuse."""
    chat = mem.session("s")
    return {
        "message": (
            lambda v: chat.append("user", v),
            lambda: "x" * (16 * MIB - 99),
            lambda: ["x" * 2**28, *monsters()],
        ),
        "record": (mem.remember, lambda: "x" * (MIB - 99), lambda: ["x" * 2**28]),
        "metadata": (lambda v: mem.remember("x", metadata={"v": v}), lambda: "x" * (256 * KIB - 9), monsters),
        "nesting": (lambda v: mem.remember("x", metadata={"v": v}), lambda: nested(63), lambda: [nested(64)]),
        "number": (lambda v: chat.append("user", [v]), lambda: 2**8191, lambda: [2**8192, 1 << 2**28]),
        "entry": (lambda v: mem.entries.put(["a"], v), lambda: "x" * (MIB - KIB), monsters),
        "where": (lambda v: mem.records(where={"a": v}), lambda: nested(63), monsters),
        "step": (lambda v: add_run(mem, v), lambda: "x" * (64 * MIB - KIB), monsters),
        "typed": (mnemolog.formats.runs.tree_of, lambda: nested(64), monsters),
        "batch": (
            chat.extend,
            lambda: [MESSAGE] * 10_000,
            lambda: [itertools.repeat(MESSAGE), [{"role": "user", "content": "x" * MIB}] * 9999],
        ),
        "name": (lambda v: mem.remember("x", key=v), lambda: "x" * 1024, lambda: ["x" * 1025, "x" * 2**28]),
        "references": (
            lambda v: mem.remember("x", subjects=v),
            lambda: names(1000),
            lambda: [range(HUGE), map(str, itertools.count())],
        ),
        "query": (mem.search, lambda: "a " * 16_384, lambda: ["a " * 2**27]),
        "hits": (lambda v: mem.search("a", v), lambda: 1000, lambda: [1001, HUGE]),
        "expand": (lambda v: mem.search("a", expand=v), lambda: 5, lambda: [6, HUGE]),
        "budget": (lambda v: mem.context("a", budget=v), lambda: 10**9, lambda: [10**400]),
        "feed": (lambda v: mem.feed(limit=v), lambda: 1000, lambda: [1001, HUGE]),
        "contracts": (mem.contracts.replace, lambda: rules(200), lambda: [rules(201), rules(1) * 10**7]),
        "document": (
            lambda v: mnemolog.import_documents(mem, v),
            lambda: file("a.txt", b"x" * 2**22),
            lambda: [endless("b.md"), file("c.md", b"x" * 2**23)],
        ),
        "columns": (lambda v: import_file(mem, table(v)), lambda: 16_384, lambda: [16_385, 10**7]),
        "message-files": (
            lambda v: import_file(mem, v),
            None,
            lambda: [endless("a.json"), endless("b.csv", b"role,content\n"), deep("c.json")],
        ),
        "foreign-files": (
            lambda v: mnemolog.import_memories(mem, v),
            None,
            lambda: [endless("a.json"), deep("b.json"), endless("c/MEMORY.md").parent],
        ),
        "run-files": (lambda v: import_runs(mem, v), None, lambda: [endless("a.json"), deep("b.json")]),
        "log-files": (lambda v: mnemolog.import_log(v, "made"), None, lambda: [endless("a.json"), deep("b.json")]),
        "toml": (
            lambda v: mnemolog.load_contracts(mem, v),
            None,
            lambda: [endless("a.toml"), file("b.toml", b"a=" + b"[\n" * 20_000)],
        ),
        "tandem": (
            lambda v: tandem.read_folder(mem, v),
            None,
            lambda: itertools.chain(
                [endless("a/run_state.json").parent],
                map(archive, (tarfile.REGTYPE, tarfile.GNUTYPE_LONGNAME, tarfile.XHDTYPE)),
            ),
        ),
        "backup": (lambda v: mnemolog.restore(v, "made"), None, lambda: [endless("a/backup.json").parent]),
        "seal": (seals.read_seal, None, lambda: [endless("a.txt")]),
        "proof": (seals.read_proof, None, lambda: [endless("a.txt"), deep("b.json")]),
    }


def main(chosen):
    resource.setrlimit(resource.RLIMIT_DATA, (DATA_BYTES, DATA_BYTES))
    resource.setrlimit(resource.RLIMIT_CPU, (CPU_SECONDS, CPU_SECONDS))
    for name in chosen:
        print(name, flush=True)
        with mnemolog.open(f"store-{name}", embedder=None) as store:
            call, within, past = cases(store.memory(agent="helper"))[name]
            before = store.engine.log.end().position
            for number, given in enumerate(past()):
                try:
                    call(given)
                except (mnemolog.LimitExceeded, mnemolog.Invalid):
                    assert store.engine.log.end().position == before and not Path("made").exists()
                else:
                    sys.exit(f"{name}: input {number} was accepted")
            if within:
                call(within())


if __name__ == "__main__":
    main(sys.argv[1:])
