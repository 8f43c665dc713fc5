"""A list of OpenAI-style chat messages as the steps of a run."""

import re
from typing import Any

from msgspec.structs import replace

from mnemolog.domain import limits
from mnemolog.domain.errors import Invalid, LimitExceeded
from mnemolog.domain.runs.run_data import RunData, StepData, tree_of
from mnemolog.formats.json_text import parse
from mnemolog.formats.source import located

Parsed = tuple[RunData, list[StepData]]
_ROLES = ("system", "developer", "user", "assistant", "tool", "function")
_ERROR = re.compile(r"\s*Error\b")


def read(messages: object, metadata: dict[str, Any], tag: str = "transcript") -> Parsed:
    """Turn messages into a run and its steps. The caller names the run."""
    if not isinstance(messages, list) or not messages:
        raise Invalid('there are no messages. Write them as [{"role": ..., "content": ...}].')
    turns = _Turns()
    for number, message in enumerate(messages, 1):
        with located(f"message {number}"):
            turns.add(message)
    if unsent := [message for message in turns.unsent if _role(message) in ("system", "developer")]:
        metadata = {**metadata, "unanswered_prompts": unsent}
    return RunData("", turns.objective, (tag,), metadata, by_order=True), turns.steps


def objective_of(content: object) -> str | None:
    return text_of(content)[: limits.RECORD_BYTES] or None


def text_of(content: object) -> str:
    if isinstance(content, list):
        return "\n".join(part["text"] for part in content if isinstance(part, dict) and type(part.get("text")) is str)
    return content if isinstance(content, str) else ""


def answered(step: StepData, content: object) -> StepData:
    text = text_of(content)
    return replace(step, finished=True, result=tree_of(content), error=text if _ERROR.match(text) else None)


def tool_step(call: object) -> StepData:
    """Make the step of a tool call that has no answer yet."""
    function = call.get("function", call) if isinstance(call, dict) else None
    if not isinstance(function, dict) or not isinstance(name := function.get("name"), str) or not name:
        raise Invalid('a tool call has no name. Write it as {"id": ..., "function": {"name": ..., "arguments": ...}}.')
    return StepData(name, "tool", tree_of(_inputs(function.get("arguments"))), finished=False)


def _inputs(arguments: object) -> dict[str, Any]:
    try:
        value = parse(arguments.strip() or "{}") if isinstance(arguments, str) else arguments
    except (Invalid, LimitExceeded):
        value = arguments  # models do write broken JSON, and that is part of what happened
    if isinstance(value, dict) or value is None:
        return {"args": [], "kwargs": value} if value else {"args": []}
    return {"args": [value]}


def _role(message: object) -> str:
    role = message.get("role") if isinstance(message, dict) else None
    if not isinstance(role, str) or role.strip().lower() not in _ROLES:
        raise Invalid(f"its role is {role!r:.40}, and must be one of {', '.join(_ROLES)}.")
    return role.strip().lower()


class _Turns:
    def __init__(self) -> None:
        self.steps: list[StepData] = []
        self.objective: str | None = None
        self.unsent: list[Any] = []  # the messages since the model last spoke
        # Ids are reused, so an answer belongs to the latest turn that made a call with its id.
        self._open: dict[str | None, list[int]] = {}

    def add(self, message: Any) -> None:
        role = _role(message)
        if role == "assistant":
            return self._model(message)
        if role in ("user", "tool", "function") and "content" not in message:
            raise Invalid(f'a {role} message needs "content".')
        if role == "user":
            self._user(message["content"])
        elif role in ("tool", "function"):
            self._answer(message)
        return self.unsent.append(message)

    def _user(self, content: object) -> None:
        if isinstance(content, list) and any(isinstance(p, dict) and p.get("type") == "tool_result" for p in content):
            raise Invalid("it holds a tool_result block. Convert the transcript to OpenAI's tool_calls first.")
        self.objective = self.objective or objective_of(content)
        self.steps.append(StepData("user", "user", {"args": []}, tree_of(content)))

    def _model(self, message: dict[str, Any]) -> None:
        self.steps.append(StepData("model", "model", tree_of({"new_messages": self.unsent}), tree_of(message)))
        self.unsent = []
        calls = message.get("tool_calls") or ([message["function_call"]] if message.get("function_call") else [])
        if not isinstance(calls, list):
            raise Invalid('"tool_calls" must be a list.')
        made: dict[str | None, list[int]] = {}
        for call in calls:
            self.steps.append(tool_step(call))
            made.setdefault(_id(call.get("id")), []).append(len(self.steps) - 1)
        self._open |= made

    def _answer(self, message: dict[str, Any]) -> None:
        key = _id(message.get("tool_call_id"))
        if key is None and key not in self._open and self._open:
            key = next(iter(self._open))
        if key not in self._open:
            raise Invalid(f"it answers the tool call {key!r:.80}, which is not waiting for an answer. Check the id.")
        waiting = self._open[key]
        index = next((index for index in waiting if self.steps[index].name == message.get("name")), waiting[0])
        waiting.remove(index)
        if not waiting:
            del self._open[key]
        self.steps[index] = answered(self.steps[index], message["content"])


def _id(value: object) -> str | None:
    return None if value in (None, "") else str(value)
