"""Runs that used the OpenAI Agents SDK's session."""

from asyncio import run

from mnemolog.integrations.openai_agents import Session

CALL = {"type": "function_call", "call_id": "c1", "name": "look", "arguments": "{}"}
RESULT = {"type": "function_call_output", "call_id": "c1", "output": "a quokka"}


def prepare(store, mem):
    run(Session(mem, "chat").add_items([{"role": "user", "content": "What is it?"}, CALL, RESULT]))


def use_session(store, mem):
    session = Session(mem, "chat")
    seen = [run(session.get_items()), run(session.get_items(1)), run(session.pop_item())]
    run(session.add_items([RESULT]))
    seen.append(run(session.get_items()))
    run(session.clear_session())
    return [*seen, run(session.get_items())]


RUNS = [use_session]
