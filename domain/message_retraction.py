"""Taking back chosen messages of a session, wherever they stand in it. The others keep their ids and labels."""

from collections.abc import Sequence

from mnemolog.domain import inheritance, records, sessions
from mnemolog.domain.access import Access
from mnemolog.domain.batch import Batch
from mnemolog.domain.bodies import body_of
from mnemolog.domain.errors import Conflict
from mnemolog.domain.ids import parse_reference
from mnemolog.domain.labels import Protection
from mnemolog.domain.record_events import RecordWritten, key_name
from mnemolog.domain.sessions import MessageAppended, MessagePopped


def retract(batch: Batch, access: Access, name: str, message_ids: Sequence[str]) -> list[Protection]:
    """Take these messages back. Returns their labels, for the messages that replace them to inherit."""
    session = batch.lookup(sessions.session_name(access.home, name))
    sessions.require_open(batch, session, name)
    going = {}
    for message_id in message_ids:
        envelope = access.require(batch.streams, message_id, "message").envelope
        if (
            envelope.reference != message_id
            or envelope.stream != session
            or type(envelope.facts) is not MessageAppended
        ):
            raise access.not_found(message_id, "message")
        going[envelope.version] = inheritance.protection_of(envelope)
    first = min(going)
    missing, newest = set(going), 0
    for version in sessions.standing_versions(batch, session):
        missing.discard(version)
        newest = newest or (0 if version in going else version)
        if newest and version <= first:
            break
    if missing:
        raise Conflict(f"Message {session}.{min(missing)} has already been taken back. Read the session again.")
    for version in sorted(going, reverse=True):
        batch.add(access.origin, access.home, session, MessagePopped(version, newest, has_gaps=newest > 0))
    if newest > first:
        _retract_summary(batch, access, session, first)
    return list(dict.fromkeys(going.values()))


def _retract_summary(batch: Batch, access: Access, session: str, first: int) -> None:
    """A summary must not go on retelling a message that was taken back.

    Its readers check only that the last message which it covers is still there, and that is not enough here.
    """
    stream = batch.lookup(key_name(session, "summary", "summary"))
    head = batch.streams.event(stream, batch.version(stream)) if stream else None
    if head and isinstance(head.envelope.facts, RecordWritten) and (body := body_of(head)):
        covered_session, covered = parse_reference(str(body.metadata.get("upto")))
        if covered_session == session and first <= (covered or 0):
            records.commit(batch, access, records.plan_forget(batch, access, stream, None))
