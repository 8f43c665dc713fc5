"""A mistake in a declaration fails at once, and not in someone's replay."""

import ast
from concurrent.futures import ThreadPoolExecutor

import pytest

import mnemolog
from mnemolog.engine.table import OPERATIONS, operation
from scripts.generator import __main__ as generator
from scripts.generator.class_source import source_of
from scripts.generator.declarations import Module, bases_in, operations_in


@pytest.mark.parametrize(
    ("name", "effect", "function", "fault"),
    [
        ("memory.get", "read", lambda handle, /: None, "declared twice"),
        ("memory.toy", "wirte", lambda handle, /: None, "unknown effect"),
        ("memory.toy", "write", lambda handle, /: None, "must take idempotency_key"),
        ("memory.toy", "inspect", lambda handle, /, idempotency_key=None: None, "so it writes"),
        ("memory.toy", "read", lambda handle, /, idempotency_key=None: None, "so it writes"),
        ("memory.toy", "read", lambda handle, id, /: None, "the handle before the /"),
        ("session.toy", "read", lambda handle, name, /: None, "the handle and session before the /"),
        ("session.toy", "read", lambda handle, /, session: None, "the handle and session before the /"),
        ("memory.toy", "read", lambda handle, /, *texts: None, "takes \\*args"),
    ],
)
def test_a_faulty_declaration_is_refused(name, effect, function, fault):
    before = dict(OPERATIONS)
    with pytest.raises(TypeError, match=fault):
        operation(name, effect)(function)
    assert before == OPERATIONS


@pytest.mark.parametrize(
    ("declaration", "fault"),
    [
        ('@operation("toys.close", "read")\ndef close(handle, /) -> None: ...', "written by hand"),
        ('@operation("toys.spin", "read")\ndef spin(handle, /, self) -> None: ...', "named self"),
        ('@operation("toys.spin", "read")\ndef spin(handle) -> None: ...', "put a / after it"),
    ],
)
def test_the_generator_refuses_what_can_be_no_method(declaration, fault):
    text = f'class ToysBase:\n    GROUP = "toys"\n    def close(self) -> None: ...\n{declaration}'
    modules = [Module("toys", text, ast.parse(text))]
    with pytest.raises(SystemExit, match=fault):
        source_of(next(bases_in(modules)), operations_in(modules))


def test_the_generated_classes_are_fresh_and_an_edit_would_be_noticed():
    wanted = generator.generated_files()
    assert generator.stale_files(wanted) == []
    assert generator.stale_files(wanted | {"memory.py": wanted["memory.py"] + "\n"}) == ["memory.py"]


@pytest.mark.parametrize("flag", [None, 0, "no"])
def test_a_flag_is_never_taken_for_its_truth(store, flag):
    mem = store.memory(user="ada")
    record = mem.remember("Likes tea")
    with pytest.raises(mnemolog.Invalid, match="dry_run must be True or False"):
        mem.erase(items=[record.id], reason="request", dry_run=flag)
    assert mem.get(record.id).text == "Likes tea"


def test_a_thread_outside_a_replay_cannot_erase_through_the_replaying_handle(store):
    mem = store.memory(user="ada")
    record = mem.remember("Likes tea")
    with mem.run("r"):
        pass
    with mem.replay("r"), ThreadPoolExecutor(1) as pool:
        with pytest.raises(mnemolog.Denied, match="outside it"):
            pool.submit(mem.erase, items=[record.id], reason="request").result()
        assert pool.submit(mem.erase, items=[record.id], reason="request", dry_run=True).result().items
    assert mem.get(record.id).text == "Likes tea"
