"""What `first_release_paused.tar.gz` holds: Pydantic AI conversations that the first release paused, running this file.

It is never made again. The calls of all three conversations have the same id.
"""

import asyncio
import sys
import tarfile
import tempfile
from pathlib import Path

from pydantic_ai import Agent, DeferredToolRequests, DeferredToolResults
from pydantic_ai.conversation import Conversation
from pydantic_ai.messages import ModelResponse, TextPart, ToolCallPart
from pydantic_ai.models.function import FunctionModel

import mnemolog
from mnemolog.integrations.pydantic_ai import ConversationStore

PAYEES = {"waiting": "Vexley", "resumed": "Thornquist", "other": "Quennell"}


def agent(payee=None):
    def answer(messages, info):
        return ModelResponse([ToolCallPart("pay", {"payee": payee}, "call_0") if payee else TextPart("Done")])

    def pay(payee: str):
        return "paid"

    made = Agent(FunctionModel(answer), output_type=[str, DeferredToolRequests])
    made.tool_plain(requires_approval=True)(pay)
    return made


async def approve(chats, name):
    approved = DeferredToolResults(approvals={"call_0": True})
    await chats.save(await agent().run(conversation=await chats.load(name), deferred_tool_results=approved))


async def write(chats):
    for name, payee in PAYEES.items():
        await chats.save(await agent(payee).run("Pay", conversation=Conversation(conversation_id=name)))
    await approve(chats, "resumed")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        with mnemolog.open(folder, embedder=None) as store:
            asyncio.run(write(ConversationStore(store.memory(user="ada"))))
        with tarfile.open(sys.argv[1], "w:gz") as packed:
            packed.add(Path(folder, "log.sqlite"), "log.sqlite")
