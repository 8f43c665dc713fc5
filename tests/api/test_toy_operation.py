"""Operations that are declared only in this file get everything that the library's own operations have."""

import ast
import asyncio
from contextlib import ExitStack
from pathlib import Path

import httpx2
import pytest
from msgspec import Struct

import mnemolog
from mnemolog.api.facade import Facade
from mnemolog.domain import records
from mnemolog.domain.access import Access
from mnemolog.domain.results import Record
from mnemolog.engine import arguments
from mnemolog.engine.handle import Handle, Reading
from mnemolog.engine.table import OPERATIONS, operation
from mnemolog.operations.records.versions import write_record
from mnemolog.projections.items import queries
from mnemolog.projections.items.gate import Gate, Selection
from scripts.generator.class_source import source_of
from scripts.generator.declarations import Module, bases_in, operations_in
from tests.serving import served

pytestmark = pytest.mark.embedded  # they bring their own server
RIGHTS = ["read", "write", "promote"]


class Loudest(Struct, frozen=True):
    records: list[Record]
    receipt: str | None


@operation("toys.shout", "write", rights=("write", "promote"))
def shout(handle: Handle, /, text: str, *, marks: int = 1, idempotency_key: str | None = None) -> Record:
    """Remember a text in capitals.

    Args:
        text: What to shout.
        marks: How many exclamation marks to add.
        idempotency_key: Any unique text.
    """
    change = arguments.change(text=text.upper() + "!" * marks)
    return write_record(handle, records.plan_remember, (change,), idempotency_key)


@operation("toys.loudest", "read")
def loudest(handle: Handle, /, k: int = 1) -> Loudest:
    """Find the records with the most exclamation marks.

    Args:
        k: How many to find.
    """

    def query(access: Access) -> Reading[list[Record]]:
        items = handle.derived.items.query(lambda db: queries.records(db, Gate(access, Selection()), 0, None))
        found = sorted(items, key=lambda item: -item.body.count(b"!"))[:k]
        return Reading([handle.present(access).record(item) for item in found], found)

    return Loudest(*handle.read(query))


@operation("toys.peek", "inspect")
def peek(handle: Handle, /) -> Loudest:
    """Find the loudest record, without being a step of a run."""
    return loudest.function(handle)


class ToysBase(Facade):
    GROUP = "toys"


# Collecting this file entered them in the table. They go back in only while its tests run.
TOYS = {toy.name: OPERATIONS.pop(toy.name) for toy in (shout, loudest, peek)}


@pytest.fixture(scope="module")
def toys_of():
    """The class that the generator writes from this file, as a function of a `Memory`."""
    text, generated = Path(__file__).read_text(encoding="utf-8"), {}
    this = Module(__name__, text, ast.parse(text))
    (base,) = bases_in([this])
    exec(source_of(base, operations_in([this])), generated)
    return lambda memory: generated["Toys"](memory.transport)


@pytest.fixture(scope="module")
def home(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        for name, toy in TOYS.items():
            patch.setitem(OPERATIONS, name, toy)
        with mnemolog.open(tmp_path_factory.mktemp("toys") / "store", embedder=None) as store, served(store) as url:
            yield store, url


@pytest.fixture(params=["local", "connected"])
def authorize(home, request):
    """Gives a `Memory` under a new token of the test's own tenant."""
    store, url = home
    with ExitStack() as stack:

        def opened(rights=RIGHTS, clearance="restricted"):
            token = store.grant(tenant=request.node.name, rights=rights, clearance=clearance)
            return (
                store.authorize(token)
                if request.param == "local"
                else stack.enter_context(mnemolog.connect(url, token))
            )

        yield opened


def test_they_work_sync_and_async(authorize, toys_of):
    toys = toys_of(memory := authorize())
    first, second = toys.shout("hi"), asyncio.run(toys.ashout("ho", marks=3))
    assert [record.text for record in memory.records()] == ["HI!", "HO!!!"]
    assert toys.loudest().records == [second]
    assert asyncio.run(toys.aloudest(k=2)).records == [second, first]


def test_they_have_routes_that_the_openapi_document_describes(home):
    store, url = home
    headers = {"authorization": f"Bearer {store.grant(tenant='raw', rights=RIGHTS)}", "idempotency-key": "k"}
    with httpx2.Client(base_url=url, headers=headers, trust_env=False) as http:
        first, again = (http.post("/v1/toys/shout", json={"text": "hi", "marks": 2}).json() for _ in range(2))
        assert (first["result"]["text"], again) == ("HI!!", first)
        assert http.post("/v1/toys/loudest", json={"k": 5}).json()["result"]["records"] == [first["result"]]
        assert http.post("/v1/toys/shout", json={"text": "hi", "marks": "two"}).status_code == 400
        document = http.get("/openapi.json").json()
    assert document["paths"]["/v1/toys/shout"]["post"]["description"] == "Remember a text in capitals."
    marks = document["components"]["schemas"]["ToysShoutRequest"]["properties"]["marks"]
    assert marks == {"type": "integer", "description": "How many exclamation marks to add."}


def test_a_run_records_them_and_a_replay_does_not_call_them(authorize, toys_of, monkeypatch):
    toys = toys_of(memory := authorize())
    with memory.run("r"):
        recorded = toys.shout("hi"), toys.loudest()
    assert [step.name for step in memory.runs.steps("r")] == ["toys.shout", "toys.loudest"]
    for toy in TOYS.values():
        monkeypatch.setattr(toy, "function", None)
    with memory.replay("r"):
        assert (toys.shout(text="hi", marks=1), toys.loudest(1)) == recorded
    with pytest.raises(mnemolog.Diverged), memory.replay("r"):
        toys.shout("hi", marks=2)


def test_the_read_leaves_a_receipt_for_what_it_returned(authorize, toys_of):
    toys = toys_of(memory := authorize())
    _, loud = toys.shout("hi"), toys.shout("ho", marks=2)
    receipt = memory.receipt(toys.loudest().receipt)
    assert (receipt.operation, list(receipt.items)) == ("loudest", [f"{loud.id}.1"])


@pytest.mark.parametrize("read", ["loudest", "peek"])
def test_the_write_inherits_the_labels_of_its_run_and_of_what_a_read_returned(authorize, toys_of, read):
    toys = toys_of(memory := authorize())
    memory.remember("Ben is ill!!", classification="restricted")
    with memory.run("r", subjects=["ben"]):
        before = toys.shout("before")
        getattr(toys, read)()
        after = toys.shout("after")
    assert [(one.classification, one.subjects) for one in (before, after)] == [
        ("internal", ("ben",)),
        ("restricted", ("ben",)),
    ]
    assert toys_of(authorize(clearance="internal")).loudest(k=5).records == [before]


def test_a_token_without_the_right_is_refused(authorize, toys_of):
    with pytest.raises(mnemolog.Denied, match="promote"):
        toys_of(authorize(["read", "write"])).shout("hi")
    with pytest.raises(mnemolog.Denied, match="read"):
        toys_of(authorize(["write"])).loudest()
    assert authorize().records() == []
