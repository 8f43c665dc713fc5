"""A conversation goes on when its first message has aged out, both before and after that message is destroyed."""

from tests.adapters import EXAMPLES, on_disk  # isort: skip

import asyncio
import runpy
from datetime import timedelta
from uuid import UUID

import agent_framework as framework
import claude_agent_sdk as sdk
import pytest
from agentscope.agent import Agent
from agentscope.message import UserMsg
from llama_index.core.base.llms.types import ChatMessage, ToolCallBlock

from mnemolog.integrations.agent_framework import HistoryProvider
from mnemolog.integrations.agentscope import Middleware
from mnemolog.integrations.claude_agent_sdk import SessionStore
from mnemolog.integrations.llama_index import ChatStore

run = asyncio.run
Parrot = runpy.run_path(str(EXAMPLES / "agentscope_memory.py"))["Parrot"]


@pytest.fixture(params=["overdue", "destroyed"])
def age(request, store, clock, path):
    """Its first call lets 20 days pass. After its second, only what was written before the first is too old."""
    days = [20, 11]

    def pass_time():
        clock.advance(days=days.pop(0))
        if not days and request.param == "destroyed":
            store.apply_retention()
            assert on_disk(path, "Vexley") == []

    store.set_policy(tenant="acme", retention=[{"kind": "message", "keep": timedelta(days=30)}])
    return pass_time


def test_agent_framework(mem, age):
    history, content = HistoryProvider(mem), framework.Content
    call = content.from_function_call("c1", "weather", arguments={"for": "Vexley"})
    run(history.save_messages("s", [framework.Message("assistant", [call])]))
    age()
    result = framework.Message("tool", [content.from_function_result("c1", result="sleet")])
    run(history.save_messages("s", [result, framework.Message("assistant", ["Wet"])]))
    age()
    run(history.save_messages("s", [framework.Message("user", ["Thanks"])]))
    assert [message.text for message in run(history.get_messages("s"))] == ["Wet", "Thanks"]


def test_llama_index(mem, age):
    chats = ChatStore(mem)
    call = ToolCallBlock(tool_call_id="c1", tool_name="weather", tool_kwargs={"for": "Vexley"})
    run(chats.add_message("s", ChatMessage(role="assistant", blocks=[call])))
    age()
    result = ChatMessage(role="tool", content="sleet", additional_kwargs={"tool_call_id": "c1"})
    run(chats.add_messages("s", [result, ChatMessage(role="assistant", content="Wet")]))
    age()
    run(chats.add_message("s", ChatMessage(content="Thanks")))
    assert [message.content for message in run(chats.get_messages("s"))] == ["Wet", "Thanks"]
    assert run(chats.count_messages("s")) == 2
    run(chats.archive_oldest_messages("s", 1))
    assert [message.content for message in run(chats.get_messages("s"))] == ["Thanks"]


def test_claude_agent_sdk(mem, age):
    transcripts = SessionStore(mem)
    key = {"project_key": sdk.project_key_for_directory(), "session_id": str(UUID(int=9))}

    def say(number, text):
        ids = {"uuid": str(UUID(int=number)), "parentUuid": str(UUID(int=number - 1)) if number > 1 else None}
        run(transcripts.append(key, [{"type": "user", **ids, "message": {"content": text}}]))

    say(1, "Vexley")
    age()
    say(2, "Wet")
    age()
    say(3, "Thanks")
    forked = run(sdk.fork_session_via_store(transcripts, key["session_id"])).session_id
    for session in (key["session_id"], forked):
        read = run(sdk.get_session_messages_from_store(transcripts, session))
        assert [line.message["content"] for line in read] == ["Wet", "Thanks"]
    assert {each.first_prompt for each in run(sdk.list_sessions_from_store(transcripts))} == {"Wet"}


def test_agentscope(mem, age):
    def ask(words, **options):
        middleware = Middleware(mem, session="s", **options)
        agent = Agent(name="helper", system_prompt="", model=Parrot(), middlewares=[middleware])
        run(agent.reply(UserMsg("user", words)))
        return " ".join(message.get_text_content() for message in agent.state.context)

    ask("Vexley")
    age()
    ask("Wet", k=0, last=0)  # or the model would repeat the first message
    age()
    context = ask("Thanks")
    assert "Vexley" not in context and "Wet" in context and "Thanks" in context
