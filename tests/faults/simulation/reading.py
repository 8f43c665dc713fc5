"""Reads by anyone, with or without a token. Each must give just what the model says that the reader may see."""

import re
from functools import wraps

from mnemolog import Denied, NotFound
from tests.faults.simulation.model import NEVER, SEARCHED
from tests.faults.simulation.world import HOUR, NAMES, ids, moment, raising

MARKER = re.compile(r"zqv\d{6}x")


def by_anyone(read):
    @wraps(read)
    def operation(world):
        caller = world.reader()
        with raising(None if caller.may(world.model.now, "read") else Denied):
            read(world, caller, world.memory(caller))

    return operation


def _pairs(found):
    return sorted((item.id, item.text) for item in found)


def _expected(texts):
    return sorted((item.id, text) for item, text in texts.items())


def _markers(texts):
    return set(MARKER.findall(" ".join(texts)))


@by_anyone
def list_records(world, caller, mem):
    listed = []
    while page := mem.records(limit=20, after=listed[-1] if listed else None):
        listed += page
    assert _pairs(listed) == _expected(world.model.current(caller, "record"))


@by_anyone
def list_records_as_of(world, caller, mem):
    now = world.model.now
    times = [version.at for item in world.model.kept("record") for version in item.versions] or [now]
    valid_at = world.pick([None, world.pick(times), now + world.random.randint(-30, 8) * HOUR])
    known_at = world.pick([None, world.pick(times) - world.pick([0, 1])])
    expected = world.model.current(
        caller, "record", valid_at=valid_at, known_at=NEVER if known_at is None else known_at
    )
    assert _pairs(mem.records(valid_at=moment(valid_at), known_at=moment(known_at))) == _expected(expected)


@by_anyone
def get_record(world, caller, mem):
    records = [item for item in world.model.items if item.kind == "record"]
    item = world.pick([item for item in records if caller.sees(item) or world.chance(0.1)])
    text = caller.sees(item) and item.text_at(world.model.now, world.model.clock)
    with raising(None if text else NotFound):
        assert mem.get(item.id).text == text


@by_anyone
def list_everything_else(world, caller, mem):
    def seen(*kinds):
        return world.model.current(caller, *kinds)

    assert mem.count() == len(seen(*SEARCHED, "entry", "pattern", "instruction"))
    said = [message.owners[0] for message in seen("message")]
    sessions = [session for session in world.model.kept("session") if caller.sees(session) or session in said]
    assert [(s.id, s.messages) for s in mem.sessions()] == [(s.id, said.count(s)) for s in sessions]
    assert sorted(ids(mem.artifacts.list())) == sorted(ids(seen("artifact")))
    assert sorted(ids(mem.documents.list())) == sorted(ids(seen("document")))
    runs = [(run.name, "completed" if run.status == "wrote" else run.status) for run in seen("run")]
    assert [(run.name, run.status) for run in mem.runs.list() if run.name] == runs
    assert sorted((e.id, e.outcome) for e in mem.episodes.list()) == sorted((e.id, e.status) for e in seen("episode"))


@by_anyone
def search_for_all(world, caller, mem):
    hits, expected = mem.search("word", k=1000), world.model.current(caller, *SEARCHED)
    assert _pairs(hits) == _expected(expected)


@by_anyone
def search_for_one(world, caller, mem):
    """Its neighbours in a session or in meaning may come too, but nothing that the reader can't see."""
    seen = world.model.current(caller, *SEARCHED)
    item = world.pick(seen if world.chance(0.6) else (item for item in world.model.items if item.kind in SEARCHED))
    marker = world.pick([version.text for version in item.versions if version.text]).split()[-1]
    world.queries.add(marker)
    hits, having = mem.search(marker, k=30), {item: text for item, text in seen.items() if marker in text}
    assert set(_expected(having)) <= set(_pairs(hits)) <= set(_expected(seen if world.embedder else having))


@by_anyone
def build_context(world, caller, mem):
    """The query has no marker, since only lineage would erase the receipt's copy of it."""
    name, budget = world.pick(NAMES), world.pick([200, 100_000])
    context, model = mem.context("word", session=name, budget=budget), world.model
    shown = _markers(str(message["content"]) for message in context.messages)
    seen = model.current(caller, *SEARCHED, "episode", "instruction")
    assert context.tokens <= budget
    assert shown <= _markers(seen.values())
    session = model.named("session", caller.who.home, name)
    assert budget == 200 or shown >= _markers(t for i, t in seen.items() if i.kind == "message" and session in i.owners)


OPERATIONS = {
    list_records: 20, list_records_as_of: 20, get_record: 25, list_everything_else: 10, search_for_all: 6,
    search_for_one: 20, build_context: 6,
}  # fmt: skip
