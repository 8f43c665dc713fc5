"""Input far past a limit is refused within a cap on memory, and writes nothing. Input at the limit is accepted."""

import os
import subprocess
import sys
from pathlib import Path

import pytest

import mnemolog
from tests.faults.limit_cases import cases
from tests.serving import served

ROOT = Path(__file__).parents[2]


def test_each_limit_holds_under_caps_on_memory_and_time(tmp_path, tally):
    with mnemolog.open(tmp_path / "names", embedder=None) as store:
        names = list(cases(store.memory()))
    command = [sys.executable, "-m", "tests.faults.limit_cases", *names]
    # Each of OpenBLAS's threads reserves memory, which would count against the cap on a large machine.
    environment = os.environ | {"PYTHONPATH": str(ROOT), "OPENBLAS_NUM_THREADS": "1"}
    done = subprocess.run(command, cwd=tmp_path, env=environment, capture_output=True, text=True, timeout=600)
    assert (done.returncode, done.stdout.split()) == (0, names), f"in {done.stdout.split()[-1:]}: {done.stderr[-3000:]}"
    tally("limits tried", len(names))


@pytest.mark.parametrize("last", [3, 7, 2**62])
def test_a_server_gives_the_last_messages_a_page_at_a_time(tmp_path, last):
    with mnemolog.open(tmp_path / "store", embedder=None) as store, served(store, max_page_size=3) as url:
        sent = store.memory(tenant="acme").session("s").extend({"role": "user", "content": n} for n in "abcdefghi")
        with mnemolog.connect(url, store.grant(tenant="acme", rights=["read"])) as remote:
            answers = []
            remote.transport.connection._client.event_hooks = {"response": [answers.append]}
            assert remote.session("s").messages(last=last) == sent[-last:]
            assert max(len(answer.json()["result"]) for answer in answers) == 3
