"""Whether an item, whose writer had seen erased text, repeats that text. If so it is erased, and if not, reviewed.

Destroying someone else's words can't be undone, so the more an item is another person's, the more must match.
"""

from collections.abc import Iterable

from mnemolog.domain.bodies import body_of
from mnemolog.domain.erasure.copies import (
    LONG_WORDS,
    SHORT_WORDS,
    Copies,
    Words,
    has_code,
    is_distinctive,
    words_of,
)
from mnemolog.domain.erasure.reach import Reach
from mnemolog.domain.events import Event
from mnemolog.domain.governance.authors import is_speech
from mnemolog.domain.sessions import MessageAppended

_MODELS_ROLES = ("assistant", "model", "ai", "system", "developer")


class Quotations:
    def __init__(self, reach: Reach, name: str | None) -> None:
        """`name` is that of the person who is being erased, if one is."""
        self._boundary, self._texts = reach.boundary, reach.texts
        self._name = f" {' '.join(words_of(name))} " if name and words_of(name) else None
        self._owners: set[str] = set()
        self._personal = Copies(SHORT_WORDS)
        # A model says much the same to everyone, so a match with its messages proves less.
        self._generated = Copies(SHORT_WORDS)

    def add_original(self, event: Event) -> None:
        is_message = isinstance(event.envelope.facts, MessageAppended)
        is_generated = is_message and body_of(event).message.get("role") in _MODELS_ROLES
        (self._generated if is_generated else self._personal).add(text_of(event))
        self._owners.add(self._boundary.owner_of(event.envelope.partition).person)

    def is_copy(self, event: Event, other_sources: Copies | None = None) -> bool:
        """Whether the event repeats enough of an original to be erased with it.

        `other_sources` are the texts that its writer also read and that stay. Words that are there too don't count.
        """
        owner = self._boundary.owner_of(event.envelope.partition).person
        is_anothers = bool(owner) and owner not in self._owners
        texts = self._texts.body(event)
        personal = [words for text in texts for words in self._personal.quotations_in(text, other_sources)]
        if is_speech(event) and (is_anothers or not owner):
            return any(len(words) >= LONG_WORDS for words in personal)
        if is_anothers:
            return any(map(self._is_unmistakable, personal))
        generated = (words for text in texts for words in self._generated.quotations_in(text, other_sources))
        return any(map(is_distinctive, personal)) or any(map(self._is_unmistakable, generated))

    def _is_unmistakable(self, words: Words) -> bool:
        has_name = self._name is not None and self._name in f" {' '.join(words)} "
        return len(words) >= LONG_WORDS or has_code(words) or (has_name and is_distinctive(words))


def copies_of(events: Iterable[Event], run_words: int) -> Copies:
    return Copies(run_words, map(text_of, events))


def text_of(event: Event) -> str:
    return getattr(body_of(event), "text", None) or ""
