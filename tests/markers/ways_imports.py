"""The ways of importing files."""

import json
from pathlib import Path

import mnemolog
from mnemolog.formats import runs, tandem
from tests.markers.writers import Table

WAYS = Table()
SAMPLES = Path(__file__).parents[1] / "foreign" / "samples"
QUESTION = "Which port does"
# For each format that has a sample, its file and the words in it that a marker replaces.
SAMPLED = {
    "letta": ("letta-single.af", ["Ada is vegetarian", "Book the"]),
    "graphiti": ("graphiti.json", ["Ada lives in Oslo"]),
    "chatgpt": ("conversations/chatgpt.json", [QUESTION, "cat till.conf"]),
    "openhands": ("conversations/openhands.json", [QUESTION, "cat till.conf"]),
    "claude-code": ("conversations/claude-code.jsonl", [QUESTION, "cat till.conf"]),
    "codex": ("conversations/codex.jsonl", [QUESTION, "cat till.conf"]),
}


@WAYS.way("labels")
def import_messages(w):
    row = {"session": w.name("session"), "role": "user", "content": w.text("content"), "metadata": w.data("metadata")}
    w.mem.import_messages([row | w.labels], idempotency_key=w.passing("idempotency_key"))


@WAYS.way("labels")
def import_documents(w):
    file = w.file(f"{w.name('file name')}.md", w.text("text"))
    mnemolog.import_documents(w.mem, file.parent, name=w.name("name"), metadata=w.data("metadata"), **w.labels)


@WAYS.way()
def import_memories(w):
    memory = {"id": w.name("mem0's id"), "memory": w.text("mem0's memory"), "metadata": w.data("mem0's metadata")}
    files = {
        "mem0": w.file("mem0.json", json.dumps({"results": [memory]})),
        "memory-md": w.file("notes/MEMORY.md", f"- {w.text('memory-md')}\n").parent,
        "jsonl": w.file("a.jsonl", json.dumps({"session": "a", "role": "user", "content": w.text("jsonl")})),
        "json": w.file("b.json", json.dumps([{"session": "b", "role": "user", "content": w.text("json")}])),
        "csv": w.file("c.csv", f"session,role,content\nc,user,{w.text('csv')}\n"),
    }
    for format, (sample, phrases) in SAMPLED.items():
        content = (SAMPLES / sample).read_text(encoding="utf-8")
        for phrase in phrases:
            content = content.replace(phrase, w.text(format))
        files[format] = w.file(sample, content)
    for format, file in files.items():
        mnemolog.import_memories(w.mem, file, format)


@WAYS.way()
def import_transcripts(w):
    messages = [{"role": role, "content": w.text(role)} for role in ("user", "assistant")]
    runs.import_runs(w.mem, w.file("run.json", json.dumps(messages)), name=w.name("name"))


@WAYS.way()
def import_run_files(w):
    """The run is made in another store, so that the imports alone bring its markers to this one."""
    for format in ("run file", "tandem"):
        folder = w.file(f"{format}/README", "").parent
        with mnemolog.open(folder / "store", embedder=None) as elsewhere:
            mem = elsewhere.memory()
            step = mnemolog.StepData(w.name(f"{format}'s step"), "tool")
            mem.runs.add(format, [step], objective=w.text(f"{format}'s objective"))
            if format == "tandem":
                mem.runs.board(format).add_fact(w.text("tandem's fact"))
                tandem.read_folder(w.mem, tandem.write_folder(mem, format, folder), name=w.name("tandem's name"))
            else:
                runs.export_run(mem, format, folder / "run.jsonl")
                runs.import_runs(w.mem, folder / "run.jsonl", name=w.name("run file's name"))
