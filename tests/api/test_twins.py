import asyncio
import inspect
import threading

import pytest

import mnemolog


@pytest.mark.parametrize("owner", [mnemolog.Store, mnemolog.Memory, mnemolog.Session, mnemolog.Audit])
def test_every_public_method_has_a_twin_with_its_signature_and_help(owner):
    methods = {name: call for name, call in inspect.getmembers(owner, inspect.isfunction) if not name.startswith("_")}
    plain = {name: call for name, call in methods.items() if not inspect.iscoroutinefunction(call)}
    assert plain
    # A run does nothing until it is entered, and `async with` enters it.
    for name in ("run", "replay", "fork"):
        assert plain.pop(name, None) is plain.pop(f"a{name}", None)
    for name, call in plain.items():
        assert inspect.iscoroutinefunction(methods.get(f"a{name}")), name
        assert inspect.signature(methods[f"a{name}"]) == inspect.signature(call)
        assert methods[f"a{name}"].__doc__ == call.__doc__


def test_a_whole_conversation_works_through_the_twins(path):
    async def main():
        async with await mnemolog.aopen(path, embedder=None) as store:
            mem = await store.amemory(user="ada")
            chat = await mem.asession("s")
            written = await asyncio.gather(*(chat.aappend("user", f"turn {n}") for n in range(20)))
            assert {m.id for m in await chat.amessages()} == {m.id for m in written}
            record = await mem.aremember("Likes tea")
            await store.async_()
            assert [hit.item for hit in await mem.asearch("tea")] == [await mem.aget(record.id)]
            await mem.aforget(record.id)
            with pytest.raises(mnemolog.NotFound):
                await mem.aget(record.id)
            assert (await store.averify()).ok
        with pytest.raises(mnemolog.Error, match="closed"):
            await mem.aremember("too late")

    asyncio.run(main())


def test_a_twin_leaves_the_event_loop_free(mem):
    loop_ran = threading.Event()

    def messages():
        assert loop_ran.wait(10)
        yield {"role": "user", "content": "hi"}

    async def main():
        asyncio.get_running_loop().call_soon(loop_ran.set)
        return await mem.session("s").aextend(messages())

    assert asyncio.run(main()) == mem.session("s").messages()
