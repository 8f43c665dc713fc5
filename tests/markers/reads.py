"""Every public way of reading. Each read is a function of a handle, and of one of the things that the store holds."""

from typing import NamedTuple

import mnemolog
from tests.markers.writers import PERSON, PREFIX

# Words that the ways of writing put beside their markers.
TOPICS = "bees quinces printer medlars sloes damsons label"


class Read(NamedTuple):
    method: str
    of: str
    """What it is called for: the `tenant`, each `project`, or each of the things of one kind in `subjects_in`."""
    call: object
    shows_text: bool = True
    """If so, it must show a marker to a reader who is cleared, or the check of it would prove nothing."""


def subjects_in(mem):
    """The ids and names with which a project can be read, as its owner finds them."""
    records = mem.records(limit=1000)
    events = everything_in_the_feed(mem)
    ids = {kind: {e.id for e in events if e.type.startswith(kind)} for kind in ("record.", "episode.rec", "items.read")}
    artifacts = [artifact.name for artifact in mem.artifacts.list(limit=1000)]
    return {
        "tenant": [None],
        "project": [None],
        "record": sorted(ids["record."]),
        "key": [record.key for record in records if record.key],
        "entity": [entity.name for entity in mem.entities(limit=5)],
        "session": [session.name for session in mem.sessions(limit=1000)],
        "answer": [event.id for event in events if event.facts.get("receipt")],
        "receipt": sorted(ids["items.read"]),
        "run": [run.name for run in mem.runs.list(limit=1000)],
        "artifact": artifacts,
        "document": [document.name for document in mem.documents.list()],
        "entry": [entry.metadata["path"] for entry in mem.entries.list()],
        "episode": [episode.id for episode in mem.episodes.list(limit=1000)],
        "pattern": [pattern.id for pattern in mem.patterns.list()],
        "refinement": [tip.id for tip in mem.refinements.list()],
        "tasks": [{"task_type": tip.task_type, "domain": tip.domain} for tip in mem.refinements.list()],
    }


def everything_in_the_feed(mem):
    pages = [mem.feed(limit=1000)]
    while pages[-1].more:
        pages.append(mem.feed(after=pages[-1].cursor, limit=1000))
    return [event for page in pages for event in page.events]


READS = [
    Read("Memory.search", "project", lambda m, _: list(m.search(TOPICS, k=100))),
    Read("Memory.search", "key", lambda m, key: list(m.search(key))),
    Read("Memory.count", "project", lambda m, _: m.count(), shows_text=False),
    Read("Memory.similar", "project", lambda m, _: m.similar("Keeps bees")),
    Read("Memory.context", "project", lambda m, _: m.context(TOPICS, session="chat", budget=50_000)),
    Read("Memory.records", "project", lambda m, _: m.records(limit=1000)),
    Read("Memory.get", "record", lambda m, id: m.get(id)),
    Read("Memory.get", "key", lambda m, key: m.get(key=key)),
    Read("Memory.history", "record", lambda m, id: m.history(id)),
    Read("Memory.links", "record", lambda m, id: m.links(id)),
    Read("Memory.entities", "project", lambda m, _: m.entities()),
    Read("Memory.neighbours", "entity", lambda m, entity: m.neighbours(entity)),
    Read("Memory.pins", "project", lambda m, _: m.pins()),
    Read(
        "Memory.proposals", "project", lambda m, _: [m.proposals(status=s) for s in ("pending", "approved", "rejected")]
    ),
    Read("Memory.receipt", "receipt", lambda m, id: m.receipt(id)),
    Read("Memory.sessions", "project", lambda m, _: m.sessions(limit=1000)),
    Read("Session.messages", "session", lambda m, name: m.session(name).messages()),
    Read("Memory.feed", "project", lambda m, _: everything_in_the_feed(m)),
    Read("Memory.activity", "project", lambda m, _: m.activity(), shows_text=False),
    Read("Memory.directory", "project", lambda m, _: m.directory(), shows_text=False),
    Read("Memory.find", "project", lambda m, _: m.find(PREFIX)),
    Read("Memory.instructions", "tasks", lambda m, tasks: m.instructions(**tasks)),
    Read("Artifacts.list", "project", lambda m, _: m.artifacts.list()),
    Read("Artifacts.get", "artifact", lambda m, name: m.artifacts.get(name, version=1)),
    Read("Artifacts.versions", "artifact", lambda m, name: m.artifacts.versions(name)),
    Read("Artifacts.read", "artifact", lambda m, name: m.artifacts.read(name)),
    Read("Artifacts.open", "artifact", lambda m, name: _whole(m.artifacts.open(name, version=1))),
    Read("Documents.list", "project", lambda m, _: m.documents.list()),
    Read("Documents.chunks", "document", lambda m, name: m.documents.chunks(name)),
    Read("Entries.list", "project", lambda m, _: m.entries.list()),
    Read("Entries.get", "entry", lambda m, path: m.entries.get(path)),
    Read("Entries.search", "project", lambda m, _: list(m.entries.search(TOPICS))),
    Read("Episodes.list", "project", lambda m, _: m.episodes.list(limit=1000)),
    Read("Episodes.get", "episode", lambda m, id: m.episodes.get(id)),
    Read("Episodes.recall", "project", lambda m, _: m.episodes.recall(TOPICS, k=100)),
    Read("Episodes.prefetch", "project", lambda m, _: m.episodes.prefetch(k=100).result()),
    Read("Patterns.list", "project", lambda m, _: m.patterns.list()),
    Read("Patterns.get", "pattern", lambda m, id: m.patterns.get(id)),
    Read("Patterns.match", "project", lambda m, _: m.patterns.match(TOPICS)),
    Read("Refinements.list", "project", lambda m, _: m.refinements.list()),
    Read("Refinements.review", "project", lambda m, _: m.refinements.review()),
    Read("Refinements.get", "refinement", lambda m, id: m.refinements.get(id)),
    Read("Refinements.history", "project", lambda m, _: m.refinements.history()),
    Read("Runs.list", "project", lambda m, _: m.runs.list(limit=1000)),
    Read("Runs.get", "run", lambda m, name: m.runs.get(name)),
    Read("Runs.steps", "run", lambda m, name: m.runs.steps(name, values=True)),
    Read("Runs.step", "run", lambda m, name: m.runs.step(name, 1)),
    Read("Runs.checkpoints", "run", lambda m, name: m.runs.checkpoints(name)),
    Read("Runs.state", "run", lambda m, name: m.runs.state(name)),
    Read("Runs.drift", "run", lambda m, name: m.runs.drift(name), shows_text=False),
    Read("Runs.diff", "run", lambda m, name: m.runs.diff(name, name)),
    Read("Runs.dump", "run", lambda m, name: _dumped(m.runs.dump(name))),
    Read("Board.read", "run", lambda m, name: m.runs.board(name).read()),
    Read("Memory.replay", "run", lambda m, name: _diverge(m.replay(name))),
    Read("Reports.person", "tenant", lambda m, _: m.reports.person(PERSON).rows),
    Read("Reports.export", "tenant", lambda m, _: m.reports.export(PERSON).rows),
    Read("Reports.seen", "answer", lambda m, id: m.reports.seen(id).rows),
    Read("Reports.beliefs", "tenant", lambda m, _: m.reports.beliefs().rows),
    Read("Reports.restricted", "tenant", lambda m, _: m.reports.restricted().rows, shows_text=False),
    Read("Reports.approvals", "tenant", lambda m, _: m.reports.approvals().rows, shows_text=False),
    Read("Reports.completeness", "tenant", lambda m, _: m.reports.completeness().rows, shows_text=False),
    Read("Reports.holds", "tenant", lambda m, _: m.reports.holds().rows, shows_text=False),
]


def attempt(read, mem, subject):
    """What a reader learns from a call: its result, or the message of its error."""
    try:
        return read.call(mem, subject)
    except mnemolog.Error as error:
        return str(error)


def _whole(file):
    with file:
        return file.read()


def _dumped(dump):
    return dump.run, list(dump.steps)


def _diverge(replay):
    """The error quotes the step that was recorded."""
    with replay as run:
        run.step("another step", lambda: None)
