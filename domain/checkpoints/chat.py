"""Chat messages in a graph's state, in each spelling that LangGraph accepts."""

from collections.abc import Sequence
from typing import Any, Literal, NamedTuple

from mnemolog.domain.checkpoints.trees import arguments_of, encode

ERASED = "[erased]"
_ROLES = {"human": "user", "ai": "assistant", "AIMessageChunk": "assistant"}
_PAIR_ROLES = ("user", "human", "assistant", "ai", "system", "developer")
_PYDANTIC_MODEL = 5  # LangGraph's extension code
# The MessagePack of every message but a pair has one of these keys.
MARKS = (encode("additional_kwargs"), encode("role"))
PAIR_STARTS = tuple(encode([role, None])[:-1] for role in _PAIR_ROLES)


class Chat(NamedTuple):
    """What the thread needs to know about one chat message."""

    spelling: Literal["object", "dict", "pair"]
    role: str
    text: str
    id: str | None = None
    calls: tuple[str, ...] = ()  # the ids of the tool calls that it makes
    answers: str | None = None  # the id of the tool call whose result it is
    name: str | None = None

    @property
    def is_stand_in(self) -> bool:
        """Whether `stand_ins` made this message, in place of an erased tool call or result."""
        return self.text == ERASED and bool(self.calls or self.answers)


def is_message(keys: Sequence[object]) -> bool:
    """Whether a dict or an object with these keys is a chat message."""
    return "content" in keys and ("role" in keys or ("type" in keys and "additional_kwargs" in keys))


def chat_of(tree: Any) -> Chat | None:
    """Read a tree as a chat message, or return None if it isn't one."""
    if type(tree) is list:
        is_pair = len(tree) == 2 and tree[0] in _PAIR_ROLES and isinstance(tree[1], str | list)
        return Chat("pair", _ROLES.get(tree[0]) or tree[0], _text(tree[1])) if is_pair else None
    fields = arguments_of(tree)
    if type(fields) is not dict or not is_message(list(fields)):
        return None
    role = fields.get("role") or fields.get("type")
    if type(role) is not str:
        return None
    calls = fields.get("tool_calls")
    ids = (_string(call.get("id")) for call in calls if type(call) is dict) if type(calls) is list else ()
    return Chat(
        "dict" if fields is tree else "object",
        _ROLES.get(role, role),
        _text(fields["content"]),
        None if fields.get("id") in (None, "") else str(fields["id"]),
        tuple(filter(None, ids)),
        _string(fields.get("tool_call_id")),
        _string(fields.get("name")),
    )


def stand_ins(chats: Sequence[Chat | None], gaps: Sequence[bool]) -> dict[int, list[Any]]:
    """Make the messages to insert in a chat, by place, so that no tool call or result lacks its other half.

    Providers refuse a history in which one does. Only a gap is mended, because a call at the end of a whole chat is
    still waiting for its result.
    """
    called = {call for chat in chats if chat for call in chat.calls}
    answered = {chat.answers for chat in chats if chat}
    inserted: dict[int, list[Any]] = {}
    unanswered: list[tuple[Chat, str]] = []
    after_gap = False
    for place, chat in enumerate(chats):
        if gaps[place] and unanswered:
            inserted[place] = [_result(*unanswered.pop(0))]
        elif gaps[place]:
            after_gap = True
        elif chat and not chat.answers:
            unanswered, after_gap = [(chat, call) for call in chat.calls if call not in answered], False
        elif chat and after_gap and chat.answers not in called:
            results = _results_from(chats, gaps, place, called)
            inserted[place] = [_call(results)]
            called.update(result.answers or "" for result in results)
    return inserted


def _results_from(chats: Sequence[Chat | None], gaps: Sequence[bool], start: int, called: set[str]) -> list[Chat]:
    results = []
    for place in range(start, len(chats)):
        if (chat := chats[place]) and chat.answers and chat.answers not in called:
            results.append(chat)
        elif not gaps[place]:
            break
    return results


def _result(caller: Chat, call: str) -> Any:
    fields = {"content": ERASED, "tool_call_id": call}
    if caller.spelling == "dict":
        return {"role": "tool", **fields}
    return _object("tool", "ToolMessage", {**fields, "id": f"erased-result-{call}"})


def _call(results: list[Chat]) -> Any:
    names = {result.answers: result.name or "erased" for result in results}
    if results[0].spelling == "dict":
        calls = [{"id": id, "type": "function", "function": {"name": n, "arguments": "{}"}} for id, n in names.items()]
        return {"role": "assistant", "content": ERASED, "tool_calls": calls}
    made: list[dict[str, Any]] = [
        {"name": name, "args": {}, "id": id, "type": "tool_call"} for id, name in names.items()
    ]
    return _object("ai", "AIMessage", {"content": ERASED, "tool_calls": made, "id": f"erased-call-{made[0]['id']}"})


def _object(kind: str, name: str, fields: dict[str, Any]) -> Any:
    whole = {**fields, "type": kind, "additional_kwargs": {}}
    payload = [f"langchain_core.messages.{kind}", name, whole, "model_validate_json"]
    return {"$": "object", "code": _PYDANTIC_MODEL, "v": payload}


def _text(content: object) -> str:
    if type(content) is not list:
        return _string(content) or ""
    blocks = (block.get("text") if type(block) is dict and block.get("type") == "text" else block for block in content)
    return "".join(block for block in blocks if type(block) is str)


def _string(value: object) -> str | None:
    return value if type(value) is str else None
