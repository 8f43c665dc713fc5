import operator
import sqlite3
import sys
from contextlib import closing
from typing import Annotated, TypedDict

import msgspec
import pytest

import tests.adapters  # noqa: F401

# isort: split
from langchain_core.messages import AIMessage, HumanMessage, RemoveMessage, ToolMessage
from langgraph.channels.delta import DeltaChannel
from langgraph.checkpoint.sqlite import SqliteSaver
from langgraph.graph import START, StateGraph, add_messages

from mnemolog.domain.errors import Invalid
from mnemolog.formats.foreign.conversations import READERS
from mnemolog.formats.foreign.conversations.langgraph import READER

TURN = [("user", "again"), ("assistant", None), ("tool", "8443"), ("assistant", "Port 8443.")]


def rows_of(reader, file):
    return (message.row for message in reader.read(file))


def answer(state):
    call = {"id": f"call-{len(state['messages'])}", "name": "port", "args": {"of": "café"}}
    result = ToolMessage("8443", tool_call_id=call["id"])
    return {"messages": [AIMessage("", tool_calls=[call]), result, AIMessage("Port 8443.")]}


def add_batches(state, writes):
    return add_messages(state, [message for write in writes for message in write])


def graph_on(saver, reducer=add_messages):
    class State(TypedDict):
        messages: Annotated[list, reducer]

    return StateGraph(State).add_node(answer).add_edge(START, "answer").compile(checkpointer=saver)


def ask(graph, thread, text="again"):
    config = {"configurable": {"thread_id": thread}} if isinstance(thread, str) else thread
    graph.invoke({"messages": [HumanMessage(text)]}, config)
    return graph.get_state({"configurable": {"thread_id": config["configurable"]["thread_id"]}})


def said(file):
    return [(row["role"], row["content"]) for row in rows_of(READER, file)]


@pytest.fixture
def file(tmp_path):
    (tmp_path / "graph").mkdir()
    return tmp_path / "graph" / "check points?#.db"


@pytest.mark.parametrize("reducer", [add_messages, operator.add, DeltaChannel(add_batches, snapshot_frequency=3)])
def test_each_threads_messages_come_once_and_a_longer_file_adds_only_the_new(mem, file, reducer):
    with SqliteSaver.from_conn_string(str(file)) as saver:
        for thread in "aab":
            ask(graph_on(saver, reducer), thread)
    before = file.read_bytes()
    assert [reader for reader in READERS if reader.detect(file)] == [READER]
    assert said(file) == TURN * 3
    assert [mem.import_messages(rows_of(READER, file)).stored for _ in range(2)] == [12, 0]
    assert (file.read_bytes(), list(file.parent.iterdir())) == (before, [file])
    with SqliteSaver.from_conn_string(str(file)) as saver:
        ask(graph_on(saver, reducer), "a")
    assert mem.import_messages(rows_of(READER, file)).stored == 4
    assert [len(mem.session(name).messages()) for name in "ab"] == [12, 4]


def test_ids_and_calls_are_kept_and_an_abandoned_fork_is_not(file):
    with SqliteSaver.from_conn_string(str(file)) as saver:
        graph = graph_on(saver)
        first = ask(graph, "a")
        ask(graph, "a", "abandoned")
        last = ask(graph, first.config)
        graph.update_state(last.config, {"messages": [RemoveMessage(last.values["messages"][0].id)]})
    rows = list(rows_of(READER, file))
    assert [row["metadata"]["source"]["id"] for row in rows] == [message.id for message in last.values["messages"]]
    assert rows[1]["tool_calls"][0]["function"] == {"name": "port", "arguments": '{"of": "café"}'}
    assert rows[1]["tool_calls"][0]["id"] == rows[2]["tool_call_id"]
    assert [rows[3]["at"].isoformat(), rows[7]["at"].isoformat()] == [first.created_at, last.created_at]


def overwrite(file, encoding, data):
    with SqliteSaver.from_conn_string(str(file)) as saver:
        ask(graph_on(saver), "a")
    with closing(sqlite3.connect(file)) as database, database:
        database.execute("UPDATE checkpoints SET type = ?, checkpoint = ?", (encoding, data))


def test_a_class_that_the_file_names_is_not_loaded(file, tmp_path, monkeypatch):
    (tmp_path / "named_by_file.py").write_text("Note = dict")
    monkeypatch.syspath_prepend(tmp_path)
    note = msgspec.msgpack.Ext(2, msgspec.msgpack.encode(["named_by_file", "Note", {"type": "human", "content": "hi"}]))
    overwrite(file, "msgpack", msgspec.msgpack.encode({"channel_values": {"messages": [note]}}))
    assert said(file) == [("user", "hi")]
    assert "named_by_file" not in sys.modules


@pytest.mark.parametrize(("encoding", "cause"), [("pickle", "stored as 'pickle'"), ("msgpack", "damaged")])
def test_unreadable_data_names_its_checkpoint(file, encoding, cause):
    overwrite(file, encoding, b"\xc1")
    with pytest.raises(Invalid, match=f"thread 'a', checkpoint .*: the data is {cause}"):
        said(file)


def test_another_database_is_not_claimed(file):
    with closing(sqlite3.connect(file)) as database:
        database.execute("CREATE TABLE checkpoints (name)")
    assert not any(reader.detect(file) for reader in READERS)
    with pytest.raises(Invalid, match="no table of checkpoints"):
        said(file)
