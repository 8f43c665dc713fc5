"""The rules by which a LangGraph thread is stored, restated and renewed. They need neither LangGraph nor a store."""

import pytest

from mnemolog.domain.bodies import body_of
from mnemolog.domain.checkpoints import conversion, first_release, items, renewal, trees
from mnemolog.domain.checkpoints.writer import Put, Writer
from mnemolog.domain.errors import Conflict
from mnemolog.domain.messages import MessageBody
from mnemolog.domain.sessions import MessageAppended, MessagePopped, SessionCleared, SessionEnded
from mnemolog.domain.values import encode
from tests.domain.scenario import NOON, Scenario

EMPTY = "msgpack", trees.encode({})
DAY_MICROS = 24 * 60 * renewal.MINUTE_MICROS


def old_thread(*later_facts):
    """A session with one checkpoint in the first release's format, whose only value is a note."""
    scene, note = Scenario(user="ada"), trees.encode("Buy pears")
    values = {"note": first_release.Changes("msgpack", len(note), [note])}
    message = first_release.message_of(first_release.Saved("", "1", None, b"token", EMPTY, EMPTY, values))
    facts = MessageAppended("personal")
    stream = scene.given_event(facts, body=MessageBody(message)).envelope.stream
    for later in later_facts:
        scene.given_event(later, stream)
    scene.now += DAY_MICROS
    return scene, stream


def restate(batch, access, stream):
    session = batch.streams.read(stream)
    conversion.append(batch, session, conversion.restated(session))


RESTATED = MessageAppended("personal", at=NOON, restates=1)


def test_restated_parts_keep_the_labels_and_the_age_of_the_old_checkpoint():
    scene, stream = old_thread()
    assert scene.when(restate, stream) == [RESTATED, RESTATED]
    part, structure = (body_of(event).message for event in scene.written)
    assert (part["file_data"]["value"], structure["type"]) == ({"note": "Buy pears"}, items.STRUCTURE)


def test_a_thread_is_restated_only_once():
    scene, stream = old_thread()
    scene.given(restate, stream)
    assert conversion.restated(scene.streams.read(stream)) == []


def test_restating_a_cleared_thread_brings_nothing_back():
    scene, stream = old_thread(SessionCleared())
    assert scene.when(restate, stream) == [RESTATED, MessagePopped(3, 0), RESTATED, MessagePopped(5, 0)]


def test_restating_an_ended_thread_leaves_it_ended():
    scene, stream = old_thread(SessionEnded())
    assert scene.when(restate, stream) == [RESTATED, RESTATED, SessionEnded()]


def test_an_erased_part_is_not_renewed():
    scene = Scenario(user="ada")
    kept = scene.given_event(MessageAppended("internal"), body=MessageBody({"content": "Buy pears"}))
    erased = scene.given_event(MessageAppended("internal"))

    def renew(original):
        message = renewal.citing({"message": {}}, original.envelope.reference)
        renewal.require_originals(scene.streams, [encode(message, "A part")])

    renew(kept)
    with pytest.raises(Conflict, match="erased"):
        renew(erased)


def save(writer, checkpoint, parent, at, **state):
    """Save a checkpoint, and return the values of the parts that it stores."""
    draft, values = writer.draft(), {name: ("msgpack", trees.encode(value)) for name, value in state.items()}
    draft.put(Put("", checkpoint, parent, EMPTY, EMPTY, values), writer.parent(("", parent or "")))
    for number, message in enumerate(messages := draft.messages()):
        writer.index.take(message, f"{checkpoint}.{number}", at)
    writer.commit(draft)
    return parts_in(messages)


def parts_in(messages):
    return [message["file_data"]["value"] for message in messages if items.token_of(message)]


def test_only_what_has_changed_is_stored():
    writer = Writer()
    save(writer, "1", None, NOON, city="Oslo", notes=["pears"])
    assert save(writer, "2", "1", NOON, city="Oslo", notes=["pears", "plums"]) == [{"notes": "plums"}]


def test_old_state_is_renewed_and_a_chat_message_is_not():
    writer, state = Writer(), {"city": "Oslo", "messages": [{"role": "user", "content": "Hello there"}]}
    save(writer, "1", None, NOON, **state)
    assert writer.renewal(("", "1")) == []
    save(writer, "2", "1", NOON + DAY_MICROS, **state)
    assert parts_in(writer.renewal(("", "2"))) == [{"city": "Oslo"}]
