"""A marker goes through every public way of writing. Erasure must reach it, and a restricted label must protect it."""

import base64
import gzip
import json
import typing

import msgspec
import pytest

import mnemolog
from mnemolog import integrations
from mnemolog.domain import catalog
from mnemolog.domain.actions import Action
from mnemolog.domain.events import Facts
from mnemolog.engine.operation import Effect, Operation
from mnemolog.engine.table import OPERATIONS
from mnemolog.server.mcp import protocol
from tests.markers import checks, completeness, traces
from tests.markers.ways import WAYS
from tests.markers.ways_runs import chunks

pytestmark = pytest.mark.embedded
MARKER = "zqxbcdfk"
EFFECTS = typing.get_args(Effect)


def test_erasure_reaches_every_way_of_writing(store, clock, tmp_path):
    with completeness.required_of(store):
        scene = checks.write_as_and_about_the_person(store, clock, tmp_path, WAYS)
    checks.check_erasure(scene)


def test_a_restricted_label_protects_every_way_of_writing(store, clock, tmp_path):
    with completeness.required_of(store):
        scene = checks.write_restricted(store, clock, tmp_path, WAYS)
    checks.check_labels(scene)


def test_the_guard_names_each_new_way_of_writing_that_is_left_out(store, tmp_path, monkeypatch):
    def scribble(self, text: str) -> None:
        self.remember(text)

    class Scribbled(Facts, frozen=True):
        TYPE = "toy.scribbled"
        BODY = str

    scribble.__module__ = mnemolog.Memory.__module__
    (tmp_path / "toy_framework.py").touch()
    monkeypatch.setattr(mnemolog.Memory, "scribble", scribble, raising=False)
    for effect in EFFECTS:
        toy = Operation(scribble, f"toy.{effect}", effect, Action("scribble"))
        monkeypatch.setitem(OPERATIONS, toy.name, toy)
    monkeypatch.setattr(catalog, "EVENT_TYPES", (*catalog.EVENT_TYPES, Scribbled))
    monkeypatch.setitem(protocol._TOOLS, "scribble", protocol._TOOLS["remember"]._replace(name="scribble"))
    monkeypatch.setattr(integrations, "__path__", [*integrations.__path__, str(tmp_path)])

    def missing(text=None):
        with pytest.raises(completeness.Incomplete) as raised, completeness.required_of(store):
            store.memory().scribble(text) if text else None
        return {name for name in raised.value.missing if "scribble" in name or "toy" in name}

    others = {"event toy.scribbled", "tool scribble", "adapter toy_framework"}
    others |= {f"operation toy.{effect}" for effect in EFFECTS}
    assert missing() == others | {"Memory.scribble"}
    assert missing("No marker") == others | {"Memory.scribble(text)"}
    assert missing(MARKER) == others


@pytest.mark.parametrize(
    "data",
    [
        base64.b64encode(gzip.compress(msgspec.msgpack.encode({"said": MARKER}))),
        MARKER.encode("utf-16"),
        json.dumps(chunks(MARKER)).encode(),
        json.dumps("".join(f"data: {json.dumps({'delta': part})}\n\n" for part in chunks(MARKER))).encode(),
    ],
    ids=["packed", "UTF-16", "list", "stream"],
)
def test_the_search_for_markers_sees_through_encodings(data):
    assert MARKER.encode() not in data and traces.in_bytes(data) == {MARKER}
