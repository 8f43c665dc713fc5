"""Files to fuzz. Each target is given a `Bench`, and returns a function that reads one damaged sample."""

import gzip
import io
import json
import shutil
import tarfile
from contextlib import closing, suppress
from functools import partial
from hashlib import sha256
from pathlib import Path

import apsw
import msgspec
from msgspec.msgpack import Ext

import mnemolog
from mnemolog.formats import seals, tandem
from mnemolog.formats.messages import import_file
from mnemolog.formats.runs import export_run, import_runs
from tests.faults import garbling
from tests.run_files.test_run_import import CHAT
from tests.tandem.test_tandem import STATE, artifact, event, item, lines, patch, task

SAMPLES = Path(__file__).parents[1] / "foreign" / "samples"
AT = "2026-03-22T09:14:00Z"
ROWS = [{"session": "s", "user": "ada", "at": AT, "subjects": ["ben"], "metadata": {"n": 1}, **one} for one in CHAT]
TABLE = f'session,role,content,at,subjects,metadata,topic\ns,user,"Café, ""two""\nlines",{AT},a;b,"{{""n"": 1}}",x\n'
MARKDOWN = (
    "---\ntitle: T\n---\n# One\n\nCafé text.\n\n## Two\n\n- a\n  - b\n\n```py\nx = 1\n```\n\n| a |\n|---|\n| 1 |\n"
)
TOML = '[kinds]\nmessage = "30 days"\nepisode = "forever"\n[categories]\ndrafts = {keep = "12h", reset_on = "done"}\n'
SPELLINGS = [AT, "22/03/2026 9:14 PM", "March 22, 2026", "Sun, 22 Mar 2026 09:14:00 +0100", "1774170840.5", "20260322"]
ENCODINGS = ["utf-8", "utf-8-sig", "utf-16", "utf-16-be", "utf-32", "cp1252", "gb18030", "utf-7"]
SWE = {
    "trajectory": [{"action": "ls", "observation": "a", "response": "Look", "execution_time": 0.5}],
    "history": [*CHAT[:2], {**CHAT[5], "action": "ls"}],
    "info": {"exit_status": "submitted", "model_stats": {"cost": 1}},
}
TAU = [{"task_id": 1, "trial": 0, "reward": 1.0, "info": {}, "traj": CHAT}]


def reading(read, name, *samples):
    """`read` is given a memory and a file."""

    def target(bench):
        encoded = [one if isinstance(one, bytes) else json.dumps(one).encode() for one in samples]
        return lambda random: read(bench.stranger(), bench.file(name, bench.damaged(random, random.choice(encoded))))

    return target


def times(bench):
    def attempt(random):
        at = bench.change(garbling.of_text, random, random.choice(SPELLINGS))
        file = bench.file("times.jsonl", json.dumps({**ROWS[1], "at": at}).encode())
        zone = random.choice((None, "Pacific/Kiritimati", "America/Adak"))
        zone = bench.change(garbling.of_text, random, zone) if zone and random.random() < 0.1 else zone
        import_file(bench.stranger(), file, date_order=random.choice((None, "dmy", "mdy")), timezone=zone)

    return attempt


def charsets(bench):
    def attempt(random):
        text, encoding = random.choice((TABLE, json.dumps(ROWS, ensure_ascii=False))), random.choice(ENCODINGS)
        file = bench.file("text", bench.change(garbling.of_bytes, random, text.encode(encoding)))
        named = bench.change(
            lambda *_: random.choice([None, encoding, *ENCODINGS, "idna", "punycode"]), random, encoding
        )
        import_file(bench.stranger(), file, encoding=named)

    return attempt


def in_folder(bench, random, files):
    """Lay the files out, with one of them damaged."""
    chosen = random.choice(sorted(files))
    shutil.rmtree(bench.folder / "folder", ignore_errors=True)
    for name, data in files.items():
        bench.file(f"folder/{name}", bench.damaged(random, data) if name == chosen else data)
    return bench.folder / "folder"


def contents(folder):
    return {str(file.relative_to(folder)): file.read_bytes() for file in folder.rglob("*") if file.is_file()}


def memory_folders(bench):
    folders = [contents(SAMPLES / name) for name in ("hermes", "openclaw")]
    return lambda random: mnemolog.import_memories(bench.stranger(), in_folder(bench, random, random.choice(folders)))


def foreign(format, *names):
    def target(bench):
        def attempt(random):
            sample = SAMPLES / random.choice(names)
            file = bench.file(sample.name, bench.damaged(random, sample.read_bytes()))
            mnemolog.import_memories(bench.stranger(), file, random.choice((format, None)))

        return attempt

    return target


def _packed(value):
    """As LangGraph's serializer packs a message."""
    if isinstance(value, list):
        return [_packed(one) for one in value]
    if not isinstance(value, dict):
        return value
    fields = {key: _packed(one) for key, one in value.items()}
    packed = ["langchain_core.messages.ai", "AIMessage", fields]
    return Ext(5, msgspec.msgpack.encode(packed)) if "content" in value else fields


def langgraph(bench):
    said = {"type": "ai", "id": "m", "content": "Hi", "tool_calls": [{"id": "c", "name": "f", "args": {"a": 1}}]}
    answer = {"type": "tool", "content": "1", "tool_call_id": "c", "name": "f"}
    checkpoints = [{"ts": AT, "channel_values": held} for held in ({"messages": [said, ["user", "Hello"]]}, {})]
    tables = {
        "checkpoints": [["t", "", str(n), str(n - 1), "msgpack", one] for n, one in enumerate(checkpoints)],
        "writes": [["t", "", "0", "messages", "msgpack", [answer]]],
    }

    def attempt(random):
        file = bench.file("graph.db", b"")
        with closing(apsw.Connection(str(file))) as database:
            database.execute(
                "PRAGMA synchronous = OFF; PRAGMA page_size = 512;"
                "CREATE TABLE checkpoints(thread_id, checkpoint_ns, checkpoint_id, parent_checkpoint_id, type,"
                " checkpoint);"
                "CREATE TABLE writes(thread_id, checkpoint_ns, checkpoint_id, channel, type, value)"
            )
            by_bytes = random.random() < 0.2
            rows = tables if by_bytes else bench.change(partial(garbling.of_value, others=[b"\xff"]), random, tables)
            # What SQLite or MessagePack can't hold is left out of the file.
            with suppress(TypeError, ValueError, OverflowError, AttributeError, apsw.Error):
                for table in tables:
                    for *keys, value in rows.get(table):
                        row = (*keys, msgspec.msgpack.encode(_packed(value)))
                        database.execute(f"INSERT INTO {table} VALUES (?, ?, ?, ?, ?, ?)", row)
        if by_bytes:
            bench.file(file.name, bench.change(garbling.of_bytes, random, file.read_bytes()))
        mnemolog.import_memories(bench.stranger(), file, "langgraph")

    return attempt


def tandem_folders(bench):
    board = {"facts": [item("f1", "One")], "artifacts": [artifact("report", "report.md")]}
    patches = [patch(3, "add_fact", item("f2", "Two")), patch(6, "set_rolling_summary", "S")]
    events = [
        event(1, "step_started", step_id="a"),
        event(2, "step_completed", step_id="a"),
        event(3, "context.blackboard.patched", patches[0]),
        event(4, "context.task.created", {"task": task("lint", "done")}),
    ]
    texts = {"run_state.json": json.dumps(STATE), "blackboard.json": json.dumps(board), "report.md": "Good"}
    texts |= {"blackboard_patches.jsonl": lines(*patches), "events.jsonl": lines(*events)}
    by_tandem = {name: text.encode() for name, text in texts.items()}
    by_us = contents(tandem.write_folder(bench.memory, "planned", bench.folder / "exported"))
    return lambda random: tandem.read_folder(
        bench.stranger(), in_folder(bench, random, random.choice((by_tandem, by_us)))
    )


def tandem_archives(bench):
    files = contents(tandem.write_folder(bench.memory, "planned", bench.folder / "exported"))

    def attempt(random):
        packed, layer = io.BytesIO(), random.choice(("names", "tar", "gzip"))
        with tarfile.open(fileobj=packed, mode="w") as archive:
            for name, data in sorted(files.items()):
                odd = layer == "names" and random.random() < 0.3
                member = tarfile.TarInfo(bench.change(garbling.of_text, random, name) if odd else name)
                member.name, member.size = member.name.encode(errors="replace").decode(), len(data)
                archive.addfile(member, io.BytesIO(data))
        data = bench.change(garbling.of_bytes, random, packed.getvalue()) if layer == "tar" else packed.getvalue()
        data = gzip.compress(data, mtime=0)
        data = bench.change(garbling.of_bytes, random, data) if layer == "gzip" else data
        tandem.read_folder(bench.stranger(), bench.file("run.tar.gz", data))

    return attempt


def run_files(bench):
    export_run(bench.memory, "r", exported := bench.folder / "exported")
    data = exported.read_bytes()
    rows = [json.loads(line) for line in data.splitlines()[:-1]]

    def attempt(random):
        """Mostly with the checksum made again, or nothing behind it would be reached."""
        text = bench.damaged(random, data)
        with suppress(TypeError, UnicodeError):
            changed = bench.change(garbling.of_value, random, rows)
            checksum = sha256(b"".join(msgspec.json.encode(row, order="sorted") for row in changed)).hexdigest()
            text = lines(*changed, {"sha256": checksum}).encode() if random.random() < 0.8 else text
        memory = bench.stranger()
        for name in import_runs(memory, bench.file("run.jsonl", text)).added:
            bench.read_back(memory, name)

    return attempt


def _made(bench, make):
    """What `make` is given the path of must be a store that verifies, or not be there."""
    target = bench.folder / "made"
    shutil.rmtree(target, ignore_errors=True)
    try:
        make(target)
    except mnemolog.Error:
        assert not target.exists()
        raise
    with mnemolog.open(target, embedder=None, create=False) as store:
        assert store.verify().ok


def log_files(bench):
    mnemolog.export_log(bench.store, exported := bench.folder / "exported")
    data = exported.read_bytes()
    return lambda random: _made(bench, partial(mnemolog.import_log, bench.file("log", bench.damaged(random, data))))


def backups(bench):
    bench.store.backup(backup := bench.folder / "backup")
    erasure = bench.store.erase(tenant="acme", user="ben", reason="asked")
    files = {"backup/backup.json": (backup / "backup.json").read_bytes(), "receipt.json": msgspec.json.encode(erasure)}

    def attempt(random):
        chosen = random.choice(sorted(files))
        for name, data in files.items():
            bench.file(name, bench.damaged(random, data) if name == chosen else data)
        _made(bench, partial(mnemolog.restore, backup, receipts=bench.folder / "receipt.json"))

    return attempt


def seals_and_proofs(bench):
    store, earlier = bench.store, bench.store.seal()
    key = store.rotate_key()
    seal, first_key = store.seal(), store.public_keys()[0]
    proofs = [store.prove_inclusion(3, seal), store.prove_consistency(earlier, seal)]

    def attempt(random):
        if random.random() < 0.3:
            read = seals.read_seal(bench.file("seal", bench.damaged(random, seal.text.encode())))
            assert not read.verify(key) or (read.size, read.root) == (seal.size, seal.root)
            store.prove_consistency(earlier, read)
            return
        proof = random.choice(proofs)
        read = seals.read_proof(bench.file("proof", bench.damaged(random, proof.to_json().encode())))
        assert not read.verify(first_key) or read.hashes == proof.hashes

    return attempt


def evidence(bench):
    key = bench.store.public_key()
    bench.store.rotate_key()
    made = bench.store.evidence(exported := bench.folder / "exported", tenant="acme", user="ben")

    def attempt(random):
        found = mnemolog.verify_evidence(bench.file("bundle", bench.damaged(random, exported.read_bytes())), key)
        assert not found.ok or (found.header, found.bodies) == (made.header, made.bodies)

    return attempt


TARGETS = {
    "jsonl": reading(import_file, "chat.jsonl", lines(*ROWS).encode(), lines(*[{"messages": CHAT}] * 2).encode()),
    "json": reading(import_file, "chat.json", ROWS, [{"messages": CHAT, "session": "s", "user": "ada"}], [CHAT]),
    "csv": reading(import_file, "chat.csv", TABLE.encode(), b"sep=;\nsession; role; content\ns; user; Hi\n"),
    "times": times,
    "charsets": charsets,
    "documents": reading(mnemolog.import_documents, "guide.md", MARKDOWN.encode()),
    "contracts": reading(mnemolog.load_contracts, "contracts.toml", TOML.encode()),
    "transcripts": reading(import_runs, "runs.json", CHAT, {"messages": CHAT, "model": "m"}, TAU, SWE),
    "run-files": run_files,
    "tandem-folders": tandem_folders,
    "tandem-archives": tandem_archives,
    "log-files": log_files,
    "backups": backups,
    "seals-and-proofs": seals_and_proofs,
    "evidence": evidence,
    "mem0": foreign("mem0", "mem0.json"),
    "letta": foreign("letta", "letta.af", "letta-single.af"),
    "graphiti": foreign("graphiti", "graphiti.json"),
    "memory-md": memory_folders,
    "langgraph": langgraph,
    "chatgpt": foreign("chatgpt", "conversations/chatgpt.json"),
    "openhands": foreign("openhands", "conversations/openhands.json", "conversations/openhands-sdk.json"),
    "codex": foreign("codex", "conversations/codex.jsonl"),
    "claude-code": foreign("claude-code", "conversations/claude-code.jsonl"),
}
