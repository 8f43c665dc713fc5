"""The marker checks of tests/markers, for the adapters of this environment."""

import tests.adapters  # noqa: F401  # isort: skip

import asyncio

import pytest
from autogen_core.memory import MemoryContent
from autogen_core.model_context import UnboundedChatCompletionContext
from autogen_core.models import UserMessage
from semantic_kernel.contents import ChatMessageContent, FunctionCallContent, FunctionResultContent
from semantic_kernel.contents.binary_content import BinaryContent

from mnemolog.integrations import autogen, semantic_kernel
from tests.markers import checks, completeness
from tests.markers.writers import Table

WAYS = Table()
run = asyncio.run


@pytest.fixture(autouse=True)
def home(tmp_path, monkeypatch):
    """CrewAI writes under the home folder from its import on, so it is imported only after this."""
    for name in ("HOME", "XDG_DATA_HOME", "XDG_CONFIG_HOME", "XDG_CACHE_HOME", "CREWAI_STORAGE_DIR"):
        monkeypatch.setenv(name, str(tmp_path))


@WAYS.way()
def autogen_memory(w):
    memory, context = autogen.Memory(w.mem, name=w.name("name")), UnboundedChatCompletionContext()
    run(
        memory.add(
            MemoryContent(content=f"Sloes {w.text('text')}", mime_type="text/plain", metadata=w.data("metadata"))
        )
    )
    run(memory.add(MemoryContent(content=w.data("JSON"), mime_type="application/json")))
    run(memory.add(MemoryContent(content=w.text("bytes").encode(), mime_type="application/octet-stream")))
    run(memory.query(w.query("query", "sloes")))
    run(context.add_message(UserMessage(content=w.query("recall's query", "sloes"), source="user")))
    run(memory.update_context(context))
    return lambda: run(memory.query())


@WAYS.way()
def semantic_kernel_thread(w):
    session = w.name("session")
    thread = semantic_kernel.Thread(w.mem, session)
    file = BinaryContent(data=w.text("file").encode(), data_format="base64", mime_type="text/plain")
    call = FunctionCallContent(id="c1", name="weather-get", arguments=w.data("arguments"))
    result = FunctionResultContent(id="c1", name="weather-get", result=w.text("result"))
    run(thread.on_new_message(ChatMessageContent(role="user", content=w.text("content"), metadata=w.data("metadata"))))
    for role, item in (("user", file), ("assistant", call), ("tool", result)):
        run(thread.on_new_message(ChatMessageContent(role=role, items=[item])))

    async def load():
        return [message.model_dump() async for message in semantic_kernel.Thread(w.mem, session).get_messages()]

    return lambda: run(load())


@WAYS.way()
def crewai_storage(w):
    from crewai.memory.types import MemoryRecord

    from mnemolog.integrations.crewai import Storage

    def record(id):
        described = {
            "scope": f"/{w.name('scope')}",
            "categories": [w.name("categories")],
            "metadata": w.data("metadata"),
        }
        return MemoryRecord(id=id, content=w.text("content"), embedding=[1.0, 0.0], **described)

    storage = Storage(w.mem, name=w.name("name"))
    storage.save([record(id := w.name("id"))])
    storage.update(record(id))
    run(storage.asave([record("second")]))
    return storage.list_records


def test_erasure_reaches_every_way_of_writing(store, clock, tmp_path):
    with completeness.required_of(store, "older"):
        scene = checks.write_as_and_about_the_person(store, clock, tmp_path, WAYS)
    checks.check_erasure(scene)


def test_a_restricted_label_protects_every_way_of_writing(store, clock, tmp_path):
    with completeness.required_of(store, "older"):
        scene = checks.write_restricted(store, clock, tmp_path, WAYS)
    checks.check_labels(scene)
