import asyncio
import subprocess
import sys
import threading
from contextvars import ContextVar

import pytest

from mnemolog.engine import workers
from mnemolog.engine.twins import twin


def test_a_twin_runs_in_its_callers_context():
    who = ContextVar("who")

    async def ask(name):
        who.set(name)
        return await twin(lambda: who.get())()

    async def main():
        return await asyncio.gather(ask("ada"), ask("ben"))

    assert asyncio.run(main()) == ["ada", "ben"]


def test_a_call_that_is_cancelled_while_it_waits_for_a_thread_is_never_made(monkeypatch):
    monkeypatch.setattr(workers, "_MOST_THREADS", 1)
    pool, release, made = workers._Workers(), threading.Event(), []

    async def main():
        busy = pool.submit(release.wait, (30,), {})
        pool.submit(made.append, ("cancelled",), {}).cancel()
        last = pool.submit(made.append, ("wanted",), {})
        release.set()
        await asyncio.gather(busy, last)

    asyncio.run(main())
    assert made == ["wanted"]


def test_stop_iteration_fails_the_call_instead_of_hanging_it():
    with pytest.raises(RuntimeError, match="StopIteration"):
        asyncio.run(asyncio.wait_for(twin(lambda: next(iter(())))(), 30))


def test_a_forked_child_starts_threads_of_its_own():
    program = """
import asyncio, os
from mnemolog.engine.twins import twin
call = lambda: asyncio.run(asyncio.wait_for(twin(lambda: 7)(), 20))
call()
if not os.fork():
    os._exit(call())
print(os.waitstatus_to_exitcode(os.wait()[1]))
"""
    assert subprocess.run([sys.executable, "-P", "-c", program], capture_output=True, text=True).stdout == "7\n"
