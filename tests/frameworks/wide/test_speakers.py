"""A framework's own way of naming a speaker ties a message in a project's session to that person."""

from tests.adapters import on_disk  # isort: skip

import asyncio

import agent_framework
import pytest
from llama_index.core.llms import ChatMessage

from mnemolog.integrations.agent_framework import HistoryProvider
from mnemolog.integrations.llama_index import ChatStore


def through_agent_framework(mem, name, text):
    return HistoryProvider(mem).save_messages("group", [agent_framework.Message("user", [text], author_name=name)])


def through_llama_index(mem, name, text):
    return ChatStore(mem).add_message("group", ChatMessage(role="user", content=text, additional_kwargs={"name": name}))


@pytest.mark.parametrize("say", [through_agent_framework, through_llama_index])
def test_a_named_message_is_exported_held_and_erased_with_its_speaker(store, tmp_path, say):
    store.memory(tenant="acme", project="support", user="ada").remember("Likes tea")
    store.memory(tenant="acme", project="support", user="ben").remember("Likes coffee")
    bot = store.memory(tenant="acme", project="support", agent="bot")
    for name, text in [("ada", "I keep quokkas"), ("ben", "I keep bees"), ("cy", "I keep geese")]:
        asyncio.run(say(bot, name, text))
    assert "quokkas" in store.audit.export(tenant="acme", user="ada").to_json()
    store.erase(tenant="acme", user="ada")
    assert not on_disk(tmp_path, "quokkas") and on_disk(tmp_path, "geese")
    store.hold(tenant="acme", user="ben", reason="case 1")
    store.erase(tenant="acme", project="support", session="group")
    assert on_disk(tmp_path, "bees") and not on_disk(tmp_path, "geese")
