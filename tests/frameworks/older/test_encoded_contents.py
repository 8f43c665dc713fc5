"""Bytes that these adapters store in base64 are searched and screened, and a thread outlives an erased message."""

from tests.adapters import on_disk  # isort: skip

import asyncio
from datetime import timedelta

import pytest
from autogen_core.memory import MemoryContent
from semantic_kernel.contents import ChatMessageContent, FunctionCallContent, FunctionResultContent
from semantic_kernel.contents.binary_content import BinaryContent

from mnemolog.integrations.autogen import Memory
from mnemolog.integrations.semantic_kernel import Thread

KEY = "sk-" + "a1B2c3D4e5F6g7H8i9J0" * 2


def read(thread):
    async def all_of():
        return [message async for message in thread.get_messages()]

    return asyncio.run(all_of())


def test_autogen_bytes_are_found_and_redacted(store, mem):
    store.set_policy(tenant="acme", secrets="redact")
    asyncio.run(Memory(mem).add(MemoryContent(content=f"Vexley {KEY}".encode(), mime_type="application/octet-stream")))
    assert asyncio.run(Memory(mem).query()).results[0].content == b"Vexley [redacted api key]"
    assert len(store.find("Vexley", tenant="acme")) == 1


def test_a_semantic_kernel_file_is_found_and_redacted(store, mem):
    store.set_policy(tenant="acme", secrets="redact")
    file, thread = (
        BinaryContent(data=f"Vexley {KEY}".encode(), data_format="base64", mime_type="text/plain"),
        Thread(mem, "s"),
    )
    asyncio.run(thread.on_new_message(ChatMessageContent(role="user", items=[file])))
    assert read(thread)[0].items[0].data == b"Vexley [redacted api key]"
    assert len(store.find("Vexley", tenant="acme")) == 1


def test_a_semantic_kernel_thread_drops_the_result_of_an_erased_call(store, mem):
    thread = Thread(mem, "s")
    for message in (
        ChatMessageContent(role="assistant", items=[FunctionCallContent(id="c1", name="weather-get", arguments="{}")]),
        ChatMessageContent(role="tool", items=[FunctionResultContent(id="c1", name="weather-get", result="sleet")]),
        ChatMessageContent(role="assistant", content="Wet"),
    ):
        asyncio.run(thread.on_new_message(message))
    store.erase(tenant="acme", items=[mem.session("s").messages()[0].id])
    assert [message.content for message in read(thread)] == ["Wet"]


@pytest.mark.parametrize("is_purged", [False, True])
def test_a_semantic_kernel_thread_goes_on_when_a_call_ages_out(store, mem, clock, path, is_purged):
    store.set_policy(tenant="acme", retention=[{"kind": "message", "keep": timedelta(days=30)}])
    thread = Thread(mem, "s")
    call = FunctionCallContent(id="c1", name="weather-get", arguments='{"for": "Vexley"}')
    result = FunctionResultContent(id="c1", name="weather-get", result="sleet")
    asyncio.run(thread.on_new_message(ChatMessageContent(role="assistant", items=[call])))
    clock.advance(days=20)
    asyncio.run(thread.on_new_message(ChatMessageContent(role="tool", items=[result])))
    asyncio.run(thread.on_new_message(ChatMessageContent(role="assistant", content="Wet")))
    clock.advance(days=11)
    if is_purged:
        store.apply_retention()
        assert on_disk(path, "Vexley") == []
    asyncio.run(thread.on_new_message(ChatMessageContent(role="user", content="Thanks")))
    assert [message.content for message in read(thread)] == ["Wet", "Thanks"]
