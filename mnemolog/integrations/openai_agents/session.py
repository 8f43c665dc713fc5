"""An agent's conversation history, as a Mnemolog session."""

from typing import Any, cast

from agents import SessionABC, SessionSettings, TResponseInputItem
from agents.memory.session import await_session_mutation
from agents.memory.session_settings import coerce_session_settings, resolve_session_limit

from mnemolog import Invalid, Memory, Message
from mnemolog.integrations.tool_pairs import without_orphans

# `Session.extend` would take these keys of an item for its own options.
_OPTIONS = ("at", "metadata", "subjects", "classification", "receipt", "trust", "purposes")
_SET_ASIDE = "openai_agents"


class Session(SessionABC):
    """Keeps each item of a conversation as one message, whole and searchable.

    `pop_item` and `clear_session` retract messages. Only erasure destroys them.

    Args:
        mem: The handle that holds the session.
        session_id: The name of the session.
        session_settings: The SDK's settings, such as the `limit` on the items that are loaded.
    """

    def __init__(
        self, mem: Memory, session_id: str, *, session_settings: SessionSettings | dict[str, Any] | None = None
    ) -> None:
        self._chat = mem.session(session_id)
        self.session_id = session_id
        self.session_settings = None if session_settings is None else coerce_session_settings(session_settings)

    async def get_items(self, limit: int | None = None) -> list[TResponseInputItem]:
        """Load the newest `limit` items, oldest first. A tool's call or result is left out if the other is erased."""
        last = resolve_session_limit(limit, self.session_settings)
        messages = await self._chat.amessages(last=last)
        is_whole = last is None or len(messages) < last
        return [_item(message) for message in without_orphans(messages, _call_ids, is_whole=is_whole)]

    async def add_items(self, items: list[TResponseInputItem]) -> None:
        if items:
            await await_session_mutation(self._chat.aextend([_message(item) for item in items]))

    async def pop_item(self) -> TResponseInputItem | None:
        message = await await_session_mutation(self._chat.apop())
        return None if message is None else _item(message)

    async def clear_session(self) -> None:
        await await_session_mutation(self._chat.aclear())


def _message(item: object) -> dict[str, Any]:
    if not isinstance(item, dict):
        raise Invalid(f"A session item must be a dict, not {type(item).__name__}. Use result.to_input_list().")
    fields = {key: value for key, value in item.items() if key not in _OPTIONS}
    if "id" in item and "role" not in item and not item.get("type"):
        fields["type"] = "item_reference"  # the one item whose type is optional
    aside = {key: item[key] for key in _OPTIONS if key in item}
    return fields | {"metadata": {_SET_ASIDE: aside}} if aside else fields


def _item(message: Message) -> TResponseInputItem:
    return cast(TResponseInputItem, message.to_dict() | message.metadata.get(_SET_ASIDE, {}))


def _call_ids(message: Message) -> tuple[list[str], list[str]]:
    kind, call = str(message.fields.get("type")), message.fields.get("call_id")
    ids = [call] if isinstance(call, str) else []
    return (ids if kind.endswith("_call") else [], ids if kind.endswith("_call_output") else [])
