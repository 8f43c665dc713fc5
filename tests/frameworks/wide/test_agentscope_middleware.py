import asyncio
import runpy

import pytest

from tests.adapters import EXAMPLES, on_disk, run_example

# isort: split
from agentscope.agent import Agent
from agentscope.message import TextBlock, ToolCallBlock, UserMsg
from agentscope.model import ChatResponse
from agentscope.permission import PermissionBehavior, PermissionDecision
from agentscope.tool import FunctionTool, Toolkit

import mnemolog
from mnemolog.integrations.agentscope import Middleware

Parrot = runpy.run_path(str(EXAMPLES / "agentscope_memory.py"))["Parrot"]


class Scripted(Parrot):
    def __init__(self, *blocks):
        super().__init__()
        self.blocks, self.shown = list(blocks), []

    async def _call_api(self, model_name, messages, **_):
        self.shown.append(" ".join(message.get_text_content() or "" for message in messages))
        return ChatResponse(content=[self.blocks.pop(0) if self.blocks else TextBlock(text="Fine.")], is_last=True)


def agent_on(mem, model, session="s", **options):
    return Agent(
        name="helper", system_prompt="", model=model, middlewares=[Middleware(mem, session=session)], **options
    )


def ask(agent, words):
    return asyncio.run(agent.reply(UserMsg("user", words))).get_text_content()


def test_a_new_process_recalls_until_the_user_is_erased(tmp_path):
    run_example("agentscope_memory.py", tmp_path, "I live in Zanzibar", "first")
    assert "Zanzibar" in run_example("agentscope_memory.py", tmp_path, "Where do I live?", "second")
    assert on_disk(tmp_path, "Zanzibar")
    with mnemolog.open(tmp_path, embedder=None) as store:
        store.erase(user="ada")
        assert "Zanzibar" not in ask(agent_on(store.memory(user="ada"), Parrot(), "first"), "Where do I live?")
    assert on_disk(tmp_path, "Zanzibar") == []


def test_a_new_agent_gets_the_session_back_with_its_tool_calls(mem):
    def weather() -> str:
        """Today's weather."""
        return "sleet"

    tool = FunctionTool(weather, permission=PermissionDecision(behavior=PermissionBehavior.ALLOW, message=""))
    model = Scripted(ToolCallBlock(id="c1", name="weather", input="{}"))
    first, second = agent_on(mem, model, toolkit=Toolkit(tools=[tool])), agent_on(mem, Scripted())
    ask(first, "Weather?")
    ask(second, "Weather again?")
    assert second.state.context[1].has_content_blocks("tool_result")
    assert [msg.content for msg in second.state.context[:2]] == [msg.content for msg in first.state.context]
    assert [message.content for message in mem.session("s").messages()] == [
        "Weather?",
        "Fine.",
        "Weather again?",
        "Fine.",
    ]
    assert "Recalled" not in second.model.shown[0]


def test_recall_is_receipted_and_a_live_agent_writes_nothing_erased_back(store, mem, path):
    mem.remember("Ada keeps a quokka as a pet")
    store.memory(tenant="acme", project="support", user="bob").remember("Bob keeps a wombat as a pet")
    agent = agent_on(mem, Scripted())
    ask(agent, "Which pet lives with me in Zanzibar?")
    assert ("quokka" in agent.model.shown[0], "wombat" in agent.model.shown[0]) == (True, False)
    assert mem.receipt(mem.session("s").messages()[-1].receipt).items
    store.erase(tenant="acme", user="ada")
    ask(agent, "Which pet?")
    assert "quokka" not in agent.model.shown[1]
    assert on_disk(path, "quokka") + on_disk(path, "Zanzibar") == []


def test_a_failed_write_reaches_the_caller(mem):
    mem.session("s").append("user", "Goodbye")
    mem.session("s").end()
    with pytest.raises(mnemolog.Error):
        ask(agent_on(mem, Scripted()), "Hello?")


def test_bad_options_are_refused(store, mem):
    for make in (lambda: Middleware(store), lambda: Middleware(mem, k=-1)):
        with pytest.raises(mnemolog.Invalid):
            make()


def test_what_an_agent_observed_is_stored_once_and_does_not_hide_its_history(mem):
    ask(agent_on(mem, Scripted()), "One")
    agent = agent_on(mem, Scripted())
    for observed, asked in [("Bob arrived", "Two"), ("Bob left", "Three")]:
        asyncio.run(agent.observe(UserMsg("bob", observed)))
        ask(agent, asked)
    said = ["One", "Fine.", "Bob arrived", "Two", "Fine.", "Bob left", "Three", "Fine."]
    assert [message.content for message in mem.session("s").messages()] == said
    assert [msg.get_text_content() for msg in agent.state.context] == said


def test_a_message_that_two_agents_stored_is_erased_in_both_places(store, mem, path):
    said = UserMsg("user", "My neighbour is Vexley")
    for _ in range(2):
        asyncio.run(agent_on(mem, Scripted()).reply(said))
    ask(agent_on(mem, Scripted()), "Thanks")
    assert [message.text for message in mem.session("s").messages()].count("My neighbour is Vexley") == 2
    store.erase(tenant="acme", items=[next(m.id for m in mem.session("s").messages() if "Vexley" in m.text)])
    assert [m.text for m in mem.session("s").messages() if m.role == "user"] == ["Thanks"]
    assert on_disk(path, "Vexley") == []
    model = Scripted()
    assert ask(agent_on(mem, model), "Hello") == "Fine." and "Thanks" in model.shown[0]
