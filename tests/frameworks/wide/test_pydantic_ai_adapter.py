from tests.adapters import on_disk, run_example  # isort: skip

import asyncio

import pytest
from pydantic import BaseModel
from pydantic_ai import Agent, BinaryImage, DeferredToolRequests, ModelRetry, ToolReturn
from pydantic_ai.conversation import Conversation
from pydantic_ai.conversation_store import ConversationConflict
from pydantic_ai.models.test import TestModel as FakeModel

import mnemolog
from mnemolog.integrations.pydantic_ai import ConversationStore, Recorder

run = asyncio.run


def turn(conversation, prompt):
    return run(Agent(FakeModel()).run(prompt, conversation=conversation))


@pytest.fixture
def chats(mem):
    chats = ConversationStore(mem)
    run(chats.save(turn(Conversation(conversation_id="c"), "a quokka"), scope="ada"))
    return chats


def test_a_paused_conversation_with_a_large_image_comes_back_equal(mem):
    agent, chats = Agent(FakeModel(), output_type=[str, DeferredToolRequests]), ConversationStore(mem)
    agent.tool_plain(name="pay", requires_approval=True)(lambda: "paid")
    result = run(agent.run(["look", BinaryImage(b"\xff\x00" * 150_000, media_type="image/png")]))
    run(chats.save(result))
    loaded = run(chats.load(result.conversation.conversation_id))
    assert loaded == result.conversation and loaded.deferred_tool_requests.approvals
    assert [hit.text for hit in mem.search("look")] == ["look"]


def test_a_stale_save_conflicts_and_writes_nothing(chats, mem):
    first, second = (turn(run(chats.load("c")), prompt) for prompt in ("bees", "wasps"))
    run(chats.update("c", title="Pets"))
    run(chats.save(first))
    with pytest.raises(ConversationConflict):
        run(chats.save(second))
    with pytest.raises(ConversationConflict):
        run(chats.update("c", title="Other", expected_title=None))
    assert mem.search("bees") and not mem.search("wasps")
    assert [record.title for record in run(chats.list_conversations(scope="ada"))] == ["Pets"]
    assert run(chats.list_conversations(scope="bob")) == []


def test_one_of_several_saves_at_once_wins(chats, mem):
    results = [turn(run(chats.load("c")), f"turn {number}") for number in range(4)]

    async def race():
        saves = (ConversationStore(mem).save(result) for result in results)
        return await asyncio.gather(chats.update("c", title="Pets"), *saves, return_exceptions=True)

    _, *outcomes = run(race())
    (winner,) = (r for r, o in zip(results, outcomes, strict=True) if not isinstance(o, ConversationConflict))
    assert run(chats.load("c")) == winner.conversation and run(chats.read_record("c")).title == "Pets"


def test_a_fork_shares_entries_until_the_last_holder_is_deleted(chats, mem):
    original = run(chats.load_entries("c"))
    run(chats.save(turn(run(chats.fork("c", new_conversation_id="f")), "bees")))
    run(chats.delete("c"))
    entries = run(chats.load_entries("f"))
    assert entries[:2] == original and len(entries) == 4 and len(mem.search("quokka")) == 1
    assert run(chats.load_entries("f", limit=3)) == entries[1:]
    run(chats.delete("f"))
    assert not mem.search("quokka bees") and run(chats.list_conversations()) == []
    run(chats.save(turn(Conversation(conversation_id="c"), "anew")))
    assert len(run(chats.load("c")).messages) == 2


def test_a_branch_that_was_left_can_be_returned_to(chats):
    before = run(chats.load("c"))
    after = turn(run(chats.branch("c", at=0, expected_revision=before.revision)), "bees")
    run(chats.save(after))
    (tip,) = run(chats.read_record("c")).branches
    run(chats.branch("c", from_entry=tip, expected_revision=after.conversation.revision))
    assert run(chats.load("c")).messages == before.messages


def test_a_conversation_loaded_before_an_erasure_is_not_written_back(chats, store, path):
    result = turn(run(chats.load("c")), "bees")
    store.erase(tenant="acme", user="ada", reason="asked")
    with pytest.raises(ConversationConflict):
        run(chats.save(result))
    assert run(chats.load("c")) is None and on_disk(path, "quokka") == []


@pytest.mark.parametrize("erased", range(4))
def test_a_conversation_goes_on_after_one_of_its_messages_is_erased(chats, store, mem, erased):
    run(chats.save(turn(run(chats.load("c")), "bees")))
    entries = run(chats.load_entries("c"))
    (session,) = mem.sessions()
    store.erase(tenant="acme", items=[mem.session(session.name).messages()[erased].id], reason="asked")
    left = [entry.id for entry in entries if entry is not entries[erased]]
    assert [entry.id for entry in run(chats.load_entries("c"))] == left
    assert [entry.id for entry in run(chats.load_entries("c", limit=2))] == left[-2:]
    with pytest.raises(mnemolog.NotFound):
        run(chats.read_entry(entries[erased].id))
    run(chats.save(turn(run(chats.load("c")), "wasps")))
    assert len(run(chats.load("c")).messages) == 5


def test_the_saves_that_lose_a_race_leave_nothing_for_search(chats, mem):
    results = [turn(run(chats.load("c")), f"wasp {number}") for number in range(4)]

    async def race():
        await asyncio.gather(*(ConversationStore(mem).save(result) for result in results), return_exceptions=True)

    run(race())
    assert [hit.text for hit in mem.search("wasp")] == [run(chats.load("c")).messages[2].parts[0].content]


@pytest.mark.parametrize("name", ["c", "first"])
@pytest.mark.parametrize("dies_in", ["_commit", "_append", "_finish"])
def test_a_killed_save_leaves_its_messages_only_in_the_conversation(chats, mem, monkeypatch, name, dies_in):
    async def die(*arguments):
        raise SystemExit

    def current():
        stored = run(chats.read_record(name))
        return run(chats.load(name)) if stored else Conversation(conversation_id=name)

    before = len(current().messages)
    with monkeypatch.context() as patch, pytest.raises(SystemExit):
        patch.setattr(chats, dies_in, die)
        run(chats.save(turn(current(), "wasps")))
    is_saved = dies_in == "_finish"
    assert bool(mem.search("wasps")) == is_saved and len(current().messages) == before + 2 * is_saved
    assert len(run(chats.list_conversations())) == 1 + (name == "first" and is_saved)
    run(chats.save(turn(current(), "bees")))
    assert bool(mem.search("wasps")) == is_saved and len(current().messages) == before + 2 * is_saved + 2
    run(chats.delete(name))
    assert not mem.search("wasps") and not mem.search("bees")


def test_a_slow_save_keeps_its_messages_when_another_was_built_on_them(chats, mem, monkeypatch):
    finish, other = chats._finish, ConversationStore(mem)

    async def finish_late(*arguments):
        await other.save(await Agent(FakeModel()).run("bees", conversation=await other.load("c")))
        await finish(*arguments)

    monkeypatch.setattr(chats, "_finish", finish_late)
    run(chats.save(turn(run(chats.load("c")), "wasps")))
    assert mem.search("wasps") and len(run(chats.load("c")).messages) == 6


def test_a_delete_takes_the_messages_that_no_fork_shares(chats, mem):
    run(chats.fork("c", new_conversation_id="f"))
    run(chats.save(turn(run(chats.load("c")), "wasps")))
    run(chats.delete("c"))
    assert not mem.search("wasps") and len(run(chats.load("f")).messages) == 2


class Seat(BaseModel):
    row: int


def travel_agent(calls, **options):
    class Counted(FakeModel):
        async def request(self, *arguments):
            calls.append("model")
            return await super().request(*arguments)

        def request_stream(self, *arguments):
            calls.append("model")
            return super().request_stream(*arguments)

    agent = Agent(Counted(), capabilities=[Recorder()], **options)

    @agent.tool_plain
    def book(city: str) -> Seat:
        calls.append("book")
        if calls.count("book") == 1:
            raise ModelRetry("Full. Try again.")
        return Seat(row=3)

    @agent.tool_plain
    async def weather(city: str) -> ToolReturn:
        calls.append("weather")
        return ToolReturn("sun", content=[BinaryImage(b"\xff", media_type="image/png")])

    return agent


async def whole(agent):
    result = await agent.run("Go")
    return result.output, result.usage


async def streamed(agent):
    async with agent.run_stream("Go") as result:
        return await result.get_output(), result.usage


@pytest.mark.parametrize("drive", [whole, streamed])
def test_a_replay_calls_no_model_and_no_tool(mem, drive):
    calls = []
    with mem.run("trip"):
        recorded = run(drive(travel_agent(calls)))
    assert sorted(calls) == ["book", "book", "model", "model", "model", "weather"]
    calls.clear()
    with mem.replay("trip"):
        assert run(drive(travel_agent(calls))) == recorded
    assert calls == []


def test_changed_instructions_diverge(mem):
    with mem.run("trip"):
        run(whole(travel_agent([], instructions="Be brief")))
    with pytest.raises(mnemolog.Diverged, match="Be kind"), mem.replay("trip"):
        run(whole(travel_agent([], instructions="Be kind")))


def test_outside_a_run_nothing_is_recorded(mem):
    assert "sun" in run(whole(travel_agent([])))[0] and not mem.runs.list()


def test_a_conversation_survives_a_restart_and_not_an_erasure(tmp_path):
    run_example("pydantic_ai_memory.py", tmp_path, "I keep a quokka")
    assert "you said: I keep a quokka" in run_example("pydantic_ai_memory.py", tmp_path)
    with mnemolog.open(tmp_path, embedder=None) as store:
        assert store.memory(user="ada").search("quokka") and on_disk(tmp_path, "quokka")
        store.erase(user="ada", reason="asked")
        assert run(ConversationStore(store.memory(user="ada")).load("chat")) is None
    assert on_disk(tmp_path, "quokka") == []
