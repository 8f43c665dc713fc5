"""Every value comes back as it went in, and a value that grows is stored once."""

import json
import random
from collections import deque
from datetime import UTC, date, datetime, time, timedelta
from decimal import Decimal
from pathlib import Path
from uuid import UUID

import numpy
import pytest
from langchain_core.messages import AIMessage, HumanMessage
from langgraph.checkpoint.serde.jsonplus import JsonPlusSerializer
from langgraph.types import Interrupt, Send

from mnemolog.integrations.langgraph import Saver
from tests.adapters_langgraph.graphs import Address, Pet


def nested(depth):
    return "deep" if depth == 0 else [nested(depth - 1)] if depth % 2 else {"down": nested(depth - 1)}


VALUES = [
    *(None, True, 0, -1.5, 2**63, float("inf"), "", "Zoë \0", b"", b"\xff\0", "Zoë".encode(), bytearray(b"ab")),
    *([], {}, [1, 2.0], [1, True, None], ["user", "hi"], ["user", 5], [["user", "hi"], "user"], nested(70)),
    *({"$": "object"}, [{"$": "map", "v": 1}], {1: "a", (2, 3): "b", None: 4}, [{UUID(int=1): 1, "k": 2}]),
    *({"role": 1, "content": 2}, {"role": "user", "content": None, "tool_calls": 3}, [{"role": "admin"}]),
    *(date(2026, 1, 2), datetime(2026, 1, 2, tzinfo=UTC), time(1, 2, tzinfo=UTC), timedelta(3), Decimal("1.10")),
    *(Path("a/b"), {1, 2}, deque(["a"]), Pet("a", "b"), [Address(street="a", town="b")], numpy.arange(6).reshape(2, 3)),
    *(Send("node", {"messages": [HumanMessage("a", id="1")]}), [Interrupt("Sure?", id="2")], random.randbytes(70_000)),
    AIMessage([{"type": "text", "text": "a"}], tool_calls=[{"name": "f", "args": {"$": 1}, "id": "c"}]),
]


def save(saver, states):
    config, configs = {"configurable": {"thread_id": "t", "checkpoint_ns": ""}}, []
    for number, state in enumerate(states):
        configs.append(config := saver.put(config, {"id": f"{number:06}", "channel_values": state}, {}, {}))
    return configs


def test_any_value_comes_back_as_langgraphs_serializer_gives_it(mem):
    serde, names = JsonPlusSerializer(allowed_msgpack_modules=True), list(map(str, range(len(VALUES))))
    # In each checkpoint, every channel changes to a value of another kind.
    states = [dict(zip(names, VALUES[shift:] + VALUES[:shift], strict=True)) for shift in (0, 1, 7)]
    states.append({"all": VALUES, "by name": states[0]})
    for config, state in zip(save(Saver(mem, serde=serde), states), states, strict=True):
        expected = {name: serde.loads_typed(serde.dumps_typed(value)) for name, value in state.items()}
        assert repr(Saver(mem, serde=serde).get(config)["channel_values"]) == repr(expected)


def test_any_chain_of_edits_and_forks_reads_back(mem):
    rng, saver, saved = random.Random(0), Saver(mem), []
    config, values = {"configurable": {"thread_id": "t"}}, []
    for number in range(120):
        if saved and rng.random() < 0.15:
            (config, values), saver = rng.choice(saved), Saver(mem)
        low, high = sorted(rng.choice([len(values), rng.randint(0, len(values))]) for _ in range(2))
        added = [
            rng.choice(["same", f"v{number}", {"role": "user", "content": "yes"}]) for _ in range(rng.randrange(9))
        ]
        values = [*values[:low], *added, *values[min(high, low + 2) :]]
        state = {"list": values, "dict": {f"{each}{place % 9}": [each] for place, each in enumerate(values)}}
        config = saver.put(config, {"id": f"{number:06}", "channel_values": state}, {}, {})
        saved.append((config, values))
        assert json.dumps(saver.get(config)["channel_values"]) == json.dumps(state)
    assert [saver.get(config)["channel_values"]["list"] for config, _ in saved] == [values for _, values in saved]
    assert max(len(values) for _, values in saved) > 30


GROWTHS = {
    "strings": lambda texts: texts,
    "messages": lambda texts: [AIMessage(text, id=text[:8]) for text in texts],
    "a dict": lambda texts: {text[:8]: text for text in texts},
    "a list in an object": lambda texts: Pet("a", {"log": texts}),
    "a string": "".join,
    "numbers": lambda texts: [float(ord(letter)) for text in texts for letter in text[:40]],
}


@pytest.mark.parametrize("growth", GROWTHS)
def test_four_times_the_steps_take_about_four_times_the_room(store, growth):
    texts, sizes = [random.Random(n).randbytes(200).hex() for n in range(80)], []
    for steps in (20, 80):
        mem = store.memory(user=f"user{steps}")
        *_, last = save(Saver(mem), ({"log": GROWTHS[growth](texts[: step + 1])} for step in range(steps)))
        assert Saver(mem).get(last)["channel_values"] == {"log": GROWTHS[growth](texts[:steps])}
        sizes.append(sum(len(json.dumps(message.fields)) for message in mem.session("langgraph/t").messages()))
    assert sizes[1] < 4.4 * sizes[0]


def test_a_task_that_is_sent_the_whole_chat_does_not_store_it_again(mem):
    saver, chat = Saver(mem), [AIMessage(f"text {number}", id=str(number)) for number in range(200)]
    [config] = save(saver, [{"messages": chat}])
    saver.put_writes(config, [("tasks", task := Send("tools", {"messages": [*chat, AIMessage("more")]}))], "task")
    assert len(mem.session("langgraph/t").messages(last=1)[0].fields["file_data"]) < 600
    assert Saver(mem).get_tuple(config).pending_writes == [("task", "tasks", task)]
    assert Saver(mem).get(config)["channel_values"] == {"messages": chat}


def test_a_long_write_to_a_delta_channel_can_be_searched(mem):
    saver, chat = Saver(mem), [AIMessage(f"text {number}", id=str(number)) for number in range(20)]
    saver.put_writes(save(saver, [{}])[0], [("messages", chat)], "task")
    assert [m.text for m in mem.session("langgraph/t").messages() if m.text] == [message.text for message in chat]


def test_a_value_with_more_elements_than_a_batch_holds_is_saved(mem):
    [config] = save(Saver(mem), [state := {"log": [f"line {number}" for number in range(10_001)]}])
    assert Saver(mem).get(config)["channel_values"] == state
