"""Where each part stands in a prompt. What changes least comes first, so that a provider's cache keeps its prefix."""

from collections.abc import Callable, Iterable, Sequence
from typing import NamedTuple

from mnemolog.domain.prompts import markup
from mnemolog.domain.prompts.chats import Chat
from mnemolog.domain.prompts.exchanges import exchanges_of, open_question
from mnemolog.domain.prompts.material import Entry, Excerpt, Given, Material, Section
from mnemolog.domain.results import Message, Record

PassageFinder = Callable[[str, str], str]
"""Takes a long text and a query, and returns the part to show. It is passed in, because the domain has no stemmer."""

_WHOLE_CHARACTERS = 2000


class Layout(NamedTuple):
    """The same material always gives the same prompt, whatever the tokenizer. Replay relies on that."""

    given: Given
    query: str
    best_passage: PassageFinder

    def chats(self, material: Material) -> list[Chat]:
        head, tail = (exchanges_of(part, material.media_tokens) for part in (material.head, material.tail))
        history = [*head, *tail]
        asked = open_question(history, self.query) if self.query else None
        closing = _message("user", self.given.question) if asked is None else []
        if asked == len(history) - 1:
            closing, head, tail = history[-1].chats, head if tail else head[:-1], tail[:-1]
        return [
            *self.system(material.pins, material.sections),
            *(chat for exchange in head for chat in exchange.chats),
            *self._recalled(s for s in material.sections if s.before_history and not s.instructs),
            *(chat for exchange in tail for chat in exchange.chats),
            *self._recalled(s for s in material.sections if not s.before_history),
            *_message("user", self.given.notes),
            *closing,
        ]

    def system(self, pins: Sequence[Record], sections: Iterable[Section] = ()) -> list[Chat]:
        pinned = [markup.quote(pin.text or "", {"name": pin.key}, "block") for pin in pins]
        learned = [self.quote(entry, section) for section in sections if section.instructs for entry in section.entries]
        tagged = ((markup.PINNED, pinned), (markup.LEARNED, learned))
        blocks = (markup.block(tag, quotes) for tag, quotes in tagged if quotes)
        return _message("system", "\n\n".join(filter(None, (self.given.instructions, *blocks))))

    def quote(self, entry: Entry, section: Section) -> str:
        content = entry.content
        if section.instructs:
            return markup.quote(content.text or "", {}, "instruction")
        if isinstance(content, Excerpt):
            return markup.quote(content.text, content.source)
        text, source = markup.without_recalled(content.text or ""), _source(content)
        if len(text) > _WHOLE_CHARACTERS and source["source"] in ("message", "record", "document"):
            text, source = self.best_passage(text, self.query), {**source, "part": "excerpt"}
        return markup.quote(text, source)

    def _recalled(self, sections: Iterable[Section]) -> list[Chat]:
        quotes = [self.quote(entry, section) for section in sections for entry in section.entries]
        return _message("user", markup.block(markup.RECALLED, quotes)) if quotes else []


def _source(item: Message | Record) -> dict[str, str | None]:
    about: dict[str, str | None]
    if isinstance(item, Message):
        about, at = {"source": "message", "by": str(item.name or item.role or ""), "session": item.session}, item.at
    else:
        shows_key = item.key != item.kind and item.kind != "pattern"  # a pattern's key is a hash
        about, at = {"source": item.kind, "key": item.key if shows_key else None}, item.valid_from
    return {**about, "date": at.date().isoformat(), "trust": item.trust, "id": item.id}


def _message(role: str, text: str) -> list[Chat]:
    return [{"role": role, "content": text}] if text.strip() else []
