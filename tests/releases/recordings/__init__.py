"""Runs that the first release recorded while it used an adapter whose memory calls have changed since.

Each module here is one framework's. `prepare` stores what its runs start from, and each function in `RUNS` is the code
of one run. The archive beside the module was made by `record`, with the first release on the path. Never remake it.
"""

import json
import tarfile
import tempfile
from pathlib import Path

import pytest

import mnemolog

_FILES = ("log.sqlite", "answers.json")


def record(module):
    with tempfile.TemporaryDirectory() as name:
        folder, answers = Path(name), {}
        with mnemolog.open(folder, embedder=None) as store:
            for code in module.RUNS:
                mem = _memory(store, code)
                module.prepare(store, mem)
                with mem.run(code.__name__):
                    answers[code.__name__] = code(store, mem)
        (folder / "answers.json").write_text(json.dumps(answers))
        with tarfile.open(_archive(module), "w:xz") as archive:
            for file in _FILES:
                archive.add(folder / file, file)


def opened(module, folder):
    with tarfile.open(_archive(module)) as archive:
        archive.extractall(folder, filter="data")
    return mnemolog.open(folder, embedder=None)


def tests_of(*modules):
    """Make the class of tests for some modules' runs. Give it a name that starts with `Test`."""
    runs = [
        pytest.param(module, code, id=f"{module.__name__.rpartition('.')[2]}.{code.__name__}")
        for module in modules
        for code in module.RUNS
    ]

    @pytest.mark.parametrize(("module", "code"), runs)
    class Tests:
        def test_a_run_of_the_first_release_replays(self, module, code, tmp_path):
            with opened(module, tmp_path) as store:
                mem = _memory(store, code)
                with mem.replay(code.__name__):
                    answer = code(store, mem)
            assert answer == json.loads((tmp_path / "answers.json").read_text())[code.__name__]

        def test_the_same_code_records_and_replays_today(self, module, code, store):
            """The calls of the first release must not be mistaken for today's, nor the other way round."""
            mem = _memory(store, code)
            module.prepare(store, mem)
            with mem.run("today"):
                answer = code(store, mem)
            with mem.replay("today"):
                assert code(store, mem) == answer

    return Tests


def _memory(store, code):
    return store.memory(project=code.__name__, user="ada")


def _archive(module):
    return Path(module.__file__).with_suffix(".tar.xz")
