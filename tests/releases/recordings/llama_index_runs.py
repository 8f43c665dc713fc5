"""Runs that used LlamaIndex's chat store."""

from asyncio import run

from llama_index.core.llms import ChatMessage
from llama_index.core.storage.chat_store.base_db import MessageStatus

from mnemolog.integrations.llama_index import ChatStore


def said(*texts):
    return [ChatMessage(role="user", content=text) for text in texts]


def texts(mem):
    return [message.content for message in run(ChatStore(mem).get_messages("chat"))]


def prepare(store, mem):
    run(ChatStore(mem).add_messages("chat", said("a", "b", "c", "d")))


def delete_one(store, mem):
    return [run(ChatStore(mem).delete_message("chat", 1)).content, texts(mem)]


def delete_oldest(store, mem):
    run(ChatStore(mem).delete_oldest_messages("chat", 2))
    return texts(mem)


def delete_all_twice(store, mem):
    run(ChatStore(mem).delete_messages("chat"))
    run(ChatStore(mem).add_messages("chat", said("e")))
    run(ChatStore(mem).delete_messages("chat", MessageStatus.ACTIVE))
    return texts(mem)


def set_several_times(store, mem):
    seen = []
    for wanted in ("abcde", "acde", "ac", "cx", "cxy", "y"):
        run(ChatStore(mem).set_messages("chat", said(*wanted)))
        seen.append(texts(mem))
    return seen


def archive(store, mem):
    run(ChatStore(mem).archive_oldest_messages("chat", 1))
    run(ChatStore(mem).delete_messages("chat", MessageStatus.ARCHIVED))
    return texts(mem)


RUNS = [delete_one, delete_oldest, delete_all_twice, set_several_times, archive]
