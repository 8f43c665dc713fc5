"""The model, tokens and error that a response states: chat completions, Responses or Anthropic messages."""

import json
from collections.abc import Iterator
from typing import Any

_MODEL_CHARACTERS = 200


def report_of(asked: object, content: bytes, content_type: str) -> dict[str, Any]:
    """Make the arguments for `Step.report`. `asked` is the request's JSON. What the response omits stays unknown."""
    model, error, counts = _model(asked), None, dict[str, int]()
    for event in _events(content, content_type):
        inner = event.get("response") or event.get("message")
        subject = inner if isinstance(inner, dict) else event
        model = _model(subject) or model
        counts |= _counts(subject.get("usage"))
        if event.get("type") == "message_start":
            counts.pop("output_tokens", None)  # only a placeholder until message_delta
        if stated := subject.get("error") or (event if event.get("type") == "error" else None):
            error = _text(str(stated.get("message", stated) if isinstance(stated, dict) else stated))
    inputs = counts.get("prompt_tokens", counts.get("input_tokens"))
    if inputs is not None and "prompt_tokens" not in counts:
        # Anthropic counts cached input apart; OpenAI includes it.
        inputs += counts.get("cache_creation_input_tokens", 0) + counts.get("cache_read_input_tokens", 0)
    outputs = counts.get("completion_tokens", counts.get("output_tokens"))
    return {"model": model, "input_tokens": inputs, "output_tokens": outputs, "error": error}


def _events(content: bytes, content_type: str) -> Iterator[dict[str, Any]]:
    documents = [content] if "json" in content_type else []
    if "event-stream" in content_type:
        documents = [line[5:] for line in content.splitlines() if line.startswith(b"data:")]
    for document in documents:
        try:
            event = json.loads(document)
        except (ValueError, RecursionError):
            continue  # "[DONE]", or a line that was cut short
        if isinstance(event, dict):
            yield event


def _counts(usage: object) -> dict[str, int]:
    items = usage.items() if isinstance(usage, dict) else ()
    return {name: count for name, count in items if type(count) is int and 0 <= count < 2**53}


def _model(fields: object) -> str | None:
    model = fields.get("model") if isinstance(fields, dict) else None
    return _text(model)[:_MODEL_CHARACTERS] if isinstance(model, str) and model else None


def _text(text: str) -> str:
    return text.encode(errors="replace").decode()
