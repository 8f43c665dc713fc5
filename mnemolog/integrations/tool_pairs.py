"""Keeps a history acceptable to a provider once one of its messages has been erased or has aged out.

Providers refuse a tool's result whose call is missing, and a call whose result is missing.
"""

from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from itertools import pairwise

import mnemolog
from mnemolog.domain.ids import split_reference

# The ids of the tool calls that a message makes, and of those that it answers.
CallIds = Callable[[mnemolog.Message], tuple[Iterable[str], Iterable[str]]]
_FIRST_VERSION = 2  # a session's first event is its start


def version_of(message: mnemolog.Message) -> int:
    """Get a message's place in its session. A gap between two places shows that a message has gone."""
    return split_reference(message.id)[1]


def without_orphans(
    messages: Sequence[mnemolog.Message], ids_of: CallIds, *, is_whole: bool = True
) -> list[mnemolog.Message]:
    """Leave out each call or result whose partner was in a gap. A history without gaps comes back as it is.

    `is_whole` is false for the last few messages of a session, whose start is not a gap.
    """
    versions = [version_of(message) for message in messages]
    before = [_FIRST_VERSION - 1 if is_whole else versions[0] - 1] if versions else []
    after_gaps = [place for place, (one, other) in enumerate(pairwise(before + versions)) if other != one + 1]
    if not after_gaps:
        return list(messages)
    ids = [(set(calls), set(results)) for calls, results in map(ids_of, messages)]
    made, answered = ({call for pair in ids for call in pair[side]} for side in (0, 1))
    # A call at the very end may still be waiting for its result, as one that needs approval does.
    last_said = max((place for place, (calls, results) in enumerate(ids) if not calls and not results), default=-1)
    broken = [call for calls, _ in ids[: min(after_gaps[-1], last_said + 1)] for call in calls - answered]
    broken += [call for _, results in ids[after_gaps[0] :] for call in results - made]
    places = defaultdict(list)
    for place, (calls, results) in enumerate(ids):
        for call in calls | results:
            places[call].append(place)
    left_out: set[int] = set()
    while broken:  # a message with several calls takes the results of all of them with it
        for place in set(places.pop(broken.pop(), ())) - left_out:
            left_out.add(place)
            broken += ids[place][0] | ids[place][1]
    return [message for place, message in enumerate(messages) if place not in left_out]


def ids_in_parts(parts: object, field: str) -> tuple[list[str], list[str]]:
    """List the ids of the "function_call" and "function_result" parts of a message. `field` holds a part's id."""
    typed = [part for part in parts if isinstance(part, dict) and part.get(field)] if isinstance(parts, list) else []
    return (
        [str(part[field]) for part in typed if part.get("type") == "function_call"],
        [str(part[field]) for part in typed if part.get("type") == "function_result"],
    )
