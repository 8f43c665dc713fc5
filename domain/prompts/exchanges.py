"""History in the units that a prompt keeps or drops whole: one message, or tool calls with their results."""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

from mnemolog.domain.ids import split_reference
from mnemolog.domain.prompts.chats import Chat, chats_of, text_of
from mnemolog.domain.results import Message


class Exchange(NamedTuple):
    chats: list[Chat]
    stored: list[Message]

    @property
    def role(self) -> str:
        return str(self.chats[0]["role"])

    @property
    def text(self) -> str:
        return text_of(self.chats[0]["content"])

    @property
    def version(self) -> int:
        return split_reference(self.stored[0].id)[1]

    def asks(self, question: str) -> bool:
        return self.role == "user" and question.strip() in (self.text.strip(), self.stored[0].text.strip())


class _Group:
    """An exchange that may still be waiting for results."""

    def __init__(self, chat: Chat, message: Message) -> None:
        self.said = [(chat, message)]
        self.calls: list[Chat] = list(chat.get("tool_calls", ()))
        self.results: dict[int, tuple[Chat, Message]] = {}
        self.remarks: list[tuple[Chat, Message]] = []

    def joins(self, chat: Chat) -> bool:
        """The Responses API gives each of several parallel calls an item of its own."""
        ids = {call["id"] for call in chat.get("tool_calls", ())}
        return bool(ids and self.calls and not self.results) and ids.isdisjoint(call["id"] for call in self.calls)

    def closed(self) -> Exchange | None:
        """Make the exchange, without the calls that were never answered, which both providers refuse."""
        if not self.calls:
            return Exchange([self.said[0][0]], [self.said[0][1]])
        answered = {id(self.calls[slot]) for slot in self.results}
        said = [
            (chat, message)
            for chat, message in self.said
            if chat["content"] or any(id(call) in answered for call in chat["tool_calls"])
        ]
        if not said:
            return None
        first = {**said[0][0], "content": "\n".join(filter(None, (chat["content"] for chat, _ in said))) or None}
        if self.results:
            first["tool_calls"] = [call for call in self.calls if id(call) in answered]
        else:
            first = {key: value for key, value in first.items() if key not in ("tool_calls", "thinking")}
        rest = [*self.results.values(), *self.remarks]
        stored = {message.id: message for _, message in (*said, *rest)}
        return Exchange([first, *(chat for chat, _ in rest)], list(stored.values()))


class _Pairing:
    def __init__(self, media_tokens: int) -> None:
        self._media_tokens = media_tokens
        self.groups: list[_Group] = []
        self._callers: dict[str, _Group] = {}  # an id that is used again belongs to its latest call

    def add(self, message: Message) -> None:
        answered = None
        for chat in chats_of(message, self._media_tokens):
            if chat["role"] == "tool":
                answered = self._answer(chat, message) or answered
            elif answered and "tool_calls" not in chat:
                answered.remarks.append((chat, message))  # a stored message is in a prompt whole, or not at all
            else:
                self._say(chat, message)

    def _say(self, chat: Chat, message: Message) -> None:
        if self.groups and self.groups[-1].joins(chat):
            self.groups[-1].said.append((chat, message))
            self.groups[-1].calls += chat["tool_calls"]
        else:
            self.groups.append(_Group(chat, message))
        for call in chat.get("tool_calls", ()):
            self._callers[call["id"]] = self._callers[""] = self.groups[-1]

    def _answer(self, chat: Chat, message: Message) -> _Group | None:
        """Attach a result to its call. A result that names no call answers the first call that is waiting."""
        wanted = chat["tool_call_id"]
        if group := self._callers.get(wanted):
            for slot, call in enumerate(group.calls):
                if slot not in group.results and wanted in ("", call["id"]):
                    group.results[slot] = {**chat, "tool_call_id": call["id"]}, message
                    return group
        return None


def exchanges_of(messages: Iterable[Message], media_tokens: int = 0) -> list[Exchange]:
    """Group messages into exchanges. A result that came late moves up to its call, and one with no call is left out."""
    pairing = _Pairing(media_tokens)
    for message in messages:
        pairing.add(message)
    return [exchange for group in pairing.groups if (exchange := group.closed())]


def stored_in(exchanges: Iterable[Exchange]) -> list[Message]:
    return list({message.id: message for exchange in exchanges for message in exchange.stored}.values())


def open_question(exchanges: Sequence[Exchange], question: str) -> int | None:
    """The index of the question, if it has been stored already and only tool calls have followed it."""
    for index in reversed(range(len(exchanges))):
        if exchanges[index].asks(question):
            return index
        if "tool_calls" not in exchanges[index].chats[0]:
            break
    return None
