"""A session's rolling summary. Each version cites the last and the messages since, so erasing any one takes it all."""

from msgspec.structs import replace

from mnemolog.domain import records, sessions
from mnemolog.domain.access import Access
from mnemolog.domain.batch import Batch
from mnemolog.domain.governance import proposals
from mnemolog.domain.labels import Purposes
from mnemolog.domain.ports import Streams
from mnemolog.domain.record_events import Change, key_name

KEY = "summary"


def summary_streams(streams: Streams, parts: list[str]) -> list[str]:
    """The ids of a session's summaries. Only in a fork, where a session has several parts, can there be several."""
    return list(filter(None, (streams.lookup(key_name(part, KEY, "summary")) for part in parts)))


def heads(streams: Streams, access: Access, session: str) -> dict[str, int]:
    """The version of each. It refuses a handle that may not see one, and so could only replace it with a poorer one."""
    ids = summary_streams(streams, sessions.parts_of(streams, access, session))
    return {id: access.require(streams, id, "summary").envelope.version for id in ids}


def write(batch: Batch, access: Access, session: str, change: Change, needed: Purposes, outdated: Purposes) -> None:
    """Write the next version. `needed` are its sources' purposes, and `outdated` those of a summary it discards."""
    if needed and outdated and set(needed).isdisjoint(outdated):
        # The new summary owes nothing to the old one, whose purposes would otherwise block it for good.
        change = replace(change, purposes=())
    change = replace(change, key=KEY, scope="session", form="summary")
    proposals.submit(batch, access, records.plan_remember(batch, access, change, session))
