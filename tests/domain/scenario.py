"""Given these events, when this command, then these events. It runs the domain's deciders with no store behind them.

    scene = Scenario(user="ada")
    scene.given(sessions.append, "chat", [message])
    assert scene.when(sessions.pop, "chat") == [MessagePopped(popped=2, newest=0), ItemsRead(...)]

A decider is any function of a `Batch` and an `Access`. To test a refusal, call `when` inside `pytest.raises`.
"""

from msgspec.structs import replace

from mnemolog.domain import access as gate
from mnemolog.domain.batch import Batch, Origin
from mnemolog.domain.bodies import binding_of
from mnemolog.domain.events import FORMAT_VERSION, LogCreated
from mnemolog.domain.ids import new_id
from mnemolog.domain.names import Address, NameBound
from mnemolog.domain.values import encode

NOON = 1_767_268_800_000_000  # 2026-01-01 12:00 UTC, in microseconds


class EventList:
    """The `Streams` port over a list."""

    def __init__(self):
        self.id = new_id()
        self.events = []

    def commit(self, batch):
        sealed = batch.seal()
        self.events += sealed
        for _, purged in batch.purges:
            for position in (event.envelope.position for event in purged):
                self.events[position - 1] = replace(self.events[position - 1], salt=b"", payload=None)
        return sealed

    def read(self, stream, *, after=0, limit=None):
        return [event for event in self.events if event.envelope.stream == stream][after:][:limit]

    def head(self, stream):
        return next((replace(event, payload=None) for event in reversed(self.read(stream))), None)

    def version(self, stream):
        return len(self.read(stream))

    def event(self, stream, version):
        return next((event for event in self.read(stream) if event.envelope.version == version), None)

    def lookup(self, name):
        return self.named(name.parent, name.kind).get(name.text, "")

    def named(self, parent, kind):
        bound = ((binding_of(event), event.envelope.stream) for event in self.events)
        return {name.text: stream for name, stream in bound if name and name[:2] == (parent, kind)}

    def between(self, after, upto, skip=frozenset()):
        yield [event for event in self.events[after:upto] if event.envelope.topic not in skip]


class Scenario:
    """The keywords are the fields of an `Address`. Set `now` to move the clock, or `address` to act as another."""

    def __init__(self, **scope):
        self.address = Address(**scope)
        self.now = NOON
        self.streams = EventList()
        self.written = []
        """The whole events of the last command, for a test that needs their streams, sources or bodies."""
        self.result = None
        """What the last command returned."""
        first = self._batch()
        first.add(Origin(""), "", first.start(self.streams.id), LogCreated(FORMAT_VERSION))
        self.streams.commit(first)

    def given(self, decide, *args, **kwargs):
        """Put the events of an earlier command in the history, and return them."""
        self.when(decide, *args, **kwargs)
        return self.written

    def given_event(self, facts, stream=None, body=None, *, partition=None, subjects=(), sources=()):
        """Put one event in the history as it stands, and return it. By default it starts a stream at home."""

        def add(batch, access):
            payload = None if body is None else encode(body, "The body")
            home, own = partition or access.home, stream or batch.start(new_id())
            batch.add(access.origin, home, own, facts, payload, subjects, sources)

        self.when(add)
        return self.streams.events[-1]

    def when(self, decide, *args, **kwargs):
        """The facts of the events that a command decides on, in order, leaving out those that only bind a name."""
        batch = self._batch()
        self.result = decide(batch, gate.to_write(batch, self.address), *args, **kwargs)
        self.written = [event for event in self.streams.commit(batch) if type(event.envelope.facts) is not NameBound]
        return [event.envelope.facts for event in self.written]

    @property
    def access(self):
        """What a read would be given now."""
        return gate.to_read(self.streams, self.address, self.now, self.now)

    def _batch(self):
        return Batch(self.streams, len(self.streams.events), self.now)
