"""What `first_release.tar.gz` holds: a store that the first release wrote by running this file. It is never made again.

The frameworks are imported only to make it. The tests that read it run without them.
"""

import asyncio
import json
import sys
import tarfile
import tempfile
from pathlib import Path

import httpx2

import mnemolog
from mnemolog.integrations.http import recording_client

SECRET = "S3CRET9f3b7c1d5e8a2046bd71c3e5"
KEY = "sk-" + "a1B2c3D4e5F6g7H8i9J0" * 2
QUESTION = "My neighbour Agnetha Vexley keeps bees"


def agent(provider, prompt="Who?"):
    """It sends credentials that the first release stored, and is answered with a name in pieces."""
    http, url = recording_client(transport=httpx2.MockTransport(provider)), "http://provider.test/v1/responses"
    http.post(url, data={"token": SECRET}, files={"file": b"\xff"})
    tools = [{"type": "mcp", "server_url": f"https://mcp.test/{SECRET}", "headers": {"X-Own": SECRET}}]
    lines = http.post(url, json={"input": prompt, "tools": tools, "api_key": SECRET}).text.split("\n\n")[:-1]
    return "".join(json.loads(line[6:])["delta"] for line in lines)


def answer(request):
    events = [{"type": "response.output_text.delta", "delta": piece} for piece in ("Zoe", " Quen", "nell")]
    body = "".join(f"data: {json.dumps(event)}\n\n" for event in events)
    return httpx2.Response(200, text=body, headers={"content-type": "text/event-stream"})


async def write_checkpoints(mem):
    from agent_framework import Message, WorkflowCheckpoint

    from mnemolog.integrations.agent_framework import CheckpointStorage, HistoryProvider

    said = Message("user", ["I am Priscilla Thornquist of Oslo"])
    await HistoryProvider(mem).save_messages("history", [said])
    # The large pickle takes three parts, and the first cut falls among the numbered words.
    words = " ".join(f"w{number}x" for number in range(1000))
    large = (f"Firstpart {'. ' * 36_000}{words}{' .' * 45_000} Lastpart",)
    for name, value in (("small", said), ("large", large)):
        await CheckpointStorage(mem).save(WorkflowCheckpoint("orders", "graph", checkpoint_id=name, state={"s": value}))


async def write_conversation(mem):
    from pydantic_ai import Agent
    from pydantic_ai.conversation import Conversation
    from pydantic_ai.models.test import TestModel

    from mnemolog.integrations.pydantic_ai import ConversationStore

    conversation = Conversation(conversation_id="c")
    for prompt in ("ants", "wasps", "moths"):
        conversation = (await Agent(TestModel()).run(prompt, conversation=conversation)).conversation
    await ConversationStore(mem).save(conversation)


def write_agno_run(store):
    from agno.run.agent import RunInput, RunOutput
    from agno.session import AgentSession

    from mnemolog.integrations.agno import Db

    database = Db(store)
    database.upsert_session(AgentSession(session_id="agno", user_id="ada", agent_id="a"))
    for name, question in (("one", QUESTION), ("two", "Is it raining?")):
        database.upsert_run(RunOutput(run_id=name, agent_id="a", input=RunInput(question), content="No"), "agno", "ada")


def make(archive):
    with tempfile.TemporaryDirectory() as folder:
        with mnemolog.open(folder, embedder=None) as store:
            mem = store.memory(user="ada")
            with mem.run("plain"):
                agent(answer)
            asyncio.run(write_checkpoints(mem))
            asyncio.run(write_conversation(mem))
            write_agno_run(store)
            store.set_policy(tenant="screened", secrets="redact")
            with store.memory(tenant="screened").run("screened"):
                agent(answer, KEY)
        with tarfile.open(archive, "w:gz") as packed:
            packed.add(Path(folder, "log.sqlite"), "log.sqlite")


if __name__ == "__main__":
    make(sys.argv[1])
