"""Pydantic AI's recorder stores neither a secret that a stream has split, nor a credential among the settings."""

from tests.adapters import on_disk  # isort: skip

import asyncio
import json

import pytest
from pydantic_ai import Agent
from pydantic_ai.models.function import DeltaToolCall, FunctionModel
from pydantic_ai.models.test import TestModel as FakeModel

import mnemolog
from mnemolog.integrations.pydantic_ai import Recorder
from tests.encodings.first_release import KEY, SECRET

SAID = f"Zoe Quennell has the key {KEY} now"


def cut(text):
    return [text[start : start + 5] for start in range(0, len(text), 5)]


async def pieces(messages, info):
    if len(messages) == 1:
        yield {0: DeltaToolCall("note", tool_call_id="c1")}
        for piece in cut(json.dumps({"text": SAID})):
            yield {0: DeltaToolCall(json_args=piece)}
    else:
        for piece in cut(SAID):
            yield piece


async def streamed():
    agent = Agent(FunctionModel(stream_function=pieces), capabilities=[Recorder()])

    @agent.tool_plain
    def note(text: str):
        return "noted"

    async with agent.run_stream("Who?") as result:
        return await result.get_output()


def test_a_split_secret_is_redacted_and_the_run_replays(store, mem):
    store.set_policy(tenant="acme", secrets="redact")
    with mem.run("r"):
        asyncio.run(streamed())
    assert store.find(KEY[:13], tenant="acme") == [] and len(store.find(["Zoe Quennell"], tenant="acme")) == 3
    with mem.replay("r"):
        assert asyncio.run(streamed()) == SAID.replace(KEY, "[redacted api key]")


def test_a_split_secret_is_refused(store, mem):
    store.set_policy(tenant="acme", secrets="refuse")
    with pytest.raises(mnemolog.Invalid, match="api key"), mem.run("r"):
        asyncio.run(streamed())
    assert store.find(KEY[:13], tenant="acme") == []


def test_credentials_in_settings_are_not_stored_and_a_replay_needs_none(mem, path):
    def ask(secret, temperature=0.5):
        server = {"type": "url", "name": "files", "url": f"https://mcp.test/{secret}", "authorization_token": secret}
        search = {"type": "azure_search", "parameters": {"authentication": {"type": "api_key", "key": secret}}}
        body = {"api_key": secret, "mcp_servers": [server], "data_sources": [search]}
        settings = {"temperature": temperature, "extra_headers": {"X-Own": secret}, "extra_body": body}
        agent = Agent(FakeModel(settings={"extra_headers": {"X-Other": secret}}), capabilities=[Recorder()])
        return asyncio.run(agent.run("Hello", model_settings=settings)).output

    with mem.run("r"):
        answer = ask(SECRET)
    assert on_disk(path, SECRET) == [] and on_disk(path, "mcp.test")
    with mem.replay("r"):
        assert ask("Another0Key") == answer
    with pytest.raises(mnemolog.Diverged), mem.replay("r"):
        ask(SECRET, temperature=1.0)
