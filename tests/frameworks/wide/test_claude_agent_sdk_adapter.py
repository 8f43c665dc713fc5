from tests.adapters import on_disk, run_example  # isort: skip

import asyncio
from itertools import count
from uuid import UUID

import claude_agent_sdk as sdk
import pytest
from claude_agent_sdk.testing import run_session_store_conformance

import mnemolog
from mnemolog.integrations.claude_agent_sdk import SessionStore

KEY = {"project_key": sdk.project_key_for_directory(), "session_id": str(UUID(int=99))}


def line(number, content):
    return {"type": "user", "uuid": str(UUID(int=number)), "message": {"role": "user", "content": content}}


def test_it_conforms_with_every_optional_method(store):
    assert {"list_sessions", "list_session_summaries", "delete", "list_subkeys"} <= vars(SessionStore).keys()
    users = count()
    asyncio.run(run_session_store_conformance(lambda: SessionStore(store.memory(user=f"u{next(users)}"))))


def test_a_batch_sent_again_is_stored_once_unless_it_was_deleted(mem):
    transcripts, batch = SessionStore(mem), [line(1, "a quokka")]
    for _ in range(2):
        asyncio.run(transcripts.append(KEY, batch))
    assert [hit.text for hit in mem.search("quokka")] == ["a quokka"]
    asyncio.run(transcripts.delete(KEY))
    assert not mem.search("quokka")
    asyncio.run(transcripts.append(KEY, batch))
    assert asyncio.run(transcripts.load(KEY)) == batch


def test_only_lines_with_a_uuid_replace_each_other(mem):
    transcripts, tag = SessionStore(mem), {"type": "tag", "tag": "x"}
    for batch in ([line(1, "old"), tag], [tag], [tag], [line(1, "new")]):
        asyncio.run(transcripts.append(KEY, batch))
    assert asyncio.run(transcripts.load(KEY)) == [line(1, "new"), tag, tag, tag]


def test_a_large_tool_result_cut_inside_a_character_comes_back_whole_and_untrusted(mem):
    result = line(1, [{"type": "tool_result", "tool_use_id": "t", "content": "quokka \x00 " * 50_000 + "\\\ud83d"}])
    asyncio.run(SessionStore(mem).append(KEY, [result]))
    assert asyncio.run(SessionStore(mem).load(KEY)) == [result]
    assert [hit.trust for hit in mem.search("quokka")] == ["untrusted"]


@pytest.mark.parametrize(
    ("key", "entry"), [({**KEY, "subpath": ""}, line(2, "")), ({}, line(2, "")), (KEY, "x"), (KEY, line(2, {1}))]
)
def test_a_bad_batch_is_refused_whole(mem, key, entry):
    with pytest.raises(mnemolog.Invalid):
        asyncio.run(SessionStore(mem).append(key, [line(1, "fine"), entry]))
    assert asyncio.run(SessionStore(mem).load(KEY)) is None


def test_the_sdk_renames_forks_and_deletes_and_a_live_adapter_forgets_the_erased(store, mem):
    async def scenario(transcripts):
        await transcripts.append(KEY, [line(1, "a quokka")])
        await sdk.rename_session_via_store(transcripts, KEY["session_id"], "Pets")
        fork = await sdk.fork_session_via_store(transcripts, KEY["session_id"], title="More pets")
        await sdk.delete_session_via_store(transcripts, KEY["session_id"])
        listed = await sdk.list_sessions_from_store(transcripts)
        assert [(info.session_id, info.summary) for info in listed] == [(fork.session_id, "More pets")]
        store.erase(tenant="acme", user="ada", reason="asked")
        assert await sdk.list_sessions_from_store(transcripts) == []

    asyncio.run(scenario(SessionStore(mem)))


def test_a_transcript_survives_a_restart_and_not_an_erasure(tmp_path):
    run_example("claude_agent_sdk_memory.py", tmp_path, "I keep a quokka")
    assert "user: I keep a quokka" in run_example("claude_agent_sdk_memory.py", tmp_path)
    with mnemolog.open(tmp_path, embedder=None) as store:
        assert store.memory(user="ada").search("quokka") and on_disk(tmp_path, "quokka")
        store.erase(user="ada", reason="asked")
        assert asyncio.run(sdk.list_sessions_from_store(SessionStore(store.memory(user="ada")))) == []
    assert on_disk(tmp_path, "quokka") == []


def test_a_batch_sent_again_is_stored_once_though_some_lines_have_no_uuid(mem):
    transcripts, batch = SessionStore(mem), [line(1, "a quokka"), {"type": "tag", "tag": "x"}]
    for _ in range(2):
        asyncio.run(transcripts.append(KEY, batch))
    assert len(mem.search("quokka")) == 1 and asyncio.run(transcripts.load(KEY)) == batch
