import dataclasses
import enum
import json
import random
import subprocess
import urllib.error
from datetime import UTC, date, datetime, timedelta
from decimal import Decimal
from pathlib import Path
from typing import NamedTuple
from uuid import UUID

import msgspec
import pydantic
import pytest

import mnemolog
from mnemolog.domain.runs.pieces import Joiner, Sharer
from mnemolog.domain.runs.typed import revive
from tests.runs.agents import forbidden


class Cabin(enum.StrEnum):
    ECONOMY = "economy"


class Seat(NamedTuple):
    row: int
    cabin: Cabin


@dataclasses.dataclass(frozen=True, slots=True)
class Leg:
    seat: Seat
    on: date


class Fare(msgspec.Struct, kw_only=True, rename="camel"):
    base_price: Decimal


class Booking(pydantic.BaseModel, extra="allow"):
    legs: list[Leg]
    code: str = pydantic.Field(alias="Code")
    note: str | None = None


class Refused(Exception):
    def __init__(self, *, status):
        super().__init__(f"refused with {status}")
        self.status, self.connection = status, object()


LEG = Leg(Seat(3, Cabin.ECONOMY), date(2026, 7, 1))
VALUES = [
    None, True, 1.0, -0.0, 2**70, float("nan"), float("-inf"), "a\x00b 部署", b"\xff", (1, [2]), {1, 2}, frozenset("a"),
    {1: "a", (2, 3): "b"}, {"$": "item", "v": "x"}, datetime(2026, 7, 1, 0, 0, 0, 5, UTC), timedelta(microseconds=-1),
    UUID(int=7), Path("a/b"), LEG, Fare(base_price=Decimal("1.10")), Booking(legs=[LEG], Code="X", extra=1),
]  # fmt: skip


def test_values_come_back_with_their_types(mem):
    with mem.run("r") as run:
        for value in VALUES:
            run.step("echo", lambda given: given, value)
    with mem.replay("r") as run:
        replayed = [run.step("echo", forbidden, value) for value in VALUES]
    assert list(map(repr, replayed)) == list(map(repr, VALUES))
    assert replayed[-1].model_dump(exclude_unset=True) == VALUES[-1].model_dump(exclude_unset=True)


def throw(error):
    raise error


@pytest.mark.parametrize(
    ("failing", "attributes"),
    [
        (lambda: {}["k"], ["args"]),
        (lambda: Path("no/such/file").read_text(), ["args", "errno", "filename"]),
        (lambda: json.loads("{"), ["args", "pos"]),
        (lambda: b"\xff".decode(), ["object", "start"]),
        (lambda: Booking(), []),
        (lambda: throw(Refused(status=429)), ["args", "status"]),
        (lambda: throw(subprocess.CalledProcessError(2, ["ls"], b"out")), ["returncode", "output"]),
        (lambda: throw(urllib.error.URLError("down")), ["reason"]),
        (lambda: throw(ExceptionGroup("two", [KeyError("k"), ValueError(1)])), ["message", "exceptions"]),
    ],
)
def test_an_exception_comes_back_for_the_same_except_branch(mem, failing, attributes):
    with mem.run("r") as run, pytest.raises(Exception) as live:
        run.step("a", failing)
    with mem.replay("r") as run, pytest.raises(live.type) as replayed:
        run.step("a", forbidden)
    assert str(replayed.value) == str(live.value)
    for name in attributes:
        assert repr(getattr(replayed.value, name)) == repr(getattr(live.value, name))


@pytest.mark.parametrize("value", [object(), "hi \ud83d"], ids=["object", "surrogate"])
def test_what_cannot_be_recorded_is_refused_and_the_run_goes_on(mem, value):
    for opened in (mem.run("r"), mem.replay("r")):
        with opened as run:
            with pytest.raises(mnemolog.Invalid, match="input of step 'a'"):
                run.step("a", forbidden, value)
            with pytest.raises(mnemolog.Invalid, match="result of step 'b'"):
                run.step("b", lambda: value)


def test_a_recording_can_name_only_classes_of_data():
    with pytest.raises(mnemolog.Invalid, match="not a class of data"):
        revive({"$": "object", "module": "random", "type": "Random", "v": {}}, forbidden)


def test_cost_comes_from_the_caller_or_the_prices_and_is_otherwise_unknown(mem):
    tokens = {"input_tokens": 1000, "output_tokens": 100}
    reports = [
        {"model": "m", **tokens},
        {"model": "m", "cost": 0.5, **tokens},
        {"model": "x", **tokens},
        {"model": "m"},
    ]
    with mem.run("r", prices={"m": {"input": 2, "output": 10}}) as run:
        for report in [*reports, {"error": "no such flight"}]:
            run.step("a", lambda said: mnemolog.current_step().report(**said), report)
    ends = [event.envelope.facts for event in mem.transport.run_store.load("r", "replay").events[1::2]]
    assert [end.cost for end in ends] == [0.003, 0.5, None, None, None]
    assert [(end.failed, end.raised) for end in ends[-2:]] == [(False, False), (True, False)]


def grown(rng, seen, depth=0):
    """A new value, an earlier one, or an earlier one that has been added to or cut."""
    old, choice = rng.choice(seen), rng.random()
    if choice < 0.25 or depth > 2:
        value = "".join(rng.choices('ab,"\\é部😀\n]', k=rng.choice([1, 30, 250])))
    elif choice < 0.45:
        value = old
    elif choice < 0.8 and isinstance(old, dict):
        value = {**old, rng.choice(["a", 'é"', "c", "d"]): grown(rng, seen, depth + 1)}
    elif choice < 0.8:
        more = rng.choice(["é", "è", "部"]) if isinstance(old, str) else [grown(rng, seen, depth + 1)]
        value = old[rng.choice([0, 0, 1]) : rng.choice([None, None, -1])] + more
    else:
        items = [grown(rng, seen, depth + 1) for _ in range(rng.randrange(4))]
        value = items if choice < 0.9 else dict(zip("abc", items, strict=False))
    if len(repr(value)) < 5000:
        seen.append(value)
    return value


@pytest.mark.parametrize("seed", range(5))
def test_texts_that_were_split_join_again_in_any_order(seed):
    rng, seen, sharer, texts, pieces = random.Random(seed), [[]], Sharer(), [], []
    for version in range(400):
        texts.append(msgspec.json.encode(grown(rng, seen)))
        split = sharer.split(texts[-1])
        sharer.learn(split, version)
        pieces.append(split.pieces)
    assert len(msgspec.json.encode(pieces)) < sum(map(len, texts)) * 0.8
    joiner = Joiner(pieces.__getitem__)
    for version in rng.sample(range(400), 400):
        assert joiner.text(version) == Joiner(pieces.__getitem__).text(version) == texts[version]


def test_twice_the_turns_take_about_twice_the_disk(tmp_path):
    def size(turns):
        rng, history = random.Random(turns), []
        with mnemolog.open(tmp_path / str(turns), embedder=None) as store, store.memory().run("r") as run:
            for _ in range(turns):
                history.append(run.step("model", lambda seen: {"content": rng.randbytes(512).hex()}, history))
        return sum(file.stat().st_size for file in (tmp_path / str(turns)).rglob("*") if file.is_file())

    assert 200 * 1024 < size(400) <= 2.5 * size(200)
