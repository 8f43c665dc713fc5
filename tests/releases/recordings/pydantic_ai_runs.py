"""Runs that used Pydantic AI's conversation store."""

from asyncio import run

from pydantic_ai import Agent
from pydantic_ai.conversation import Conversation
from pydantic_ai.models.test import TestModel as FakeModel

from mnemolog.integrations.pydantic_ai import ConversationStore, Recorder


def turn(conversation, prompt):
    return run(Agent(FakeModel(), capabilities=[Recorder()]).run(prompt, conversation=conversation))


def prepare(store, mem):
    chats = ConversationStore(mem)
    run(chats.save(turn(Conversation(conversation_id="c"), "a quokka")))
    run(chats.save(turn(run(chats.fork("c", new_conversation_id="f")), "bees")))


def load_and_answer(store, mem):
    return turn(run(ConversationStore(mem).load("f")), "wasps").output


def read_entries(store, mem):
    chats = ConversationStore(mem)
    entries = run(chats.load_entries("f", limit=3))
    return [len(entries), run(chats.read_entry(entries[0].id)).id, len(run(chats.list_conversations()))]


def delete_source_first(store, mem):
    chats = ConversationStore(mem)
    run(chats.delete("c"))
    run(chats.delete("f"))
    return len(run(chats.list_conversations()))


def delete_fork_first(store, mem):
    chats = ConversationStore(mem)
    run(chats.delete("f"))
    run(chats.delete("c"))
    return len(run(chats.list_conversations()))


def set_title(store, mem):
    return run(ConversationStore(mem).update("c", title="Pets")).title


RUNS = [load_and_answer, read_entries, delete_source_first, delete_fork_first, set_title]
