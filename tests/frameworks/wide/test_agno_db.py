import asyncio
import json
import runpy

import pytest

from tests.adapters import EXAMPLES, on_disk, run_example

# isort: split
from agno.agent import Agent
from agno.db.base import SessionType
from agno.db.schemas.memory import UserMemory
from agno.memory import MemoryManager
from agno.models.response import ModelResponse
from agno.session import AgentSession
from agno.team import Team
from agno.workflow import Workflow

import mnemolog
from mnemolog.integrations.agno import Db, Unsupported, unsupported

Parrot = runpy.run_path(str(EXAMPLES / "agno_memory.py"))["Parrot"]


class Noter(Parrot):
    def invoke(self, messages, **_):
        if messages[-1].role == "tool":
            return ModelResponse(role="assistant", content="Noted.")
        call = {"name": "add_memory", "arguments": json.dumps({"memory": "Keeps a quokka", "topics": ["pets"]})}
        return ModelResponse(role="assistant", tool_calls=[{"id": "c1", "type": "function", "function": call}])


@pytest.fixture
def db(store):
    return Db(store, tenant="acme", project="support")


def agent_on(db, **options):
    return Agent(id="helper", model=Parrot(), db=db, add_history_to_context=True, telemetry=False, **options)


def test_a_new_process_remembers_until_the_user_is_erased(tmp_path):
    run_example("agno_memory.py", tmp_path, "I live in Zanzibar")
    assert "Zanzibar" in run_example("agno_memory.py", tmp_path, "Where?")
    assert on_disk(tmp_path, "Zanzibar")
    with mnemolog.open(tmp_path, embedder=None) as store:
        store.erase(user="ada")
        assert Db(store).get_sessions() == []
    assert on_disk(tmp_path, "Zanzibar") == []
    assert agent_on_folder_says(tmp_path) == "You said: Where?"


def agent_on_folder_says(folder):
    with mnemolog.open(folder, embedder=None) as store:
        return agent_on(Db(store)).run("Where?", user_id="ada", session_id="chat").content


def test_erasing_one_user_takes_their_ids_and_memories_and_leaves_the_other(store, db, path):
    agent = agent_on(db, memory_manager=MemoryManager(model=Noter(), db=db), update_memory_on_run=True)
    agent.run("I live in Zanzibar", user_id="ada@example.org", session_id="first-visit")
    asyncio.run(agent.arun("I live in Oslo", user_id="bob", session_id="b"))
    assert [memory.memory for memory in agent.get_user_memories("ada@example.org")] == ["Keeps a quokka"]
    bob = store.memory(tenant="acme", project="support", user="bob")
    assert [len(bob.search(word)) for word in ("quokka", "Oslo", "Zanzibar")] == [1, 2, 0]
    store.erase(tenant="acme", user="ada@example.org")
    assert [on_disk(path, text) for text in ("Zanzibar", "ada@example.org", "first-visit")] == [[], [], []]
    assert [row.user_id for row in (*db.get_sessions(), *db.get_runs(), *db.get_user_memories())] == ["bob"] * 3


def test_a_cached_session_is_not_written_back_after_erasure(store, db, path):
    agent = agent_on(db, cache_session=True)
    agent.run("I live in Zanzibar", user_id="ada", session_id="s", session_state={"city": "Zanzibar"})
    store.erase(tenant="acme", user="ada")
    agent.run("Where?", user_id="ada", session_id="s")
    assert on_disk(path, "Zanzibar") == []


def test_a_session_id_has_one_owner(db):
    agent_on(db).run("mine", user_id="ada", session_id="s")
    assert agent_on(db).run("yours?", user_id="bob", session_id="s").content == "You said: yours?"
    with pytest.raises(mnemolog.Conflict, match="another user_id"):
        db.upsert_session(AgentSession(session_id="s", user_id="bob"))
    assert not db.delete_session("s", user_id="bob")
    assert [run.content for run in db.get_session("s").runs] == ["You said: mine"]


def test_runs_are_revised_paged_and_retracted(db, mem):
    one, two, three = (agent_on(db).run(word, user_id="ada", session_id="s") for word in ("one", "two", "three"))
    one.content = "revised"
    db.upsert_run(one, "s", "ada")
    assert db.get_run(one.run_id).content == "revised"
    assert [run.run_id for run in db.get_runs("s", limit=2, page=2)] == [three.run_id]
    assert [run.run_id for run in db.get_session("s", runs_limit=1).runs] == [three.run_id]
    assert db.delete_run(two.run_id)
    assert [run.content for run in db.get_runs("s")] == ["revised", three.content]
    db.rename_session("s", SessionType.AGENT, "Counting")
    assert db.get_sessions(session_name="count", component_id="helper", deserialize=False)[1] == 1
    assert db.delete_session("s")
    assert (db.get_session("s"), db.get_run(one.run_id), list(mem.search("three"))) == (None, None, [])


def test_teams_workflows_and_guests_are_kept(db):
    Team(members=[agent_on(None)], model=Parrot(), db=db, telemetry=False).run("hi", user_id="ada", session_id="t")
    Workflow(name="flow", steps=[agent_on(None)], db=db, telemetry=False).run("hi", user_id="ada", session_id="w")
    agent_on(db).run("hi", session_id="g")
    kept = [db.get_session(name) for name in "twg"]
    assert [type(session).__name__ for session in kept] == ["TeamSession", "WorkflowSession", "AgentSession"]
    assert [session.runs[-1].content for session in kept] == ["You said: hi"] * 3


def test_memories_are_records(db, mem):
    mem.remember("Not from Agno")
    for text in ("Likes tea", "Likes coffee"):
        db.upsert_user_memory(UserMemory(text, memory_id="m", user_id="ada", topics=["drink"]))
    db.upsert_user_memory(UserMemory("Likes rain", user_id="bob"))
    assert [record.text for record in mem.history(mem.search("coffee")[0].id)] == ["Likes tea", "Likes coffee"]
    assert [m.memory_id for m in db.get_user_memories(topics=["drink"], search_content="COFFEE")] == ["m"]
    assert (db.get_all_memory_topics(), db.get_user_memory_stats()[1]) == (["drink"], 2)
    assert db.get_user_memory("m", user_id="bob") is None
    db.clear_memories()
    assert (db.get_user_memories(), [record.text for record in mem.records()]) == ([], ["Not from Agno"])
    assert db.upsert_user_memory(UserMemory("Back", memory_id="m", user_id="ada")) == db.get_user_memory("m")


def test_a_late_turn_stores_no_more_than_an_early_one(db, mem):
    agent = agent_on(db, num_history_runs=100, store_history_messages=True)
    for _ in range(12):
        agent.run("word " * 200, user_id="ada", session_id="s")
    sizes = [len(json.dumps(message.fields)) for message in mem.session("s").messages()[1::2]]
    assert len(sizes) == 12
    assert sizes[-1] < 1.1 * sizes[3]


def test_what_is_not_supported_says_so(db, mem, monkeypatch):
    warned = []
    monkeypatch.setattr(unsupported, "log_warning", warned.append)
    for call in (db.get_metrics, lambda: db.upsert_trace(None), lambda: db.create_approval({})):
        with pytest.raises(Unsupported, match="another database"):
            call()
    assert len(warned) == 2
    with pytest.raises(mnemolog.Invalid, match="takes a store"):
        Db(mem)


@pytest.mark.parametrize("stored_before", [False, True], ids=["new", "stored outside its session"])
def test_erasing_a_session_takes_its_state_too(store, db, mem, path, stored_before):
    if stored_before:
        row = {"session_id": "s", "user_id": "ada", "session_type": "agent", "created_at": 1, "updated_at": 1}
        mem.entries.put(["agno", "sessions", "s"], row | {"session_data": {"session_state": {"pet": "quokka"}}})
        assert db.get_session("s", user_id="ada").session_data["session_state"] == {"pet": "quokka"}
    agent_on(db).run("Hello", user_id="ada", session_id="s", session_state={"pet": "quokka"})
    agent_on(db).run("Hello", user_id="ada", session_id="other")
    assert on_disk(path, "quokka") and len(db.get_sessions(user_id="ada")) == 2
    store.erase(tenant="acme", project="support", user="ada", session="s", reason="asked")
    assert on_disk(path, "quokka") == []
    assert [session.session_id for session in db.get_sessions(user_id="ada")] == ["other"]
    assert agent_on(db).run("Anew", user_id="ada", session_id="s").content == "You said: Anew"


def test_deleting_a_run_leaves_the_later_messages_as_they_are(db, mem):
    first = agent_on(db).run("One", user_id="ada", session_id="s")
    agent_on(db).run("Two", user_id="ada", session_id="s")
    before = mem.session("s").messages()
    assert db.delete_run(first.run_id) and mem.session("s").messages() == before[2:]
