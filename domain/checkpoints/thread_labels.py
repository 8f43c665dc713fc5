"""The labels that a thread's next messages take from those that it already holds."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from typing import Any

from mnemolog.domain.checkpoints import items
from mnemolog.domain.checkpoints.chat import chat_of
from mnemolog.domain.labels import Classification, narrowest, strictest


class ThreadLabels:
    """Any new value may have been made from any old one, so each takes the thread's classification and purposes.

    Subjects pass only to the next version of the same value. Otherwise, erasing one person in a group's thread would
    take everything that the others said afterwards.
    """

    def __init__(self) -> None:
        self._classification: Classification = "internal"
        self._purposes: set[tuple[str, ...]] = set()
        self._subjects: defaultdict[tuple[str, str], set[str]] = defaultdict(set)

    def add(
        self,
        fields: Mapping[str, Any],
        classification: Classification,
        purposes: Sequence[str],
        subjects: Sequence[str],
    ) -> None:
        """Note the labels of a stored message."""
        if classification != self._classification:
            self._classification = strictest(self._classification, classification)
        if purposes:
            self._purposes.add(tuple(sorted(purposes)))
        if subjects and (identity := _identity(fields)):
            self._subjects[identity].update(subjects)

    def restrictions(self) -> dict[str, Any]:
        """Get the classification and purposes for a new message. It raises `Invalid` if no purpose would be left."""
        stricter = {} if self._classification == "internal" else {"classification": self._classification}
        return {**stricter, "purposes": list(narrowest(*self._purposes))} if self._purposes else stricter

    def subjects(self, fields: Mapping[str, Any]) -> dict[str, Any]:
        """Get the subjects for a new message, if it has any."""
        identity = _identity(fields) if self._subjects else None
        return {"subjects": sorted(self._subjects[identity])} if identity and identity in self._subjects else {}


def _identity(fields: Mapping[str, Any]) -> tuple[str, str] | None:
    """Find what the versions of a value share: a chat message's id, or the name of its channel or field."""
    if (token := items.token_of(fields)) is None:
        return None
    ((name, tree),) = fields["file_data"]["value"].items()
    if token.startswith(items.MESSAGE):
        return ("message", chat.id) if (chat := chat_of(tree)) and chat.id else None
    is_a_key = name == "key" and not fields["file_data"].get("keyed")  # the keys of all dicts go by this name
    return ("token", token) if is_a_key else ("name", name)
