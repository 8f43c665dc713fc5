"""A session's messages as a model is shown them: in windows of bounded size, and without what was recalled."""

import json
from collections.abc import Iterator, Sequence
from typing import Generic, NamedTuple, TypeVar

from mnemolog.domain.messages import MessageBody
from mnemolog.domain.prompts.markup import without_recalled
from mnemolog.domain.times import to_datetime

R = TypeVar("R")
WINDOW_MESSAGES = 40
WINDOW_CHARACTERS = 6000
_SPEAKER_CHARACTERS = 60
_INSTRUCTING = ("system", "developer")


class Turn(NamedTuple, Generic[R]):
    item: R  # the view's row for the message
    id: str
    at: int
    speaker: str
    text: str
    is_new: bool = True  # False for a turn that is shown only to make sense of the next

    def line(self) -> str:
        """The text is quoted as JSON, so that no message can pass for several."""
        return f"{self.speaker}, {to_datetime(self.at).date()}: {quoted(self.text)}"


def quoted(text: str) -> str:
    return json.dumps(text, ensure_ascii=False)


def speaker_and_text(body: MessageBody, user: str | None) -> tuple[str, str]:
    """The text is empty if the message only instructs, or only quotes memory."""
    role, name = str(body.message.get("role") or body.message.get("type")), body.message.get("name")
    name = name if isinstance(name, str) else user if role == "user" else None
    speaker = " ".join((f"{name[:_SPEAKER_CHARACTERS]} ({role})" if name else role).split())
    text = "" if role in _INSTRUCTING else without_recalled(body.text).strip()
    return speaker[: 2 * _SPEAKER_CHARACTERS], text


def fitting(turns: Sequence[Turn[R]]) -> list[Turn[R]]:
    """Take as many turns from the start as fit in a window, and at least one."""
    size = 0
    for number, turn in enumerate(turns):
        size += len(turn.text)
        if number and size > WINDOW_CHARACTERS:
            return list(turns[:number])
    return list(turns)


def showings(turns: Sequence[Turn[R]]) -> Iterator[list[Turn[R]]]:
    """Yield the turns for each call of the model. There are several only if a message is longer than a window."""
    shown: list[Turn[R]] = []
    for turn in turns:
        for number, piece in enumerate(_pieces(turn.text)):
            if number:
                yield shown
                shown = []
            shown.append(turn._replace(text=piece))
    if shown:
        yield shown


def _pieces(text: str) -> Iterator[str]:
    start = 0
    while start < len(text):
        end = start + WINDOW_CHARACTERS
        if end < len(text):
            breaks = (text.rfind(mark, start + WINDOW_CHARACTERS // 2, end) for mark in ("\n", ". ", "。", " "))
            end = next((at + 1 for at in breaks if at > 0), end)
        yield text[start:end]
        start = end
