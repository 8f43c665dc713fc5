"""A recording names Mnemolog's own classes, so those names are stored, and must not depend on our files."""

import dataclasses
import enum
import inspect
import typing
from contextlib import suppress
from pathlib import Path

import msgspec
import pytest

import mnemolog
from mnemolog.domain.runs import typed
from mnemolog.domain.runs.classes import find_class, name_of, recorded_as
from mnemolog.engine.runs import values
from mnemolog.engine.table import OPERATIONS
from tests.releases import public_names

NAMES = Path(__file__).with_name("recorded_classes.txt")
NEVER_RECORDED = {"Dump", "Job", "Replay", "Step"}  # Each holds a generator, a function or an open store.


def classes_in(hint):
    if typing.get_origin(hint) is typing.ClassVar:
        return
    if inspect.isclass(kind := typing.get_origin(hint) or hint) and kind.__module__.startswith("mnemolog."):
        yield kind
    for part in typing.get_args(hint):
        yield from classes_in(part)


def is_data(kind):
    is_record = issubclass(kind, msgspec.Struct | enum.Enum) or dataclasses.is_dataclass(kind)
    return (is_record or hasattr(kind, "_fields")) and kind.__name__ not in NEVER_RECORDED


def recordable_classes(store):
    """The arguments of recorded calls, the results of all, since a user's step may return one, and their fields."""
    functions = [public.value for public in public_names.library(store) if inspect.isfunction(public.value)]
    waiting = [getattr(mnemolog, name) for name in mnemolog.__all__]
    for function in (*functions, mnemolog.Run.differences.fget):
        with suppress(NameError):  # It names a library that is imported on first use.
            waiting.append(typing.get_type_hints(function).get("return"))
    for entry in (entry for entry in OPERATIONS.values() if entry.effect in ("read", "write")):
        hints = typing.get_type_hints(entry.function)
        waiting += [hints["return"]] if entry.identify else hints.values()
    found = set()
    for hint in waiting:
        for kind in set(filter(is_data, classes_in(hint))) - found:
            found.add(kind)
            waiting += [*typing.get_type_hints(kind).values(), *kind.__subclasses__()]
    return found | {kind for kind in mnemolog.Error.__subclasses__() if kind.__name__ in mnemolog.__all__}


@pytest.mark.embedded
def test_each_class_that_a_step_can_hold_has_its_own_lasting_name(store):
    classes = recordable_classes(store)
    unmarked = sorted(repr(kind) for kind in classes if name_of(kind)[0] != "mnemolog")
    assert unmarked == [], "Export these from mnemolog, or mark them with @recorded_as and a name that is not taken."
    assert all(find_class(*name_of(kind)) is kind for kind in classes)

    names, pinned = {name_of(kind)[1] for kind in classes}, set(NAMES.read_text().split())
    assert sorted(pinned - names) == [], "Recordings hold these names. Keep each with @recorded_as."
    assert sorted(names - pinned) == [], f"Add these to {NAMES.name}."


def test_a_class_is_found_after_a_move_and_a_rename(monkeypatch):
    monkeypatch.setattr("mnemolog.domain.runs.classes._UNEXPORTED", {})

    @recorded_as("OldName")
    class NewName(msgspec.Struct):
        crates: int

    tree = values.encoder("A result").tree(NewName(3))
    assert tree == {"$": "object", "type": "OldName", "module": "mnemolog", "v": {"crates": 3}}
    assert typed.revive(tree | {"module": "mnemolog.api.long_gone"}, None) == NewName(3)


@pytest.mark.embedded
def test_a_result_that_the_first_release_recorded_comes_back_and_gives_the_same_inputs(store):
    store.grant()
    store.memory(user="ada").remember("Likes tea")
    results = [store.hold(user="ada", reason="Matter 7"), *store.grants(), store.status()]
    for result, later in zip(results, ("receipt", "suspended", "sweep_error"), strict=True):
        trees = [values.encoder("A value", modules=modules).tree(result) for modules in (True, False)]
        old_result, old_inputs = (tree | {"v": {k: v for k, v in tree["v"].items() if k != later}} for tree in trees)
        revived = typed.revive(old_result, None)
        assert type(revived) is type(result)
        assert values.encoder("A value", modules=False).tree(revived) == old_inputs


def test_a_users_class_is_not_taken_for_ours_of_the_same_name():
    class Claim(msgspec.Struct):
        crates: int

    Claim.__qualname__ = "Claim"
    assert name_of(Claim) == (__name__, "Claim")
    assert find_class(__name__, "Claim") is Claim


def test_an_internal_class_is_not_found_by_its_name_alone():
    assert find_class("mnemolog.api.long_gone", "Batch") is None
