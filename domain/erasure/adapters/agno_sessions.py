"""The first release kept an Agno session's state and summary in an entry of the user, outside the session."""

import msgspec

from mnemolog.domain.bodies import body_of
from mnemolog.domain.events import Event
from mnemolog.domain.ports import Streams
from mnemolog.domain.record_events import key_name
from mnemolog.domain.sessions import SessionStarted


def state_entry(streams: Streams, event: Event) -> str:
    """Return the id of that entry if the event starts a session that has one, and otherwise the empty string."""
    if not isinstance(event.envelope.facts, SessionStarted) or event.payload is None:
        return ""
    key = msgspec.json.encode(["agno", "sessions", body_of(event).name]).decode()
    return streams.lookup(key_name(event.envelope.partition, key, "entry"))
