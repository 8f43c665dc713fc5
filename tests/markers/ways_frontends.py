"""The ways of writing through MCP, the HTTP recorder, and the adapters that share the tests' environment."""

import tests.adapters  # noqa: F401  # isort: skip

import asyncio
import json
from typing import Annotated, TypedDict

import httpx2
import mcp
from agents import Agent, Runner, function_tool
from agents.testing import ScriptedModel, assistant_message, function_call
from langchain_core.messages import AIMessage, HumanMessage
from langgraph.checkpoint.sqlite import SqliteSaver
from langgraph.graph import START, StateGraph, add_messages
from langgraph.store.base import PutOp
from langgraph.types import Command, interrupt

import mnemolog
from mnemolog.integrations import http, langgraph, openai_agents
from mnemolog.server.mcp.protocol import server_for
from tests.markers.ways_runs import chunks
from tests.markers.writers import Table

WAYS = Table()


def use_tools(w, work):
    """Give `work` a function that calls a tool as an MCP client does."""

    async def with_transport(call):
        return await asyncio.to_thread(call, w.mem.transport)

    async def connected():
        async with mcp.Client(server_for(with_transport)) as client:

            async def call(tool, **arguments):
                result = await client.call_tool(tool, arguments)
                assert not result.is_error, result.content
                return result.structured_content

            await work(call)

    asyncio.run(connected())


@WAYS.way("labels")
def mcp_records(w):
    async def work(call):
        fields = {"key": w.name("key"), "metadata": w.data("metadata"), **w.key("remember"), **w.labels}
        record = await call("remember", text=f"Medlars {w.text('text')}", **fields)
        await call("remember", text=f"Medlars {w.text('next version')}", key=fields["key"])
        await call("search", query=w.query("search's query", "medlars"))
        await call("context", query=w.query("context's query", "medlars"))
        await call("revise", id=record["id"], text=w.text("revision"), metadata=w.data("revised"), **w.key("revise"))
        await call("forget", id=record["id"], reason=w.text("reason"), **w.key("forget"))

    use_tools(w, work)


@WAYS.way()
def mcp_boards_and_episodes(w):
    async def work(call):
        board = {"board": w.name("board")}
        await call("blackboard_post", kind="fact", text=w.text("note"), **board, **w.key("post"))
        await call("blackboard_task", action="add", task=(task := w.name("task")), text=w.text("details"), **board)
        claim = (await call("blackboard_task", action="claim", **board, **w.key("claim")))["claim"]
        await call("blackboard_task", action="complete", task=task, claim=claim, text=w.text("result"), **board)
        await call("blackboard_task", action="add", task="later", depends_on=[task], **board)
        told = {"errors": [w.text("errors")], "decisions": [w.text("decisions")], "reasoning": w.text("reasoning")}
        described = {"task": f"Prune medlars {w.text('episode')}", "task_type": w.name("task_type")}
        await call("record_episode", outcome="failure", **described, **told, **w.key("record_episode"))
        await call("recall_episodes", query=w.query("recall's query", "medlars"))

    use_tools(w, work)


def provider(w):
    """A stand-in for a model's API. It streams each marker three characters at a time, in each provider's form."""
    events = {
        "chat": lambda part: {"choices": [{"index": 0, "delta": {"content": part}}]},
        "tool": lambda part: {
            "choices": [{"index": 0, "delta": {"tool_calls": [{"index": 0, "function": {"arguments": part}}]}}]
        },
        "responses": lambda part: {"type": "response.output_text.delta", "delta": part},
        "messages": lambda part: {
            "type": "content_block_delta",
            "index": 0,
            "delta": {"type": "text_delta", "text": part},
        },
    }

    def answer(request):
        form = request.url.path.strip("/")
        if form not in events:
            return httpx2.Response(400 if form == "error" else 200, json={"message": w.text(f"{form} answer")})
        body = "".join(f"data: {json.dumps(events[form](part))}\n\n" for part in chunks(w.text(f"{form} stream")))
        return httpx2.Response(200, headers={"content-type": "text/event-stream"}, content=body)

    return {"transport": httpx2.MockTransport(answer), "base_url": "http://provider.test"}


@WAYS.way("labels")
def record_http(w):
    async def ask_async():
        async with http.async_recording_client(**provider(w)) as client:
            await client.post("/chat", json={"input": w.text("async request")})

    with w.mem.run(w.name("run's name"), **w.labels), http.recording_client(**provider(w)) as client:
        for form in ("chat", "tool", "responses", "messages", "whole", "error"):
            client.post(f"/{form}", json={"input": w.text(f"{form} request")})
        credentials = {"authorization": f"Bearer {w.unstored('header')}"}
        upload = {"files": {"file": ("notes.txt", w.text("upload"))}, "params": {"q": w.name("query string")}}
        client.post("/files", headers=credentials, **upload)
        asyncio.run(ask_async())


class State(TypedDict, total=False):
    messages: Annotated[list, add_messages]
    profile: dict
    scan: bytes
    verdict: str


def graph_on(saver, node):
    return StateGraph(State).add_node("node", node).add_edge(START, "node").compile(checkpointer=saver)


@WAYS.way()
def langgraph_saver(w):
    saver, question = langgraph.Saver(w.mem), w.text("interrupt")
    thread, copy = ({"configurable": {"thread_id": w.name(name)}} for name in ("thread_id", "copy's thread_id"))
    graph = graph_on(saver, lambda _: {"verdict": interrupt(question), "messages": [AIMessage(w.text("answer"))]})
    state = {"messages": [HumanMessage(w.text("message"))], "profile": w.data("dict"), "scan": w.text("bytes").encode()}
    graph.invoke(state, thread | {"metadata": {"note": w.text("metadata")}})
    asyncio.run(graph.ainvoke(Command(resume=w.text("resume")), thread))
    asyncio.run(saver.acopy_thread(thread["configurable"]["thread_id"], copy["configurable"]["thread_id"]))
    saver.copy_thread(thread["configurable"]["thread_id"], "another copy")
    return lambda: [list(langgraph.Saver(w.mem).list(config)) for config in (thread, copy)]


@WAYS.way()
def import_a_langgraph_file(w):
    file = w.file("threads.db", "")
    with SqliteSaver.from_conn_string(str(file)) as saver:
        state = {"messages": [HumanMessage(w.text("message"))]}
        graph_on(saver, lambda _: {}).invoke(state, {"configurable": {"thread_id": w.name("thread_id")}})
    mnemolog.import_memories(w.mem, file, "langgraph")


@WAYS.way()
def langgraph_store(w):
    store, namespace = langgraph.Store(w.mem), ("memories", w.name("namespace"))
    store.put(namespace, w.name("key"), {"text": f"Sloes {w.text('text')}", **w.data("value")})
    asyncio.run(store.aput(namespace, "async", w.data("async value")))
    store.batch([PutOp(namespace, "batch", w.data("batch's value"))])
    store.search(namespace, query=w.query("query", "sloes"))
    return lambda: store.search(("memories",))


@WAYS.way()
def openai_session_and_tools(w):
    session = openai_agents.Session(w.mem, w.name("session"))
    saved = function_call("save_memory", {"text": f"Damsons {w.text('memory')}", "key": w.name("key")}, call_id="a")
    sought = function_call("search_memory", {"query": w.query("query", "damsons")}, call_id="b")
    model = ScriptedModel([[saved], [sought], [assistant_message(w.text("answer"))]])
    agent = Agent(name="helper", model=model, tools=openai_agents.memory_tools(w.mem))
    asyncio.run(Runner.run(agent, w.text("input"), session=session))
    return lambda: asyncio.run(session.get_items())


@WAYS.way("labels")
def openai_recording(w):
    @function_tool
    def book(city: str) -> str:
        return w.text("tool's result")

    call = function_call("book", {"city": w.text("tool's arguments")}, call_id="a")
    model = ScriptedModel([[call], [assistant_message(w.text("answer"))]])
    agent = Agent(name="helper", instructions=w.text("instructions"), model=model, tools=[book])

    async def work():
        async with w.mem.arun(w.name("run's name"), **w.labels):
            async for _ in Runner.run_streamed(openai_agents.recorded(agent), w.text("input")).stream_events():
                pass

    asyncio.run(work())
