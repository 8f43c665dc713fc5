"""Telling what an answer only repeats from the memory that its author had seen."""

import re
from collections.abc import Collection

from mnemolog.domain.access import Access
from mnemolog.domain.bodies import body_of
from mnemolog.domain.ids import split_reference
from mnemolog.domain.ports import Streams
from mnemolog.projections.items.terms import query_terms

_MOST_ITEMS = 200
_ITEM_CHARACTERS = 20_000
_SENTENCE = re.compile(r"(?<=[.!?])\s+|(?<=[。！？])|\n+")


class Recalled:
    """The words of what one receipt lists. They are only compared, and never shown to the model."""

    def __init__(self, streams: Streams, access: Access, receipt: str, session: str, fresh: Collection[str]) -> None:
        """`fresh` are the messages being extracted now, which are no memory yet."""
        event = streams.event(receipt, 1)
        listed = [item for item in event.envelope.facts.references() if item not in fresh] if event else []
        # A long history must not crowd the recalled records out.
        listed.reverse()
        listed.sort(key=lambda item: item.startswith(session))
        self._sentences: list[set[str]] = []
        for item in listed[:_MOST_ITEMS]:
            read = streams.event(*split_reference(item))
            if read and access.objection(read.envelope) is None:
                text = getattr(body_of(read), "text", None) or ""
                told = (part for part in _SENTENCE.split(text[:_ITEM_CHARACTERS]) if not is_question(part))
                self._sentences += (set(query_terms(part)) for part in told)

    def repeats(self, text: str) -> bool:
        """Whether most of its words come from one recalled sentence."""
        terms = set(query_terms(text))
        return any(2 * len(terms & sentence) > len(terms) for sentence in self._sentences)

    def removed_from(self, text: str) -> str:
        return " ".join(part for part in _SENTENCE.split(text) if is_question(part) or not self.repeats(part)).strip()


def is_question(text: str) -> bool:
    return text.rstrip().endswith(("?", "？"))


def last_sentence(text: str) -> str:
    return next((part for part in reversed(_SENTENCE.split(text)) if part), "")
