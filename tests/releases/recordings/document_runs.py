"""Runs that put documents, and built prompts."""

import tempfile
from pathlib import Path

from mnemolog.formats.documents import import_documents

TEXT = "# Refunds\n\nWithin 14 days.\n"


def prepare(store, mem):
    mem.documents.put("policy.md", TEXT)


def put(store, mem):
    change = mem.documents.put("policy.md", "# Shipping\n\nBy rail.\n\n" + TEXT, metadata={"year": 2026})
    return [change.written, change.unchanged, [hit.text for hit in mem.search("refunds")]]


def import_file(store, mem):
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "hours.md").write_text("# Hours\n\nNine to five.\n")
        return [change.name for change in import_documents(mem, Path(folder, "hours.md")).documents]


def prompt_with_attachments(store, mem):
    image = {"type": "image", "source": {"type": "base64", "media_type": "image/png", "data": "AAAA"}}
    pdf = {"type": "document", "source": {"type": "base64", "media_type": "application/pdf", "data": "JVBERi0x"}}
    file = {"type": "file", "file": {"filename": "a.pdf", "file_data": "data:application/pdf;base64,JVBERi0x"}}
    mem.session("s").extend(
        [
            {"role": "user", "name": "Ada Byron", "content": [pdf, {"type": "text", "text": "Read it."}]},
            {"role": "user", "content": [file, image]},
            {"role": "assistant", "content": [{"type": "tool_use", "id": "c1", "name": "look", "input": {}}]},
            {"role": "user", "content": [{"type": "tool_result", "tool_use_id": "c1", "content": [image]}]},
        ]
    )
    context = mem.context("And?", session="s", budget=20_000, k=0)
    return [context.messages, context.anthropic, context.tokens]


RUNS = [put, import_file, prompt_with_attachments]
