"""ChatGPT's `conversations.json`: each conversation is a tree, and we read the branch that was shown last."""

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
    shaped,
)
from mnemolog.formats.foreign.conversations.tools import calling, result, tool_call
from mnemolog.formats.json_text import Cursor

_WORDS = ("title", "url", "text", "result", "summary", "content", "user_profile", "user_instructions")


def _recognise(file: File) -> bool:
    cursor = Cursor(file)
    if cursor.peek() == "[":
        next(cursor.elements(), None)
    for key in cursor.members():
        if key.lower() in ("role", "messages"):
            return False
        if key == "mapping":
            if next(cursor.members(), None) is None:
                return False
            node = cursor.value()
            return isinstance(node, dict) and "message" in node and ("parent" in node or "children" in node)
        cursor.value()
    return False


def _turns(file: File) -> Iterator[Turn]:
    cursor = Cursor(file)
    for number in cursor.entries():
        conversation = _conversation(cursor)
        file.within = f"conversation {number}"
        yield from _messages(conversation, file)
        file.within = None


def _conversation(cursor: Cursor) -> Fields:
    """Read node by node, since a conversation may be longer than the limit on one value."""
    return {
        key: {node: cursor.value() for node in cursor.members()} if key == "mapping" else cursor.value()
        for key in cursor.members()
    }


def _branch(conversation: Fields) -> list[tuple[str, Fields]]:
    nodes = required(conversation, "mapping", dict)
    branch: dict[str, Fields] = {}
    id = optional(conversation, "current_node", str) or _newest_leaf(nodes)
    while id:
        if id in branch:
            raise Invalid(f"node {id!r} is its own ancestor. Export the file again.")
        branch[id] = shaped(nodes.get(id), dict, f"node {id!r}")
        id = optional(branch[id], "parent", str)
    return list(reversed(branch.items()))


def _newest_leaf(nodes: Fields) -> str:
    def created(id: str) -> float:
        at = optional(nodes[id], "message", dict).get("create_time")
        return at if isinstance(at, int | float) else 0

    parents = {optional(shaped(node, dict, f"node {id!r}"), "parent", str) for id, node in nodes.items()}
    return max((id for id in reversed(nodes) if id not in parents), key=created, default=next(iter(nodes), ""))


def _messages(conversation: Fields, file: File) -> Iterator[Turn]:
    branch, within = _branch(conversation), file.within
    session = optional(conversation, "conversation_id", str) or required(conversation, "id", str)
    at, call_id = conversation.get("create_time"), None
    for id, node in branch:
        file.within = f"{within}, node {id!r}"
        fields = optional(node, "message", dict)
        if fields and (message := _message(id, fields, call_id)):
            at = fields.get("create_time") or at
            if message["role"] != "tool":
                call_id = id if "tool_calls" in message else None
            yield Turn(
                session,
                id,
                at,
                message,
                {"model": optional(fields, "metadata", dict).get("model_slug")},
                (fields, conversation),
            )


def _message(id: str, fields: Fields, call_id: str | None) -> Fields | None:
    author, text = required(fields, "author", dict), _text(required(fields, "content", dict))
    role, recipient = required(author, "role", str), optional(fields, "recipient", str)
    if role == "assistant" and recipient not in ("", "all"):
        return calling(None, tool_call(id, recipient, {"input": text}))
    if role == "tool" and (text or call_id):
        return result(call_id, author.get("name"), text)
    return {"role": role, "content": text} if text else None


def _text(content: Fields) -> str:
    pieces = [content.get(key) for key in _WORDS] + optional(content, "parts", list)
    pieces += [shaped(thought, dict, "a thought").get("content") for thought in optional(content, "thoughts", list)]
    if "model_set_context" in content:
        pieces.append(content["model_set_context"])
    return "\n".join(_piece(piece) for piece in pieces if piece)


def _piece(piece: object) -> str:
    if isinstance(piece, dict) and isinstance(piece.get("text"), str):
        return str(piece["text"])
    if isinstance(piece, dict) and "asset_pointer" in piece:
        return f"[{piece['asset_pointer']}]"
    return piece if isinstance(piece, str) else json.dumps(piece, ensure_ascii=False, sort_keys=True)


READER = conversation_format("chatgpt", "ChatGPT's conversations.json", _recognise, _turns)
