"""Codex CLI's rollout files: a header, then Responses API items among events that repeat them for the screen."""

from collections.abc import Iterator

from mnemolog.domain.errors import Invalid
from mnemolog.formats.foreign.conversations.reader import (
    Fields,
    File,
    Turn,
    conversation_format,
    optional,
    required,
    shaped,
)
from mnemolog.formats.foreign.conversations.records import opening_records, records
from mnemolog.formats.foreign.conversations.tools import calling, result, tool_call


def _header(line: Fields) -> Fields | None:
    if line.get("type") == "session_meta":
        return required(line, "payload", dict)
    # Early versions wrapped neither the header nor the items.
    return line if {"id", "timestamp", "instructions"} <= line.keys() and "type" not in line else None


def _recognise(file: File) -> bool:
    return _header(next(opening_records(file), {})) is not None


def _turns(file: File) -> Iterator[Turn]:
    session, started, count = "", None, 0
    first_header: Fields = {}
    for line in records(file):
        if header := _header(line):
            # A forked session repeats its parent's header after its own.
            session, started = session or required(header, "id", str), started or header.get("timestamp")
            first_header = first_header or header
            continue
        if not session:
            raise Invalid('the "session_meta" line that names the session is missing. Use the whole rollout file.')
        if "payload" in line and line.get("type") != "response_item":
            continue
        item = required(line, "payload", dict) if line.get("type") == "response_item" else line
        if message := _message(item):
            count += 1
            id = optional(item, "id", str) or f"{session}:{count}"
            yield Turn(
                session, id, line.get("timestamp", started), message, {"kind": item["type"]}, (line, item, first_header)
            )


def _message(item: Fields) -> Fields | None:
    kind = optional(item, "type", str)
    if kind == "message":
        return {"role": required(item, "role", str), "content": required(item, "content", list)}
    if kind == "reasoning":
        parts = [shaped(part, dict, "a summary") for part in optional(item, "summary", list)]
        text = "\n".join(required(part, "text", str) for part in parts)
        return {"role": "assistant", "content": text} if text else None
    if kind.endswith("_call"):
        name = item.get("name") or kind.removesuffix("_call")
        arguments = {"input": item["input"]} if "input" in item else item.get("arguments", item.get("action", {}))
        return calling(None, tool_call(item.get("call_id") or item.get("id") or "", name, arguments))
    if kind.endswith("_output"):
        output = item.get("output")
        return result(item.get("call_id"), None, output.get("content", output) if isinstance(output, dict) else output)
    if "role" in item:
        raise Invalid(f'a message has the unknown type {kind!r:.60}. Write "message".')
    return None


READER = conversation_format("codex", "Codex CLI transcripts", _recognise, _turns)
