"""Who wrote an item that lies outside their own partition. Erasure, legal holds and the export of a person ask this."""

from typing import Any

from msgspec.structs import replace

from mnemolog.domain.access import Access
from mnemolog.domain.batch import Batch
from mnemolog.domain.bodies import body_of
from mnemolog.domain.checkpoints import words
from mnemolog.domain.events import Envelope, Event
from mnemolog.domain.idempotency import KeyUsed
from mnemolog.domain.labels import Labelled
from mnemolog.domain.receipts import ItemsRead
from mnemolog.domain.sessions import MessageAppended

# These can be written through a user's handle and land in a partition that others share.
_SHAREABLE = ("record.", "proposal.", "link.", "board.", "task.", "episode.")


def note_users(batch: Batch, access: Access) -> None:
    """Record whose handle made each shared write. The actor doesn't say, since it may be the user's agent."""
    place = access.place
    shared, user = (place.agent, place.project, place.tenant), "" if access.address.on_behalf else place.person
    for index, draft in enumerate(batch.drafts):
        facts = draft.facts
        if draft.partition in shared and facts.TYPE.startswith(_SHAREABLE) and isinstance(facts, Labelled):
            batch.drafts[index] = replace(draft, facts=replace(facts, written_for=user))


def writers_of(envelope: Envelope[Any]) -> set[str]:
    """Return the ids of an item's or a query's actor, and of the user whose handle wrote it.

    A step has no writer, because it belongs only to its run.
    """
    facts = envelope.facts
    if isinstance(facts, KeyUsed):  # a key that covers content goes with that content instead
        return {envelope.actor} if envelope.actor and not facts.spans else set()
    if not envelope.body_hash or not isinstance(facts, Labelled | ItemsRead) or facts.TYPE.startswith("step."):
        return set()
    return {writer for writer in (envelope.actor, getattr(facts, "written_for", "")) if writer}


def speaker_of(event: Event) -> str | None:
    """Return the `name` of a message that a person said. In a tool's message, that field names the tool instead."""
    if is_speech(event):
        name: str | None = body_of(event).name
        return name
    return words.speaker_in(event.payload) if isinstance(event.envelope.facts, MessageAppended) else None


def is_speech(event: Event) -> bool:
    """Whether this is a message that a person said, as opposed to a model or a tool."""
    is_message = isinstance(event.envelope.facts, MessageAppended) and event.payload is not None
    return is_message and body_of(event).message.get("role") in ("user", "human")
