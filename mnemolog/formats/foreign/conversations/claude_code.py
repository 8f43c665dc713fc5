"""Claude Code's transcripts: JSON Lines that wrap Anthropic messages, among lines of bookkeeping."""

from collections.abc import Iterator

from mnemolog.domain.errors import Invalid
from mnemolog.formats.foreign.conversations.reader import Fields, File, Turn, conversation_format, optional, required
from mnemolog.formats.foreign.conversations.records import opening_records, records

_SPOKEN = ("user", "assistant")


def _recognise(file: File) -> bool:
    return any(
        line.get("type") in _SPOKEN and {"uuid", "sessionId", "message"} <= line.keys()
        for line in opening_records(file)
    )


def _turns(file: File) -> Iterator[Turn]:
    seen: set[tuple[str, str]] = set()
    for line in records(file):
        if required(line, "type", str) not in _SPOKEN:
            if isinstance(line.get("message"), dict) and line["message"].get("role") in _SPOKEN:
                raise Invalid(f'a message has the unknown type {line["type"]!r:.60}. Write "user" or "assistant".')
            continue
        key = _session(line), required(line, "uuid", str)
        if key not in seen:
            seen.add(key)
            message = _message(line)
            yield Turn(
                *key, line.get("timestamp"), message, {"model": line["message"].get("model")}, (line, line["message"])
            )


def _session(line: Fields) -> str:
    """A subagent's lines carry its parent's session id, but are a conversation of their own."""
    session = required(line, "sessionId", str)
    return f"{session}/{optional(line, 'agentId', str) or 'sidechain'}" if line.get("isSidechain") else session


def _message(line: Fields) -> Fields:
    content = required(line, "message", dict).get("content")
    if not isinstance(content, str | list):
        raise Invalid('the message has no text or list as its "content". Correct it, or remove the line.')
    message = {"role": line["type"], "content": content}
    # These have the user's role, but the user did not say them.
    if line.get("isMeta"):
        message["trust"] = "untrusted"
    elif line.get("isCompactSummary") or (line.get("isSidechain") and isinstance(content, str)):
        message["trust"] = "inferred"
    return message


READER = conversation_format("claude-code", "Claude Code transcripts", _recognise, _turns)
