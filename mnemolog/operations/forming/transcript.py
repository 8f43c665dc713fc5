"""A session's messages as a model is shown them: in windows of bounded size, and without what was recalled."""

import json
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from mnemolog.domain import sessions
from mnemolog.domain.access import Access
from mnemolog.domain.ids import reference
from mnemolog.domain.prompts.markup import without_recalled
from mnemolog.domain.times import LATEST, to_datetime
from mnemolog.engine.handle import Handle
from mnemolog.projections.items import queries
from mnemolog.projections.items.gate import Gate
from mnemolog.projections.items.rows import Item

WINDOW_MESSAGES = 40
WINDOW_CHARACTERS = 6000
_SPEAKER_CHARACTERS = 60
_INSTRUCTING = ("system", "developer")


class Turn(NamedTuple):
    item: Item
    speaker: str
    text: str
    is_new: bool = True  # if not, it is shown only to make sense of the next

    @property
    def id(self) -> str:
        return reference(self.item.stream, self.item.version)

    def line(self) -> str:
        """Quoted as JSON, so that no message can pass for several."""
        return f"{self.speaker}, {to_datetime(self.item.at).date()}: {quoted(self.text)}"


def quoted(text: str) -> str:
    return json.dumps(text, ensure_ascii=False)


def streams_of(handle: Handle, access: Access, name: str) -> list[str]:
    """One, except in a fork, where a session is the original's and then the fork's own."""
    partitions = [layer.partition for layer in access.layers] or [access.home]
    return list(filter(None, (handle.log.lookup(sessions.session_name(p, name)) for p in partitions if p)))


def page(handle: Handle, access: Access, session: str, after: int) -> list[Item]:
    return handle.derived.items.query(
        lambda db: queries.messages(db, Gate(access), session, after, LATEST, WINDOW_MESSAGES, False)
    )


def message_before(handle: Handle, access: Access, session: str, version: int) -> Item | None:
    found = handle.derived.items.query(lambda db: queries.messages(db, Gate(access), session, 0, version, 1, True))
    return found[0] if found else None


def turn_of(item: Item, user: str | None) -> Turn:
    """Its text is empty if the message only instructs, or only quotes memory."""
    body = item.decoded()
    role, name = str(body.message.get("role") or body.message.get("type")), body.message.get("name")
    name = name if isinstance(name, str) else user if role == "user" else None
    speaker = " ".join((f"{name[:_SPEAKER_CHARACTERS]} ({role})" if name else role).split())
    text = "" if role in _INSTRUCTING else without_recalled(body.text).strip()
    return Turn(item, speaker[: 2 * _SPEAKER_CHARACTERS], text)


def fitting(turns: Sequence[Turn]) -> list[Turn]:
    """As many from the start as fit in a window, and at least one."""
    size = 0
    for number, turn in enumerate(turns):
        size += len(turn.text)
        if number and size > WINDOW_CHARACTERS:
            return list(turns[:number])
    return list(turns)


def showings(turns: Sequence[Turn]) -> Iterator[list[Turn]]:
    """What each call of the model gets. There are several only if a message is longer than a window."""
    shown: list[Turn] = []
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
