"""A record is one stream: its versions, and its retirements. Nothing becomes a record except by an explicit write."""

from typing import Any

from msgspec.structs import replace

from mnemolog.domain import inheritance, limits, record_protection, retirements, sessions, timeline
from mnemolog.domain.access import Access, bind_purposes
from mnemolog.domain.batch import Batch
from mnemolog.domain.bodies import body_of
from mnemolog.domain.errors import Conflict, Invalid, NotFound
from mnemolog.domain.events import Envelope
from mnemolog.domain.ids import new_id
from mnemolog.domain.labels import Trust, Trusted, weakest
from mnemolog.domain.names import bind_people
from mnemolog.domain.record_events import (
    WIDTH,
    Change,
    RecordBody,
    RecordEvent,
    RecordForgotten,
    RecordPromoted,
    RecordRestored,
    RecordWritten,
    RetractionBody,
    Write,
)
from mnemolog.domain.timeline import require_live, require_source, start
from mnemolog.domain.values import encode


def plan_remember(batch: Batch, access: Access, change: Change, session_name: str | None = None) -> Write:
    """Plan a new record, or the next version of the one with this key, which keeps only its labels and lifetime."""
    scope = change.scope or ("session" if session_name else access.default_scope)
    if scope == "session" and session_name is None:
        raise Invalid("scope='session' needs a session. Call mem.session(name).remember(...).")
    session = sessions.ensure(batch, access, session_name) if session_name and scope == "session" else ""
    facts = RecordWritten(scope=scope, session=session, form=change.form)
    return _planned(batch, access, Write(access.partition_for(scope), facts), change)


def plan_revise(batch: Batch, access: Access, record_id: object, change: Change) -> Write:
    """Plan a record's next version. It keeps the labels, subjects, metadata and expiry that aren't given anew.

    New text is true from now on. Without new text, the time for which it is true stays too.
    """
    last = require_live(batch, access, record_id, "record")
    envelope, was = last.envelope, last.envelope.facts
    if not isinstance(was, RecordWritten) or envelope.stream != record_id:
        raise access.not_found(record_id, "record")
    if was.form == "episode":
        raise Invalid("An episode can't be revised. To change its outcome, use mem.episodes.evaluate().")
    facts = RecordWritten(was.classification, was.scope, was.session, expires_at=was.expires_at)
    facts = replace(facts, purposes=was.purposes, trust=_kept_trust(was, change))
    facts = replace(facts, form=was.form, importance=was.importance)
    sources: tuple[str, ...] = ()
    if change.text is None:
        facts = replace(facts, valid_from=start(envelope), valid_until=was.valid_until)
        # Unchanged text still comes from where it came from, and an erasure of that source must reach it.
        sources = timeline.still_citable(batch, envelope.sources)
    base = Write(envelope.partition, facts, body_of(last), envelope.subjects, sources, envelope.stream)
    return replace(_planned(batch, access, base, change), overrules=change.text is None)


def plan_forget(
    batch: Batch,
    access: Access,
    record_id: object,
    expected_version: int | None,
    sources: tuple[str, ...] = (),
    reason: str | None = None,
) -> Write:
    """Plan a retraction, caused by `sources`. Its body and subjects serve only to show a reviewer what would go."""
    head = timeline.require_record(batch.streams, access, record_id)
    was = head.facts
    _expect(batch, head.stream, expected_version)
    if isinstance(was, RecordForgotten):
        raise NotFound(f"Record {record_id} has already been forgotten. mem.history() shows when, and by whom.")
    causes = [require_source(batch, access, source) for source in sources]
    cited = tuple(dict.fromkeys(cause.reference for cause in causes))
    facts = RecordForgotten(was.classification, was.scope, was.session, cited, purposes=was.purposes, trust=was.trust)
    shown = next((e for e in timeline.standing(batch.streams, head) if isinstance(e.facts, RecordWritten)), head)
    is_hidden = access.objection(shown) or timeline.has_expired(shown, batch.clock)
    last = None if is_hidden else batch.streams.event(head.stream, shown.version)
    body = (body_of(last) if last else None) or RecordBody("")
    return Write(
        head.partition,
        inheritance.derived(facts, [*causes, shown] if last else causes),
        body,
        shown.subjects,
        cited,
        head.stream,
        reason=reason,
    )


def plan_restore(
    batch: Batch, access: Access, record_id: object, version: int | None, expected_version: int | None
) -> Write:
    write = retirements.restoration(batch, access, record_id, version)
    write = record_protection.keep(batch, access, write)
    return replace(write, expected_version=expected_version, promotes=_promotes(access, write, []))


def plan_promote(batch: Batch, access: Access, item_id: object, change: Change) -> Write:
    """Copy a message, or a record, into a record of a wider scope. The original stays as it is."""
    source = require_live(batch, access, item_id, "message or record")
    envelope, was, body = source.envelope, source.envelope.facts, body_of(source)
    scope = change.scope or access.default_scope
    if isinstance(was, RecordWritten):
        if was.form == "episode":
            raise Invalid("An episode stays where it was recorded. Promote a pattern that was learnt from it.")
        if WIDTH[scope] <= WIDTH[was.scope]:
            raise Invalid(f"The record's scope is {was.scope!r}, and {scope!r} is no wider. Pass a wider scope=.")
        # A copy of what is not true now must not become so, or displace what is.
        holds = start(envelope) <= batch.now and (was.valid_until is None or batch.now < was.valid_until)
        starts = None if holds else start(envelope)
        facts = RecordPromoted(was.classification, scope, "", starts, was.valid_until, was.expires_at)
        facts = replace(facts, form=was.form, importance=was.importance)
    elif isinstance(was, sessions.MessageAppended):
        facts = RecordPromoted(was.classification, scope, envelope.stream if scope == "session" else "")
        body = RecordBody(body.text, None, body.metadata)
    else:
        raise access.not_found(item_id, "message or record")
    facts = replace(facts, trust=_kept_trust(was, change))
    partition = envelope.partition if facts.session else access.partition_for(scope)
    base = Write(partition, facts, body, envelope.subjects, (envelope.reference,), promotes=True)
    return _planned(batch, access, base, change, envelope)


def commit(batch: Batch, access: Access, write: Write) -> str:
    """Add the events of a planned write to the batch, and return the record's id."""
    facts, stream = write.facts, _stream_of(batch, access, write)
    if isinstance(facts, RecordWritten):
        retirements.require_rank(batch, write, stream)
        write = record_protection.keep(batch, access, write)
        stream = stream or batch.start(new_id(), facts.binds(write.partition, write.body))
        if facts.supersedes:
            retirements.supersede(batch, access, write, stream)
        facts, payload = _placed(batch, write.facts, stream), encode(write.body, "The record")
        batch.add(access.origin, write.partition, stream, facts, payload, write.subjects, write.sources)
    elif isinstance(facts, RecordForgotten) and write.reason:
        payload = encode(RetractionBody(write.reason), "The reason", limits.RECORD_BYTES)
        causes = timeline.still_citable(batch, facts.because)
        batch.add(access.origin, write.partition, stream, facts, payload, (), causes)
    else:
        batch.add(access.origin, write.partition, stream, facts)
    return stream


def _stream_of(batch: Batch, access: Access, write: Write) -> str:
    """The record that a write changes; empty if it is new."""
    name, stream = write.facts.binds(write.partition, write.body), write.record
    if not stream and name and (stream := batch.lookup(name)):
        access.require(batch.streams, stream, "record")
    _expect(batch, stream, write.expected_version)
    return stream


def _planned(batch: Batch, access: Access, base: Write, change: Change, original: Envelope[Any] | None = None) -> Write:
    """Lay the caller's change over what a version inherits."""
    was = base.facts
    assert isinstance(was, RecordWritten)
    body = _body(base.body, change)
    added = [require_source(batch, access, source) for source in change.sources]
    sources = [*(require_source(batch, access, source) for source in base.sources), *added]
    subjects = base.subjects if change.subjects is None else bind_people(batch, access.origin.tenant, change.subjects)
    purposes = was.purposes if change.purposes is None else bind_purposes(batch, access, change.purposes)
    trust = change.trust or weakest(was.trust, (source.facts for source in added))
    facts = _changed(replace(was, purposes=purposes, trust=trust), change)
    _require_span(facts, batch.now)
    cited = tuple(dict.fromkeys(source.reference for source in sources))
    # A summary or an episode only retells its sources, and asserts nothing.
    promotes = base.promotes or _promotes(access, base, [] if was.form in ("summary", "episode") else added)
    write = Write(base.partition, facts, body, subjects, cited, base.record, change.expected_version, promotes)
    return record_protection.inherit(batch, access, write, change, sources, original)


def _body(was: RecordBody, change: Change) -> RecordBody:
    body = RecordBody(
        was.text if change.text is None else change.text,
        change.key or was.key,
        was.metadata if change.metadata is None else change.metadata,
        was.triple if change.triple is None else change.triple or None,
        was.entities if change.entities is None else change.entities,
    )
    if not body.text.strip():
        raise Invalid("A record's text is empty. Say what should be remembered.")
    encode(body, "The record", limits.RECORD_BYTES)
    return body


def _promotes(access: Access, write: Write, sources: list[Envelope[Any]]) -> bool:
    """Whether a write does what `promote` does, by another name. Leaving out the sources is no way round."""
    scope, own = write.facts.scope, access.default_scope
    if WIDTH[scope] > WIDTH[own] or (scope, own) == ("agent", "user"):
        return True
    for source in sources:
        if not isinstance(was := source.facts, RecordWritten):
            return True
        is_beside = (source.partition, was.session) != (write.partition, write.facts.session)
        if is_beside and WIDTH[was.scope] <= WIDTH[scope]:
            return True
    return False


def _changed(facts: RecordWritten, change: Change) -> RecordWritten:
    return replace(
        facts,
        classification=change.classification or facts.classification,
        valid_from=facts.valid_from if change.valid_from is None else change.valid_from,
        valid_until=facts.valid_until if change.valid_until is None else change.valid_until,
        importance=facts.importance if change.importance is None else change.importance,
        supersedes=tuple(dict.fromkeys(change.supersedes)),
    )


def _kept_trust(was: Trusted, change: Change) -> Trust:
    """New text is no more than stated, because whoever verified the old words has not seen the new ones."""
    return was.trust if change.text is None else weakest("stated", [was])


def _require_span(facts: RecordWritten, now: int) -> int:
    starts = now if facts.valid_from is None else facts.valid_from
    if facts.valid_until is not None and facts.valid_until <= starts:
        raise Invalid("valid_until must be later than valid_from, which for new text is now unless you give it.")
    return starts


def _placed(batch: Batch, facts: RecordEvent, stream: str) -> RecordWritten:
    assert isinstance(facts, RecordWritten)
    starts, head = _require_span(facts, batch.now), batch.head(stream)
    if head is None:
        return facts
    if isinstance(facts, RecordRestored) and facts.undoes:
        latest = max(map(start, timeline.standing(batch.streams, head.envelope, facts.undoes)), default=starts)
    else:
        latest = starts if isinstance(head.envelope.facts, RecordForgotten) else timeline.latest_start(head.envelope)
    return replace(facts, overtaken_at=latest) if latest > starts else facts


def _expect(batch: Batch, stream: str, expected: int | None) -> None:
    if expected is not None and (actual := batch.version(stream) if stream else 0) != expected:
        raise Conflict(f"The record is at version {actual}, not {expected}. Read it again, then retry.")
