import pytest
from msgspec.structs import replace

from mnemolog.domain import sessions
from mnemolog.domain.access import Refusal
from mnemolog.domain.errors import Conflict
from mnemolog.domain.messages import new_message
from mnemolog.domain.receipts import ItemsRead, record_read
from mnemolog.domain.sessions import MessageAppended, MessagePopped, SessionCleared, SessionEnded, SessionStarted
from tests.domain.scenario import Scenario

APPENDED = MessageAppended("internal", trust="stated")


def said(text="hello", **labels):
    return new_message({"role": "user", "content": text, **labels})


@pytest.fixture
def scene():
    return Scenario(user="ada")


def test_the_first_message_starts_its_session_and_the_second_does_not(scene):
    assert scene.when(sessions.append, "chat", [said()]) == [SessionStarted(), APPENDED]
    assert scene.when(sessions.append, "chat", [said()]) == [APPENDED]


def test_no_messages_start_no_session(scene):
    assert scene.when(sessions.append, "chat", []) == []


def test_a_session_name_is_its_users_own(scene):
    scene.given(sessions.append, "chat", [said()])
    scene.address = replace(scene.address, user="bob")
    assert scene.when(sessions.append, "chat", [said()]) == [SessionStarted(), APPENDED]


def test_a_pop_hands_back_content_so_it_leaves_a_read_receipt(scene):
    session = scene.given(sessions.append, "chat", [said(), said(classification="restricted")])[0].envelope.stream
    assert scene.when(sessions.pop, "chat") == [
        MessagePopped(popped=3, newest=2),
        ItemsRead("pop", ((session, 3, 3),), "restricted"),
    ]


def test_nothing_is_popped_or_cleared_after_a_clear(scene):
    scene.given(sessions.append, "chat", [said()])
    assert scene.when(sessions.clear, "chat") == [SessionCleared()]
    assert scene.when(sessions.clear, "chat") == []
    assert scene.when(sessions.pop, "chat") == []


def test_a_session_ends_once(scene):
    assert scene.when(sessions.end, "chat") == [SessionStarted(), SessionEnded()]
    assert scene.when(sessions.end, "chat") == []


@pytest.mark.parametrize(
    "command", [(sessions.append, "chat", [said()]), (sessions.pop, "chat"), (sessions.clear, "chat")]
)
def test_an_ended_session_cannot_change(scene, command):
    scene.given(sessions.end, "chat")
    with pytest.raises(Conflict, match="has ended"):
        scene.when(*command)


def test_expected_last_must_name_the_newest_message(scene):
    _, first, second = scene.given(sessions.append, "chat", [said(), said()])
    assert scene.when(sessions.require_last, "chat", second.envelope.reference) == []
    with pytest.raises(Conflict, match="expected_last"):
        scene.when(sessions.require_last, "chat", first.envelope.reference)


def test_an_answer_inherits_the_classification_of_what_its_author_read(scene):
    session = scene.given(sessions.append, "chat", [said(classification="restricted")])[0].envelope.stream
    receipt = scene.given(record_read, "search", ((session, 2, 2),), "restricted")[0].envelope.stream
    assert scene.when(sessions.append, "chat", [said(receipt=receipt)]) == [
        MessageAppended("restricted", receipt=receipt, trust="stated")
    ]


def test_an_answer_cannot_cite_another_users_read(scene):
    receipt = scene.given(record_read, "search", (), "public")[0].envelope.stream
    scene.address = replace(scene.address, user="bob")
    with pytest.raises(Refusal, match="out_of_scope"):
        scene.when(sessions.append, "chat", [said(receipt=receipt)])
