"""Where each part stands in a prompt. What changes least comes first, so that a provider's cache keeps its prefix."""

from collections.abc import Iterable, Sequence

from mnemolog.domain.prompts import markup
from mnemolog.domain.prompts.chats import Chat
from mnemolog.domain.prompts.exchanges import Exchange, exchanges_of, open_question
from mnemolog.domain.prompts.material import Entry, Excerpt, Given, Material, Section
from mnemolog.domain.results import Message, Record
from mnemolog.projections.items.terms import query_terms
from mnemolog.projections.search.passages import best_passage

_WHOLE_CHARACTERS = 2000


def chats_of(material: Material, given: Given, query: str) -> list[Chat]:
    """The same material always gives the same prompt, whatever the tokenizer. Replay rests on that."""
    head, tail = (exchanges_of(part, material.media_tokens) for part in (material.head, material.tail))
    return arranged(material, head, tail, given, query)


def arranged(material: Material, head: list[Exchange], tail: list[Exchange], given: Given, query: str) -> list[Chat]:
    early = recalled((s for s in material.sections if s.before_history and not s.instructs), query)
    late = recalled((s for s in material.sections if not s.before_history), query)
    history = [*head, *tail]
    asked = open_question(history, query) if query else None
    closing = _message("user", given.question) if asked is None else []
    if asked == len(history) - 1:
        closing, head, tail = history[-1].chats, head if tail else head[:-1], tail[:-1]
    return [
        *system(given, material.pins, material.sections),
        *(chat for exchange in head for chat in exchange.chats),
        *_message("user", early),
        *(chat for exchange in tail for chat in exchange.chats),
        *_message("user", late),
        *_message("user", given.notes),
        *closing,
    ]


def system(given: Given, pins: Sequence[Record], sections: Iterable[Section] = ()) -> list[Chat]:
    blocks = [markup.quote(pin.text or "", {"name": pin.key}, "block") for pin in pins]
    learned = [instruction(entry) for section in sections if section.instructs for entry in section.entries]
    parts = (
        markup.block(tag, quotes) for tag, quotes in ((markup.PINNED, blocks), (markup.LEARNED, learned)) if quotes
    )
    return _message("system", "\n\n".join(filter(None, (given.instructions, *parts))))


def instruction(entry: Entry) -> str:
    return markup.quote(entry.content.text or "", {}, "instruction")


def recalled(sections: Iterable[Section], query: str) -> str:
    quotes = [quoted(entry, query) for section in sections for entry in section.entries]
    return markup.block(markup.RECALLED, quotes) if quotes else ""


def quoted(entry: Entry, query: str) -> str:
    content = entry.content
    if isinstance(content, Excerpt):
        return markup.quote(content.text, content.source)
    text, source = markup.without_recalled(content.text or ""), _source(content)
    if len(text) > _WHOLE_CHARACTERS and source["source"] in ("message", "record", "document"):
        text, source = best_passage(text, query_terms(query)), {**source, "part": "excerpt"}
    return markup.quote(text, source)


def _source(item: Message | Record) -> dict[str, str | None]:
    about: dict[str, str | None]
    if isinstance(item, Message):
        about, at = {"source": "message", "by": str(item.name or item.role or ""), "session": item.session}, item.at
    else:
        is_telling = item.key != item.kind and item.kind != "pattern"  # a pattern's key is a hash
        about, at = {"source": item.kind, "key": item.key if is_telling else None}, item.valid_from
    return {**about, "date": at.date().isoformat(), "trust": item.trust, "id": item.id}


def _message(role: str, text: str) -> list[Chat]:
    return [{"role": role, "content": text}] if text.strip() else []
