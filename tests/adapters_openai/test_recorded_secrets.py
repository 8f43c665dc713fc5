"""The OpenAI Agents recorder stores neither a secret that a stream has split, nor a credential among the settings."""

from tests.adapters import on_disk  # isort: skip

import asyncio
import json
from datetime import timedelta

import httpx2
import openai
import pytest
from agents import Agent, ModelSettings, OpenAIChatCompletionsModel, Runner, function_tool
from agents.testing import ScriptedModel, assistant_message

import mnemolog
from mnemolog.integrations.openai_agents import Session, recorded
from tests.encodings.first_release import KEY, SECRET

SAID = f"Zoe Quennell has the key {KEY} now"
CLEAN = SAID.replace(KEY, "[redacted api key]")


def cut(text):
    return [text[start : start + 5] for start in range(0, len(text), 5)]


def provider(request):
    """It calls a tool and then answers, five characters at a time."""
    deltas = [{"content": piece} for piece in cut(SAID)]
    if len(json.loads(request.content)["messages"]) == 1:
        calls = [{"id": "c1", "type": "function", "function": {"name": "note", "arguments": ""}}]
        calls += [{"function": {"arguments": piece}} for piece in cut(json.dumps({"text": SAID}))]
        deltas = [{"tool_calls": [{"index": 0, **call}]} for call in calls]
    choices = [{"index": 0, "delta": delta} for delta in deltas] + [{"index": 0, "delta": {}, "finish_reason": "stop"}]
    chunks = ({"id": "a", "created": 1, "model": "m", "choices": [choice]} for choice in choices)
    body = "".join(f"data: {json.dumps(chunk)}\n\n" for chunk in chunks) + "data: [DONE]\n\n"
    return httpx2.Response(200, text=body, headers={"content-type": "text/event-stream"})


async def streamed():
    @function_tool
    def note(text: str) -> str:
        return "noted"

    http = httpx2.AsyncClient(transport=httpx2.MockTransport(provider))
    client = openai.AsyncOpenAI(api_key="unused", base_url="http://provider.test/v1", http_client=http)
    agent = Agent(name="a", model=OpenAIChatCompletionsModel("m", client), tools=[note])
    result = Runner.run_streamed(recorded(agent), "Who?")
    events = [event.data async for event in result.stream_events() if event.type == "raw_response_event"]
    kinds = ("response.function_call_arguments.delta", "response.output_text.delta")
    arguments, answer = ("".join(event.delta for event in events if event.type == kind) for kind in kinds)
    return json.loads(arguments)["text"], answer, result.final_output


def test_a_split_secret_is_redacted_and_the_run_replays(store, mem):
    store.set_policy(tenant="acme", secrets="redact")
    with mem.run("r"):
        asyncio.run(streamed())
    assert store.find(KEY[:13], tenant="acme") == []
    with mem.replay("r"):
        assert asyncio.run(streamed()) == (CLEAN, CLEAN, CLEAN)


def test_a_split_secret_is_refused(store, mem):
    store.set_policy(tenant="acme", secrets="refuse")
    with pytest.raises(mnemolog.Invalid, match="api key"), mem.run("r"):
        asyncio.run(streamed())
    assert store.find(KEY[:13], tenant="acme") == []


def test_credentials_in_settings_are_not_stored_and_a_replay_needs_none(mem, path):
    def ask(secret, temperature=0.5):
        tool = {"type": "mcp", "server_url": f"https://mcp.test/{secret}", "headers": {"X-Own": secret}}
        settings = ModelSettings(
            temperature=temperature,
            extra_headers={"X-Own": secret},
            extra_query={"key": secret},
            extra_args={"api_key": secret},
            extra_body={"api_key": secret, "tools": [tool]},
        )
        agent = Agent(name="a", model=ScriptedModel([[assistant_message("Hi")]]), model_settings=settings)
        return asyncio.run(Runner.run(recorded(agent), "Hello")).final_output

    with mem.run("r"):
        ask(SECRET)
    assert on_disk(path, SECRET) == []
    with mem.replay("r"):
        assert ask("Another0Key") == "Hi"
    with pytest.raises(mnemolog.Diverged), mem.replay("r"):
        ask(SECRET, temperature=1.0)


@pytest.mark.parametrize("is_purged", [False, True])
def test_a_session_goes_on_when_a_call_ages_out(store, mem, clock, is_purged):
    store.set_policy(tenant="acme", retention=[{"kind": "message", "keep": timedelta(days=30)}])
    session, model = Session(mem, "s"), ScriptedModel([[assistant_message("Hi")]])
    asyncio.run(session.add_items([{"type": "function_call", "call_id": "c1", "name": "look", "arguments": "{}"}]))
    clock.advance(days=20)
    output = {"type": "function_call_output", "call_id": "c1", "output": "sleet"}
    asyncio.run(session.add_items([output, {"role": "assistant", "content": "Wet"}]))
    clock.advance(days=11)
    if is_purged:
        store.apply_retention()
    asyncio.run(Runner.run(Agent(name="a", model=model), "Thanks", session=session))
    assert [item.get("content") for item in model.last_call.input] == ["Wet", "Thanks"]
