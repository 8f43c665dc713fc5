"""An echo is what an answer only repeats from the memory that its author was shown. It must not be extracted again."""

import re
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from typing import Any

from mnemolog.domain.access import Access
from mnemolog.domain.bodies import body_of
from mnemolog.domain.forming.windows import Turn
from mnemolog.domain.ids import split_reference
from mnemolog.domain.ports import Streams

_MOST_ITEMS = 200
_ITEM_CHARACTERS = 20_000
_SENTENCE = re.compile(r"(?<=[.!?])\s+|(?<=[。！？])|\n+")


class Recalled:
    """The sentences of the memory that an answer's author was shown. They are only compared, and never sent to the
    model.
    """

    def __init__(self, texts: Iterable[str], terms_of: Callable[[str], list[str]]) -> None:
        """`terms_of` turns a text into its stemmed words. It is passed in, because the domain has no stemmer."""
        self._terms_of = terms_of
        parts = (part for text in texts for part in _SENTENCE.split(text[:_ITEM_CHARACTERS]))
        self._sentences = [set(terms_of(part)) for part in parts if not is_question(part)]

    def repeats(self, text: str) -> bool:
        """Whether most of its words come from one recalled sentence."""
        terms = set(self._terms_of(text))
        return any(2 * len(terms & sentence) > len(terms) for sentence in self._sentences)

    def removed_from(self, text: str) -> str:
        return " ".join(part for part in _SENTENCE.split(text) if is_question(part) or not self.repeats(part)).strip()


def texts_in(streams: Streams, access: Access, receipt: str, session: str, fresh: Collection[str]) -> Iterator[str]:
    """Yield the texts that a read receipt lists. `fresh` are the messages being extracted, which are no memory yet."""
    event = streams.event(receipt, 1)
    listed = [item for item in event.envelope.facts.references() if item not in fresh] if event else []
    # Records come first, and then the newest messages, so that a long history doesn't crowd the records out.
    listed.reverse()
    for item in sorted(listed, key=lambda item: item.startswith(session))[:_MOST_ITEMS]:
        read = streams.event(*split_reference(item))
        if read and access.objection(read.envelope) is None:
            yield getattr(body_of(read), "text", None) or ""


def is_news(fact: str, cited: list[Turn[Any]], recalled: Mapping[str, Recalled]) -> bool:
    """Whether some new message says the fact, other than by repeating what was recalled for it."""
    echoing = {turn.id for turn in cited if turn.id in recalled and recalled[turn.id].repeats(fact)}
    # The question that drew an echo is often cited beside it.
    return any(t.is_new and t.id not in echoing and not (echoing and is_question(t.text)) for t in cited)


def is_question(text: str) -> bool:
    return text.rstrip().endswith(("?", "？"))


def last_sentence(text: str) -> str:
    return next((part for part in reversed(_SENTENCE.split(text)) if part), "")
