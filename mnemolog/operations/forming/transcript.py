"""Reading a session's messages and its rolling summary, inside a read that is already open."""

from functools import partial

from mnemolog.domain.access import Access
from mnemolog.domain.forming.summaries import summary_streams
from mnemolog.domain.forming.windows import WINDOW_MESSAGES, Turn, speaker_and_text
from mnemolog.domain.ids import parse_reference, reference
from mnemolog.domain.times import LATEST
from mnemolog.engine.handle import Handle
from mnemolog.projections.items import queries
from mnemolog.projections.items.gate import Gate
from mnemolog.projections.items.rows import Item


def page(handle: Handle, access: Access, session: str, after: int) -> list[Item]:
    return handle.derived.items.query(
        lambda db: queries.messages(db, Gate(access), session, after, LATEST, WINDOW_MESSAGES, False)
    )


def message_before(handle: Handle, access: Access, session: str, version: int) -> Item | None:
    found = handle.derived.items.query(lambda db: queries.messages(db, Gate(access), session, 0, version, 1, True))
    return found[0] if found else None


def turn_of(item: Item, user: str | None) -> Turn[Item]:
    return Turn(item, reference(item.stream, item.version), item.at, *speaker_and_text(item.decoded(), user))


def summary_of(handle: Handle, access: Access, parts: list[str]) -> tuple[Item | None, Item | None]:
    """The summary of the session that has these parts, and the last message that it covers.

    The message is None if it has been taken back. Messages are taken back newest first, so no other needs checking.
    """
    gate, view = Gate(access), handle.derived.items
    found = (view.query(partial(queries.record, gate=gate, stream=s)) for s in summary_streams(handle.log, parts)[::-1])
    if not (summary := next(filter(None, found), None)):
        return None, None
    session, version = parse_reference(str(summary.decoded().metadata.get("upto")))
    return summary, view.query(lambda db: queries.unretired(db, session, version)) if session in parts else None
