"""OpenHands trajectories: a list of events, as actions and observations or as the SDK's events with a `kind`."""

import hashlib
import json
from collections.abc import Iterator

from mnemolog.domain.errors import Invalid
from mnemolog.formats.foreign.conversations.reader import (
    Fields,
    File,
    Turn,
    conversation_format,
    optional,
    required,
    time_of,
)
from mnemolog.formats.foreign.conversations.records import opening_records, records
from mnemolog.formats.foreign.conversations.tools import calling, result, tool_call

_BOOKKEEPING = ("null", "change_agent_state", "agent_state_changed", "recall", "condensation", "condensation_request")
_SDK_FAILURES = {"AgentErrorEvent": "error", "UserRejectObservation": "rejection_reason"}


def _recognise(file: File) -> bool:
    event = next(opening_records(file), {})
    return {"id", "timestamp", "source"} <= event.keys() and (
        {"action", "args"} <= event.keys()
        or {"observation", "extras"} <= event.keys()
        or (str(event.get("kind")).endswith("Event") and event["source"] in ("agent", "user", "environment"))
    )


def _turns(file: File) -> Iterator[Turn]:
    session = ""
    calls: dict[str, Fields] = {}
    for event in records(file):
        if not isinstance(event.get("id"), int | str):
            raise Invalid('the event has no "id". Correct it, or export the trajectory again.')
        session = session or _session(event)
        message = _from_sdk(event) if "kind" in event else _from_classic(event, calls)
        if message:
            yield Turn(session, str(event["id"]), event.get("timestamp"), message, origin=(event,))


def _session(first: Fields) -> str:
    """Name the session after the first event, since a trajectory has no id and many are called trajectory.json."""
    start = f"{first['id']} {time_of(required(first, 'timestamp', str)).isoformat()}"
    return f"openhands-{hashlib.sha256(start.encode()).hexdigest()[:16]}"


def _from_classic(event: Fields, calls: dict[str, Fields]) -> Fields | None:
    kind = optional(event, "action", str) or required(event, "observation", str)
    if kind in _BOOKKEEPING:
        return None
    if event.get("action"):
        message = _action(kind, event)
        if "tool_calls" in message:
            calls[str(event["id"])] = message["tool_calls"][0]
        return message
    content = optional(event, "content", str)
    if call := calls.pop(str(event.get("cause")), None):
        return result(call["id"], call["function"]["name"], content)
    return result(None, kind, content) if content else None


def _action(kind: str, event: Fields) -> Fields:
    arguments = dict(required(event, "args", dict))
    if kind in ("message", "system"):
        role = "system" if kind == "system" else "user" if event.get("source") == "user" else "assistant"
        return {"role": role, "content": required(arguments, "content", str)}
    if kind == "finish" and arguments.get("final_thought"):
        return {"role": "assistant", "content": arguments["final_thought"]}
    thought, link = arguments.pop("thought", None), optional(event, "tool_call_metadata", dict)
    id = link.get("tool_call_id") or f"event-{event['id']}"
    return calling(thought, tool_call(id, link.get("function_name") or kind, arguments))


def _from_sdk(event: Fields) -> Fields | None:
    kind, call_id, tool = required(event, "kind", str), event.get("tool_call_id"), event.get("tool_name")
    if kind == "SystemPromptEvent":
        return {"role": "system", "content": _text([required(event, "system_prompt", dict)])}
    if kind == "MessageEvent":
        message = required(event, "llm_message", dict)
        return {"role": required(message, "role", str), "content": _text(message.get("content"))}
    if kind == "ActionEvent":
        call = required(event, "tool_call", dict)
        arguments = (optional(call, "function", dict) or call).get("arguments", {})
        return calling(_text(event.get("thought")), tool_call(call_id, tool, arguments))
    if kind == "ObservationEvent":
        observation = required(event, "observation", dict)
        return result(call_id, tool, _text(observation.get("content") or observation.get("output") or observation))
    return result(call_id, tool, event.get(_SDK_FAILURES[kind])) if kind in _SDK_FAILURES else None


def _text(content: object) -> object:
    """Blocks of text are joined. Anything with more in it is kept as it is."""
    if isinstance(content, dict):
        return json.dumps(content, ensure_ascii=False, sort_keys=True)
    if isinstance(content, list) and all(isinstance(b, dict) and isinstance(b.get("text"), str) for b in content):
        return "\n".join(block["text"] for block in content)
    return content


READER = conversation_format("openhands", "OpenHands trajectories", _recognise, _turns)
