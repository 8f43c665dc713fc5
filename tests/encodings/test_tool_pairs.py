"""A history stays acceptable to a provider when one of its messages is erased."""

from tests.adapters import on_disk  # isort: skip

import asyncio

import pytest

from mnemolog.integrations.openai_agents import Session


def call(name):
    return {"type": "function_call", "call_id": name, "name": "look", "arguments": f'{{"for": "asked-{name}"}}'}


def output(name):
    return {"type": "function_call_output", "call_id": name, "output": f"found-{name}"}


ASKED, ANSWERED = {"role": "user", "content": "Look"}, {"role": "assistant", "content": "Done"}
ITEMS = [ASKED, call("a"), call("b"), output("a"), output("b"), ANSWERED, call("waiting")]


@pytest.mark.parametrize(("place", "text"), [(1, "asked-a"), (3, "found-a")])
def test_a_call_and_its_result_leave_a_history_together(store, mem, path, place, text):
    session = Session(mem, "s")
    asyncio.run(session.add_items(ITEMS))
    assert asyncio.run(session.get_items(4)) == ITEMS[3:]
    store.erase(tenant="acme", items=[mem.session("s").messages()[place].id])
    assert asyncio.run(session.get_items()) == [ASKED, call("b"), output("b"), ANSWERED, call("waiting")]
    assert on_disk(path, text) == []
