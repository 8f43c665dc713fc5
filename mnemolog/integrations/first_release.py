"""Helps an adapter to replay runs of the first release, whose adapters did the same work with other memory calls.

Each memory call is a step of its run, so an adapter has to make the old calls for as long as a recording holds them.
Outside a run, and past the end of a recording, it makes today's.
"""

from collections.abc import Sequence
from functools import partial
from typing import Any

import mnemolog
from mnemolog.api.recorded_calls import is_recorded


def is_recorded_instead(old: partial[Any], new: partial[Any]) -> bool:
    """Whether the run's recording has the old call where today's adapter would make the new one."""
    return is_recorded(old) and not is_recorded(new)


def is_cut_recorded(chat: mnemolog.Session, first: int, new: partial[Any]) -> bool:
    """Whether the recording takes back the messages from `first` on as `cut` does, in place of the new call."""
    return is_recorded_instead(partial(chat.pop if first else chat.clear), new)


def cut(chat: mnemolog.Session, messages: Sequence[object], first: int) -> None:
    """Take back a session's messages from `first` on. The first release then appended again those that stayed."""
    if not first:
        chat.clear()
    for _ in messages[first:] if first else ():
        chat.pop()
