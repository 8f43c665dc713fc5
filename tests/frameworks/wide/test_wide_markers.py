"""The marker checks of tests/markers, for the adapters of this environment."""

from tests.adapters import EXAMPLES  # isort: skip

import asyncio
import runpy

import agent_framework as framework
import pydantic_ai
from agentscope.agent import Agent as AgentScopeAgent
from agentscope.message import UserMsg
from agno.agent import Agent as AgnoAgent
from agno.db.base import SessionType
from agno.db.schemas import UserMemory
from agno.media import File
from agno.session import AgentSession
from llama_index.core.base.llms.types import ChatMessage, DocumentBlock
from pydantic_ai.conversation import Conversation
from pydantic_ai.models.test import TestModel as FakeModel

from mnemolog.integrations import agent_framework, agentscope, agno, claude_agent_sdk, llama_index
from mnemolog.integrations.pydantic_ai import ConversationStore, Recorder
from tests.markers import checks, completeness
from tests.markers.writers import TENANT, Table

WAYS = Table()
run = asyncio.run
AgnoParrot, AgentScopeParrot = (
    runpy.run_path(str(EXAMPLES / f"{name}_memory.py"))["Parrot"] for name in ("agno", "agentscope")
)


@WAYS.way()
def agent_framework_history(w):
    history, session, content = agent_framework.HistoryProvider(w.mem), w.name("session"), framework.Content
    given = [
        framework.Message(
            "user", [f"Sloes {w.text('text')}", content.from_data(w.text("file").encode(), "text/plain")]
        ),
        framework.Message("assistant", [content.from_function_call("c1", "weather", arguments=w.data("arguments"))]),
        framework.Message("tool", [content.from_function_result("c1", result=w.text("result"))]),
    ]
    run(history.save_messages(session, given))
    question = framework.SessionContext(input_messages=[framework.Message("user", [w.query("query", "sloes")])])
    run(agent_framework.ContextProvider(w.mem).before_run(context=question))
    return lambda: [message.to_dict() for message in run(history.get_messages(session))]


@WAYS.way()
def agent_framework_checkpoints(w):
    storage, workflow = agent_framework.CheckpointStorage(w.mem), w.name("workflow's name")
    state = {"plain": w.text("state"), "pickled": (w.text("pickled text"), w.text("pickled bytes").encode())}
    run(storage.save(framework.WorkflowCheckpoint(workflow, "graph", checkpoint_id=w.name("id"), state=state)))
    return lambda: [checkpoint.state for checkpoint in run(storage.list_checkpoints(workflow_name=workflow))]


@WAYS.way()
def agentscope_middleware(w):
    session = w.name("session")

    def agent(**options):
        middleware = agentscope.Middleware(w.mem, session=session, **options)
        return AgentScopeAgent(name="helper", system_prompt="", model=AgentScopeParrot(), middlewares=[middleware])

    async def converse():
        first = agent()
        await first.observe(UserMsg("user", w.text("observed")))
        await first.reply(UserMsg(w.name("speaker"), w.text("input"), metadata=w.data("metadata")))

    async def load():
        """A new agent is given the history before it replies. The reply is stopped before anything is stored."""
        fresh = agent(k=0)

        async def nothing(**_):
            return
            yield

        async for _ in agentscope.Middleware(w.mem, session=session, k=0).on_reply(fresh, {}, nothing):
            pass
        return fresh.state.context

    run(converse())
    return lambda: run(load())


@WAYS.way()
def agno_db(w):
    scope = {name: value for name, value in w.address.items() if name in ("project", "actor")}
    db, user, session = agno.Db(w.store, tenant=TENANT, **scope), w.address.get("user"), w.name("session")
    agent = AgnoAgent(id="helper", model=AgnoParrot(), db=db, telemetry=False)
    attached = {"files": [File(content=w.text("file").encode(), mime_type="text/csv")]}
    agent.run(w.text("input"), user_id=user, session_id=session, session_state=w.data("state"), **attached)
    db.rename_session(session, SessionType.AGENT, w.name("session's title"), user_id=user)
    db.upsert_sessions([AgentSession(w.name("other session"), user_id=user, metadata=w.data("session's metadata"))])
    db.upsert_user_memory(UserMemory(w.text("memory"), w.name("memory's id"), [w.name("topics")], user_id=user))
    db.upsert_memories([UserMemory(w.text("second memory"), user_id=user)])
    return lambda: [db.get_sessions(user_id=user, deserialize=False), db.get_user_memories(user_id=user)]


@WAYS.way()
def claude_transcripts(w):
    transcripts = claude_agent_sdk.SessionStore(w.mem)
    key = {"project_key": w.name("project_key"), "session_id": w.name("session_id")}
    said = {"type": "user", "uuid": "u1", "cwd": w.name("cwd"), "message": {"content": w.text("message")}}
    run(transcripts.append(key, [said, {"type": "custom-title", "customTitle": w.text("title")}]))
    subagent = key | {"subpath": w.name("subpath")}
    run(transcripts.append(subagent, [{"type": "user", "uuid": "u2", "message": {"content": w.text("subagent's")}}]))
    return lambda: [run(transcripts.load(key)), run(transcripts.load(subagent))]


@WAYS.way()
def llama_index_chats(w):
    chats, key = llama_index.ChatStore(w.mem), w.name("key")
    document = DocumentBlock(data=w.text("document").encode(), document_mimetype="text/plain")
    run(chats.add_message(key, ChatMessage(content=w.text("replaced"), additional_kwargs=w.data("kwargs"))))
    run(chats.set_messages(key, [ChatMessage(content=f"Sloes {w.text('set')}")]))
    run(chats.add_messages(key, [ChatMessage(blocks=[document]), ChatMessage(content=w.text("added"))]))
    run(chats.archive_oldest_messages(key, 1))
    run(llama_index.MemoryBlock(w.mem).aget([ChatMessage(content=w.query("query", "sloes"))]))
    return lambda: run(chats.get_messages(key, status=None))


@WAYS.way()
def pydantic_ai_conversations(w):
    chats, id = ConversationStore(w.mem), w.name("conversation_id")
    agent = pydantic_ai.Agent(FakeModel(custom_output_text=w.text("answer")))
    prompt = [w.text("prompt"), pydantic_ai.BinaryContent(w.text("file").encode(), media_type="text/plain")]
    run(chats.save(run(agent.run(prompt, conversation=Conversation(conversation_id=id)))))
    run(chats.update(id, title=w.text("title")))
    run(chats.fork(id, new_conversation_id=w.name("fork's id")))
    return lambda: [(record, run(chats.load(record.conversation_id))) for record in run(chats.read_records())]


@WAYS.way("labels")
def pydantic_ai_recording(w):
    def book() -> str:
        return w.text("tool's result")

    model = FakeModel(custom_output_text=w.text("answer"))
    agent = pydantic_ai.Agent(model, instructions=w.text("instructions"), tools=[book], capabilities=[Recorder()])
    with w.mem.run(w.name("run's name"), **w.labels):
        run(agent.run(w.text("prompt")))


def test_erasure_reaches_every_way_of_writing(store, clock, tmp_path):
    with completeness.required_of(store, "wide"):
        scene = checks.write_as_and_about_the_person(store, clock, tmp_path, WAYS)
    checks.check_erasure(scene)


def test_a_restricted_label_protects_every_way_of_writing(store, clock, tmp_path):
    with completeness.required_of(store, "wide"):
        scene = checks.write_restricted(store, clock, tmp_path, WAYS)
    checks.check_labels(scene)
