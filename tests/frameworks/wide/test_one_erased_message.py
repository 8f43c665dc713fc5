"""Each adapter's conversation goes on without a message that was erased, and its encoded values can be read."""

from tests.adapters import EXAMPLES, on_disk  # isort: skip

import asyncio
import runpy
import tarfile
from datetime import timedelta
from pathlib import Path
from typing import Literal
from uuid import UUID, uuid4

import agent_framework as framework
import claude_agent_sdk as sdk
import pydantic_ai
import pytest
from agent_framework.exceptions import WorkflowCheckpointException
from agno.agent import Agent as AgnoAgent
from agno.media import File
from llama_index.core.base.llms.types import ChatMessage, DocumentBlock, ToolCallBlock
from pydantic_ai.conversation import Conversation
from pydantic_ai.models.test import TestModel as FakeModel

import mnemolog
from mnemolog.integrations.agent_framework import CheckpointStorage, HistoryProvider
from mnemolog.integrations.agno import Db
from mnemolog.integrations.claude_agent_sdk import SessionStore
from mnemolog.integrations.llama_index import ChatStore
from mnemolog.integrations.pydantic_ai import ConversationStore
from tests.encodings import first_release, first_release_paused

run = asyncio.run
KEY = first_release.KEY
SAID = "My neighbour Agnetha Vexley keeps bees"
Parrot = runpy.run_path(str(EXAMPLES / "agno_memory.py"))["Parrot"]


def erase(store, message):
    store.erase(tenant="acme", items=[message.id])


def checkpoint(name, state):
    return framework.WorkflowCheckpoint("orders", "graph", checkpoint_id=name, state=state)


def agno_agent(store):
    database = Db(store, tenant="acme", project="support")
    return AgnoAgent(id="helper", model=Parrot(), db=database, add_history_to_context=True, telemetry=False)


def test_an_agno_run_goes_with_its_question(store, mem, path):
    for question in ("Hello", SAID):
        agno_agent(store).run(question, user_id="ada", session_id="s")
    erase(store, mem.session("s").messages()[2])
    answer = agno_agent(store).run("Who?", user_id="ada", session_id="s").content
    assert "Hello" in answer and "Vexley" not in answer and on_disk(path, "Vexley") == []


def test_a_workflow_resumes_from_the_last_checkpoint_without_the_erased_message(store, mem):
    said, storage = framework.Message("user", [SAID]), CheckpointStorage(mem)
    run(HistoryProvider(mem).save_messages("s", [said]))
    run(storage.save(checkpoint("before", {"chat": []})))
    run(storage.save(checkpoint("after", {"chat": [said]})))
    erase(store, mem.session("s").messages()[0])
    assert len(store.find("Vexley", tenant="acme")) == 0
    assert run(storage.list_checkpoint_ids(workflow_name="orders")) == ["before"]
    assert run(storage.get_latest(workflow_name="orders")).checkpoint_id == "before"
    with pytest.raises(WorkflowCheckpointException, match="erased"):
        run(storage.load("after"))


@pytest.mark.parametrize("padding", [0, 60_000])
def test_a_pickled_secret_is_redacted_and_the_checkpoint_still_loads(store, mem, padding):
    def state(key):
        text = f"{'word ' * padding}{SAID} {key}"
        return {"said": (text, text.encode(), bytearray(key.encode()), b"\xff" * padding)}

    storage = CheckpointStorage(mem)
    store.set_policy(tenant="acme", secrets="refuse")
    with pytest.raises(mnemolog.Invalid, match="api key"):
        run(storage.save(checkpoint("c", state(KEY))))
    store.set_policy(tenant="acme", secrets="redact")
    run(storage.save(checkpoint("c", state(KEY))))
    assert run(storage.load("c")).state == state("[redacted api key]")
    assert len(store.find("Vexley", tenant="acme")) > 0


def test_an_agent_framework_history_drops_the_result_of_an_erased_call(store, mem):
    history, content = HistoryProvider(mem), framework.Content
    given = [
        framework.Message("assistant", [content.from_function_call("c1", "weather", arguments={})]),
        framework.Message("tool", [content.from_function_result("c1", result="sleet")]),
        framework.Message("assistant", ["Wet"]),
    ]
    run(history.save_messages("s", given))
    erase(store, mem.session("s").messages()[0])
    assert [message.text for message in run(history.get_messages("s"))] == ["Wet"]


def test_a_llama_index_history_drops_the_call_of_an_erased_result(store, mem):
    chats = ChatStore(mem)
    given = [
        ChatMessage(role="assistant", blocks=[ToolCallBlock(tool_call_id="c1", tool_name="weather")]),
        ChatMessage(role="tool", content="sleet", additional_kwargs={"tool_call_id": "c1"}),
        ChatMessage(role="assistant", content="Wet"),
    ]
    run(chats.add_messages("s", given))
    erase(store, mem.session("s").messages()[1])
    assert run(chats.get_messages("s")) == given[2:]


def test_a_moved_llama_index_message_is_erased_in_both_places(store, mem, path):
    chats, given = ChatStore(mem), [ChatMessage(content=text) for text in (SAID, "Hello")]
    run(chats.add_messages("s", given))
    run(chats.set_messages("s", given[::-1]))
    erase(store, mem.session("s").messages()[1])
    assert run(chats.get_messages("s")) == given[1:] and on_disk(path, "Vexley") == []


def test_a_claude_transcript_closes_over_an_erased_line(store, mem, path):
    key, transcripts = (
        {"project_key": sdk.project_key_for_directory(), "session_id": str(UUID(int=9))},
        SessionStore(mem),
    )
    lines = [
        {"type": "user", "uuid": str(UUID(int=n)), "parentUuid": str(UUID(int=n - 1)), "message": {"content": text}}
        for n, text in enumerate(("first", SAID, "last"), 1)
    ]
    run(transcripts.append(key, [*lines, {"type": "last-prompt", "lastPrompt": SAID}]))
    erase(store, mem.search("Vexley")[0])
    read = run(sdk.get_session_messages_from_store(transcripts, key["session_id"]))
    assert [line.message["content"] for line in read] == ["first", "last"] and on_disk(path, "Vexley") == []


def transcript(mem, *texts):
    key, transcripts = (
        {"project_key": sdk.project_key_for_directory(), "session_id": str(uuid4())},
        SessionStore(mem),
    )
    ids = [None, *(str(uuid4()) for _ in texts)]
    lines = [
        {"type": "user", "uuid": ids[n], "parentUuid": ids[n - 1], "timestamp": ids[n], "message": {"content": text}}
        for n, text in enumerate(texts, 1)
    ]
    run(transcripts.append(key, lines))
    return key["session_id"]


def fork(mem, session):
    return run(sdk.fork_session_via_store(SessionStore(mem), session)).session_id


def said_in(mem, session):
    return [line.message["content"] for line in run(sdk.get_session_messages_from_store(SessionStore(mem), session))]


@pytest.mark.parametrize("texts", [(SAID, "Hello"), ("Vexley", "Hello"), ("Hello", SAID)])
def test_a_claude_line_goes_from_forks_and_from_their_forks_and_titles(store, mem, path, texts):
    first = transcript(mem, *texts)
    [line] = store.find("Vexley", tenant="acme")
    second = fork(mem, first)
    third = fork(mem, second)
    erase(store, line)
    assert [said_in(mem, session) for session in (first, second, third)] == [["Hello"]] * 3
    assert on_disk(path, "Vexley") == []


def test_a_claude_line_stays_in_its_original_and_where_it_was_said_again(store, mem):
    first, unrelated = (transcript(mem, "Hello", SAID, "Bye") for _ in range(2))
    second = fork(mem, first)
    third = fork(mem, second)
    original, _, in_second, in_third = store.find("Vexley", tenant="acme")
    fourth = fork(mem, third)
    erase(store, in_third)
    assert [SAID in said_in(mem, each) for each in (first, second, third, fourth)] == [True, True, False, False]
    fifth = fork(mem, second)
    store.erase(tenant="acme", project="support", user="ada", session=in_second.session)
    erase(store, original)
    assert [SAID in said_in(mem, each) for each in (first, fifth, unrelated)] == [False, False, True]


@pytest.mark.parametrize("events_at_once", [1, 2000])
@pytest.mark.parametrize("name", ["waiting", "resumed"])
def test_a_call_that_the_first_release_paused_goes_with_its_message(tmp_path, monkeypatch, name, events_at_once):
    monkeypatch.setattr("mnemolog.operations.erasure.eraser._TRANSACTION_EVENTS", events_at_once)
    with tarfile.open(Path(first_release_paused.__file__).with_suffix(".tar.gz")) as packed:
        packed.extractall(tmp_path, filter="data")
    payee = first_release_paused.PAYEES[name]
    with mnemolog.open(tmp_path, embedder=None) as store:
        chats = ConversationStore(store.memory(user="ada"))
        before = run(chats.load(name)).messages
        message, record = store.find(payee)
        assert (message.kind, record.kind) == ("message", "record")
        planned = store.erase(items=[message.id], dry_run=True)
        erasure = store.erase(items=[message.id])
        assert planned.counts == erasure.counts
        assert store.find(payee) == [] and on_disk(tmp_path, payee) == []
        assert store.audit.erased(erasure.id).summary["ok"] and "record" not in erasure.counts
        loaded = run(chats.load(name))
        assert loaded.deferred_tool_requests is None and loaded.messages[0] == before[0]
        run(chats.save(run(first_release_paused.agent().run("Hello", conversation=loaded))))
        assert run(chats.load(name)).messages[-1].parts[0].content == "Done"
        run(first_release_paused.approve(chats, "other"))
        assert store.verify().ok


def test_a_paused_call_goes_with_its_message(store, mem, path):
    agent = pydantic_ai.Agent(FakeModel(), output_type=[str, pydantic_ai.DeferredToolRequests])

    @agent.tool_plain(requires_approval=True)
    def pay(payee: Literal["Vexley"]):
        return "paid"

    chats = ConversationStore(mem)
    run(chats.save(run(agent.run("Pay", conversation=Conversation(conversation_id="c")))))
    assert run(chats.load("c")).deferred_tool_requests.approvals
    erase(store, mem.search("Vexley", kinds=["message"])[0])
    loaded = run(chats.load("c"))
    assert loaded.deferred_tool_requests is None and on_disk(path, "Vexley") == []
    run(chats.save(run(pydantic_ai.Agent(FakeModel()).run("Hello", conversation=loaded))))


def test_the_first_releases_conversation_and_checkpoints_go_on(tmp_path):
    with tarfile.open(Path(first_release.__file__).with_suffix(".tar.gz")) as packed:
        packed.extractall(tmp_path, filter="data")
    with mnemolog.open(tmp_path, embedder=None) as store:
        mem = store.memory(user="ada")
        assert run(CheckpointStorage(mem).load("large")).state["s"][0].endswith("Lastpart")
        chats = ConversationStore(mem)
        before = run(chats.load("c")).messages
        store.erase(items=[mem.search("wasps")[0].id])
        assert run(chats.load("c")).messages == before[:2] + before[3:]


def attach_with_pydantic_ai(store, mem, data):
    prompt = ["Read", pydantic_ai.BinaryContent(data, media_type="text/plain")]
    run(ConversationStore(mem).save(run(pydantic_ai.Agent(FakeModel()).run(prompt))))


def attach_with_llama_index(store, mem, data):
    message = ChatMessage(blocks=[DocumentBlock(data=data, document_mimetype="text/plain")])
    run(ChatStore(mem).add_message("s", message))


def attach_with_agent_framework(store, mem, data):
    message = framework.Message("user", [framework.Content.from_data(data, "text/plain")])
    run(HistoryProvider(mem).save_messages("s", [message]))


def attach_with_agno(store, mem, data):
    agno_agent(store).run("Read", user_id="ada", files=[File(content=data, mime_type="text/csv")])


@pytest.mark.parametrize(
    "attach", [attach_with_pydantic_ai, attach_with_llama_index, attach_with_agent_framework, attach_with_agno]
)
def test_an_attached_document_is_found_and_screened(store, mem, attach):
    store.set_policy(tenant="acme", secrets="redact")
    attach(store, mem, f"{SAID} {KEY}".encode())
    assert len(store.find("Vexley keeps bees [redacted api key]", tenant="acme")) == 1
    assert len(store.find(KEY, tenant="acme")) == 0


def test_conversations_go_on_when_their_first_turn_ages_out(store, mem, clock, path):
    store.set_policy(tenant="acme", retention=[{"kind": "message", "keep": timedelta(days=30)}])
    chats = ConversationStore(mem)

    def turn(text):
        conversation = run(chats.load("c")) or Conversation(conversation_id="c")
        run(chats.save(run(pydantic_ai.Agent(FakeModel()).run(text, conversation=conversation))))
        return agno_agent(store).run(text, user_id="ada", session_id="s").content

    turn(SAID)
    clock.advance(days=31)
    assert "Vexley" not in turn("Hello")
    assert [message.parts[0].content for message in run(chats.load("c")).messages[::2]] == ["Hello"]
    store.apply_retention()
    assert "Hello" in turn("Again") and on_disk(path, "Vexley") == []
