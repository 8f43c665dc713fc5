from tests.adapters import on_disk, run_example  # isort: skip

import asyncio

import pytest
from semantic_kernel.agents import ChatCompletionAgent, ChatHistoryAgentThread
from semantic_kernel.connectors.ai.chat_completion_client_base import ChatCompletionClientBase
from semantic_kernel.contents import (
    AuthorRole,
    ChatMessageContent,
    FunctionCallContent,
    FunctionResultContent,
    ImageContent,
    StreamingChatMessageContent,
    TextContent,
)
from semantic_kernel.exceptions import AgentThreadOperationException
from semantic_kernel.functions import kernel_function

import mnemolog
from mnemolog.integrations.semantic_kernel import Thread


class Weather:
    @kernel_function
    def at(self, city: str) -> str:
        return f"Drizzle in {city}"


class CallsATool(ChatCompletionClientBase):
    SUPPORTS_FUNCTION_CALLING = True

    async def _inner_get_chat_message_contents(self, chat_history, settings):
        call = FunctionCallContent(id="c1", name="Weather-at", arguments='{"city": "Porto"}')
        item = TextContent(text="Take a coat") if chat_history[-1].role == AuthorRole.TOOL else call
        return [ChatMessageContent(role=AuthorRole.ASSISTANT, items=[item])]

    async def _inner_get_streaming_chat_message_contents(self, chat_history, settings, function_invoke_attempt=0):
        for piece in ("Good", "bye"):
            yield [StreamingChatMessageContent(role=AuthorRole.ASSISTANT, content=piece, choice_index=0)]


async def read(thread):
    return [message async for message in thread.get_messages()]


def test_an_agent_remembers_after_a_restart_until_the_user_is_erased(tmp_path):
    run_example("semantic_kernel_memory.py", tmp_path, "I live in Zanzibar")
    assert "Zanzibar" in run_example("semantic_kernel_memory.py", tmp_path) and on_disk(tmp_path, "Zanzibar")
    with mnemolog.open(tmp_path, embedder=None) as store:
        live = Thread(store.memory(user="ada"), "chat")
        assert len(asyncio.run(read(live))) == 4
        store.erase(user="ada", reason="asked")
        asyncio.run(live.on_new_message("Hello"))
        assert [message.content for message in asyncio.run(read(live))] == ["Hello"]
    assert on_disk(tmp_path, "Zanzibar") == []


def test_tool_calls_and_streams_are_kept_as_by_the_frameworks_own_thread(mem):
    async def talk(thread):
        agent = ChatCompletionAgent(service=CallsATool(ai_model_id="fake"), name="helper", plugins=[Weather()])
        await agent.get_response(messages="Weather?", thread=thread)
        async for _ in agent.invoke_stream(messages="Thanks", thread=thread):
            pass
        return [message.to_dict() for message in await read(thread)]

    thread = Thread(mem, "s")
    assert asyncio.run(talk(thread)) == asyncio.run(talk(ChatHistoryAgentThread()))
    assert len(thread) == 6
    assert [hit.id for hit in mem.search("drizzle")] == [mem.session("s").messages()[2].id]


def test_an_image_and_metadata_come_back(mem):
    items = [TextContent(text="Look"), ImageContent(data=b"\x89\xff", mime_type="image/png", data_format="base64")]
    message = ChatMessageContent(role=AuthorRole.USER, items=items, name="Ada", metadata={"ref": 1})
    asyncio.run(Thread(mem, "s").on_new_message(message))
    [back] = asyncio.run(read(Thread(mem, "s")))
    assert (back.model_dump(), back.items[1].data) == (message.model_dump(), b"\x89\xff")


def test_plain_messages_are_read_and_foreign_ones_refused_until_deleted(mem):
    thread = Thread(mem, "s")
    mem.session("s").append("user", "Hello")
    assert [message.to_dict() for message in asyncio.run(read(thread))] == [{"role": "user", "content": "Hello"}]
    mem.session("s").append("tool", "42", tool_call_id="c1")
    with pytest.raises(mnemolog.Invalid, match="own session"):
        asyncio.run(read(thread))
    asyncio.run(thread.delete())
    assert mem.session("s").messages() == []
    with pytest.raises(AgentThreadOperationException):
        asyncio.run(read(thread))


@pytest.mark.parametrize("result", [{"seats": [1, 2.5], "full": False, "id": None}, 42, None, "text"])
def test_a_tools_result_that_is_json_comes_back_as_it_was(mem, result):
    item = FunctionResultContent(id="c1", name="Seats-free", result=result)
    asyncio.run(Thread(mem, "s").on_new_message(ChatMessageContent(role=AuthorRole.TOOL, items=[item])))
    [back] = asyncio.run(read(Thread(mem, "s")))
    assert back.items[0].result == result
